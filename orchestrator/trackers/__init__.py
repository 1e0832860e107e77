"""`--log`: for each tracker, a process of its own follows the store, and sends what the tracker lacks.

docs/watching.md says why Ray Tune's callbacks do not serve.
"""
