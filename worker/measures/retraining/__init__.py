"""Measures that train the network again."""

from gensweep.worker.measures.retraining import twins, tickets  # noqa: F401  # isort: skip
