"""The store, as docs/store.md describes it. Nothing here loads torch."""

from worker.store.store import Store

__all__ = ["Store"]
