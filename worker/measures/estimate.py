"""A measure's result: a value, with its standard error if it is estimated."""

import math
from typing import NamedTuple

from torch import Tensor


class Estimate(NamedTuple):
    value: float
    standard_error: float | None = None


class WithCurve(NamedTuple):
    """An estimate, and the points that it was read from."""

    estimate: Estimate
    curve: list[dict[str, float]]


def mean_of(sample: Tensor, population: float = math.inf) -> Estimate:
    """With its standard error, unless the sample is the whole population."""
    count = len(sample)
    error = sample.std().item() * math.sqrt((1 - count / population) / count) if count < population else None
    return Estimate(sample.mean().item(), error)
