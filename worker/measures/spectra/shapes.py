"""Means over the layers, of what each one's squared singular values λ show."""

import math
from statistics import fmean

from gensweep.worker.measures.estimate import Estimate
from gensweep.worker.measures.registry import ANY_SCALE, measure
from gensweep.worker.measures.spectra.eigenvalues import layer_spectra
from gensweep.worker.measures.spectra.power_law import layer_tails
from gensweep.worker.measures.trained_run import TrainedRun

MARTIN = "Martin et al. 2021"


@measure("spectra", MARTIN, passes=0.02, survives=ANY_SCALE)
def alpha(run: TrainedRun) -> Estimate:
    """The layers' mean α = 1 + n/Σ ln(λ/λ_min), over the n squared singular values λ from the λ_min of least
    Kolmogorov-Smirnov distance.
    """
    return _mean([Estimate(tail.alpha, tail.error) for tail in layer_tails(run)])


@measure("spectra", MARTIN, passes=0.02)
def alpha_weighted(run: TrainedRun) -> Estimate:
    """The layers' mean α·log₁₀ λ_max."""
    weighted = [(tail, math.log10(tail.largest)) for tail in layer_tails(run)]
    return _mean([Estimate(tail.alpha * weight, tail.error * abs(weight)) for tail, weight in weighted])


@measure("spectra", MARTIN, passes=0.02, survives=ANY_SCALE)
def stable_rank(run: TrainedRun) -> float:
    """The layers' mean Σ λ/λ_max, over the squared singular values λ."""
    return fmean(values.sum() / values.max() for values in layer_spectra(run).values())


def _mean(layers: list[Estimate]) -> Estimate:
    values, errors = zip(*layers, strict=True)
    return Estimate(fmean(values), math.hypot(*errors) / len(layers))
