"""The measures. To add one, write a function under `@measure` in one of the modules imported here."""

from worker.measures import flatness, gradients, speed  # noqa: F401
from worker.measures.registry import MEASURES, Estimate, Undefined, measure, requests, take
from worker.measures.trained import TrainedRun

__all__ = ["MEASURES", "Estimate", "TrainedRun", "Undefined", "measure", "requests", "take"]
