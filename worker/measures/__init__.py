"""The measures. To add one, write a function under `@measure` in one of the modules imported here."""

from gensweep.worker.measures import speed, flatness, gradients, norms, conditions, sharpness, stiffness  # noqa: F401, I001
from gensweep.errors import Undefined
from gensweep.worker.measures.estimate import Estimate
from gensweep.worker.measures.registry import FAMILIES, MEASURES, measure, requests
from gensweep.worker.measures.compute import compute_measure
from gensweep.worker.measures.trained_run import TrainedRun

__all__ = ["FAMILIES", "MEASURES", "Estimate", "TrainedRun", "Undefined", "compute_measure", "measure", "requests"]
