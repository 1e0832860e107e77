"""The store, as docs/store.md describes it. Only `tensors` loads torch."""

from gensweep.worker.store.store import Store

__all__ = ["Store"]
