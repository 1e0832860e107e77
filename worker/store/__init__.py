"""The store, as docs/store.md describes it. Only `tensors` loads torch."""

from gensweep.format import layout
from gensweep.worker.store.store import Store

__all__ = ["Store", "layout"]
