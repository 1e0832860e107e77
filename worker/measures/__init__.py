"""The measures. To add one, write a function under `@measure` in one of the modules imported here."""

from worker.measures import speed, flatness, gradients, capacity, conditions, sharpness, stiffness  # noqa: F401, I001
from worker.measures.outcome import Estimate, Undefined
from worker.measures.registry import FAMILIES, MEASURES, measure, requests
from worker.measures.taking import take
from worker.measures.trained import TrainedRun

__all__ = ["FAMILIES", "MEASURES", "Estimate", "TrainedRun", "Undefined", "measure", "requests", "take"]
