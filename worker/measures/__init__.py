"""The measures. To add one, write a function under `@measure` in one of the modules that `choosing` imports.

This file also runs as plain `worker.measures`, for programs that import that, and so must define nothing itself.
"""

from gensweep.errors import Undefined
from gensweep.worker.measures.choosing import MeasureConfig, requests
from gensweep.worker.measures.compute import compute_measure, free_passes
from gensweep.worker.measures.registry import FAMILIES, MEASURES
from gensweep.worker.measures.trained_run import TrainedRun

__all__ = [
    "FAMILIES",
    "MEASURES",
    "MeasureConfig",
    "TrainedRun",
    "Undefined",
    "compute_measure",
    "free_passes",
    "requests",
]
