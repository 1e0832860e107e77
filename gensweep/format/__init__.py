"""The store's format (docs/store.md), declared once for those who write a store and those who read it.

Nothing here loads torch or pandas, and only `layout` loads pyarrow.
"""
