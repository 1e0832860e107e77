"""The measures. To add one, write a function under `@measure` in one of the modules imported here."""

from gensweep.worker.measures import speed, flatness, gradients, capacity, conditions, sharpness, stiffness  # noqa: F401, I001
from gensweep.errors import Undefined
from gensweep.worker.measures.outcome import Estimate
from gensweep.worker.measures.registry import FAMILIES, MEASURES, measure, requests
from gensweep.worker.measures.taking import take
from gensweep.worker.measures.trained import TrainedRun

__all__ = ["FAMILIES", "MEASURES", "Estimate", "TrainedRun", "Undefined", "measure", "requests", "take"]
