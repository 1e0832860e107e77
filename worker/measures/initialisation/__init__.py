"""Zero-cost proxies, at the first weights."""

from gensweep.worker.measures.initialisation import synflow, snip, nwot  # noqa: F401  # isort: skip
