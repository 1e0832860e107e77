"""How several stores become one (docs/several-stores.md). `merge` and `report` both go by these rules, so they agree.

They are pure functions of what has been read. Stores come in the order in which they were named, and the first wins.
"""
