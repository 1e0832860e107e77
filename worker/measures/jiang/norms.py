"""Norms and margins. There are m training examples and d weight layers Wᵢ, which were Wᵢ⁰ before training."""

import math
from functools import partial

import torch

from gensweep.errors import Undefined
from gensweep.worker.measures.jiang.terms import (
    JIANG,
    SpectralNorm,
    frobenius,
    log_margin,
    log_product,
    log_scaled,
    log_sum,
    scaled,
    spectral,
    sum_of_ratios,
)
from gensweep.worker.measures.registry import ANY_SCALE, LABELS, measure
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.paths import log_path_sum

SPECTRAL_PASSES = 0.2
jiang = partial(measure, "jiang", JIANG)
logarithm = partial(jiang, is_logarithm=True)


@jiang(needs=LABELS, survives=("rescaling",))
def inverse_margin(run: TrainedRun) -> float:
    """√(1/γ²m), where γ is the 10th percentile of the margins of the m training examples."""
    return _exp(log_scaled(run, -2 * log_margin(run)))


@logarithm(SPECTRAL_PASSES, shares="spectral norms", survives=("rescaling",))
def log_prod_of_spec(run: TrainedRun, *, spectral_norm: SpectralNorm) -> float:
    """ln √(Π ‖Wᵢ‖₂² / m)."""
    return log_scaled(run, log_product(spectral(run, spectral_norm)))


@logarithm(SPECTRAL_PASSES, shares="spectral norms", needs=LABELS, survives=ANY_SCALE)
def log_prod_of_spec_over_margin(run: TrainedRun, *, spectral_norm: SpectralNorm) -> float:
    """ln √(Π ‖Wᵢ‖₂² / γ²m)."""
    return log_scaled(run, -2 * log_margin(run) + log_product(spectral(run, spectral_norm)))


@logarithm(SPECTRAL_PASSES, shares="spectral norms", survives=("rescaling",))
def log_sum_of_spec(run: TrainedRun, *, spectral_norm: SpectralNorm) -> float:
    """ln √(d (Π ‖Wᵢ‖₂²)^(1/d) / m), for d layers."""
    return log_scaled(run, log_sum(run, log_product(spectral(run, spectral_norm))))


@logarithm(SPECTRAL_PASSES, shares="spectral norms", needs=LABELS, survives=ANY_SCALE)
def log_sum_of_spec_over_margin(run: TrainedRun, *, spectral_norm: SpectralNorm) -> float:
    """ln √(d (Π ‖Wᵢ‖₂² / γ²)^(1/d) / m)."""
    return log_scaled(run, log_sum(run, -2 * log_margin(run) + log_product(spectral(run, spectral_norm))))


@logarithm(survives=("rescaling",))
def log_prod_of_fro(run: TrainedRun) -> float:
    """ln √(Π ‖Wᵢ‖²_F / m)."""
    return log_scaled(run, log_product(frobenius(run)))


@logarithm(needs=LABELS, survives=ANY_SCALE)
def log_prod_of_fro_over_margin(run: TrainedRun) -> float:
    """ln √(Π ‖Wᵢ‖²_F / γ²m)."""
    return log_scaled(run, -2 * log_margin(run) + log_product(frobenius(run)))


@logarithm(survives=("rescaling",))
def log_sum_of_fro(run: TrainedRun) -> float:
    """ln √(d (Π ‖Wᵢ‖²_F)^(1/d) / m)."""
    return log_scaled(run, log_sum(run, log_product(frobenius(run))))


@logarithm(needs=LABELS, survives=ANY_SCALE)
def log_sum_of_fro_over_margin(run: TrainedRun) -> float:
    """ln √(d (Π ‖Wᵢ‖²_F / γ²)^(1/d) / m)."""
    return log_scaled(run, log_sum(run, -2 * log_margin(run) + log_product(frobenius(run))))


@jiang(SPECTRAL_PASSES, shares="spectral norms", survives=ANY_SCALE)
def fro_over_spec(run: TrainedRun, *, spectral_norm: SpectralNorm) -> float:
    """√(Σ (‖Wᵢ‖²_F / ‖Wᵢ‖₂²) / m)."""
    return scaled(run, sum_of_ratios(frobenius(run), spectral(run, spectral_norm)))


@logarithm(SPECTRAL_PASSES, shares="spectral norms", needs=LABELS, survives=ANY_SCALE)
def log_spec_orig_main(run: TrainedRun, *, spectral_norm: SpectralNorm) -> float:
    """ln √(Π ‖Wᵢ‖₂² · Σ (‖Wᵢ‖²_F / ‖Wᵢ‖₂²) / γ²m)."""
    product = log_prod_of_spec_over_margin(run, spectral_norm=spectral_norm)
    return product + math.log(sum_of_ratios(frobenius(run), spectral(run, spectral_norm))) / 2


@logarithm(SPECTRAL_PASSES, shares="spectral norms", needs=("labels", "first weights"), survives=ANY_SCALE)
def log_spec_init_main(run: TrainedRun, *, spectral_norm: SpectralNorm) -> float:
    """ln √(Π ‖Wᵢ‖₂² · Σ (‖Wᵢ − Wᵢ⁰‖²_F / ‖Wᵢ‖₂²) / γ²m)."""
    product = log_prod_of_spec_over_margin(run, spectral_norm=spectral_norm)
    if not (ratios := sum_of_ratios(frobenius(run, of_change=True), spectral(run, spectral_norm))):
        raise Undefined("the weights are still those before training")
    return product + math.log(ratios) / 2


@jiang()
def param_norm(run: TrainedRun) -> float:
    """√(Σ ‖Wᵢ‖²_F / m)."""
    return scaled(run, sum(frobenius(run).values()))


@jiang(needs=("first weights",))
def fro_dist(run: TrainedRun) -> float:
    """√(Σ ‖Wᵢ − Wᵢ⁰‖²_F / m)."""
    return scaled(run, sum(frobenius(run, of_change=True).values()))


@jiang(SPECTRAL_PASSES, shares="spectral norms", needs=("first weights",))
def dist_spec_init(run: TrainedRun, *, spectral_norm: SpectralNorm) -> float:
    """√(Σ ‖Wᵢ − Wᵢ⁰‖₂² / m)."""
    return scaled(run, sum(spectral(run, spectral_norm, of_change=True).values()))


@jiang(survives=("rescaling",))
def path_norm(run: TrainedRun) -> float:
    """√(Σ over paths Π w² / m). Paths start at the inputs and at the biases."""
    return _exp(log_scaled(run, log_path_sum(run, torch.square, from_biases=True)))


@jiang(needs=LABELS, survives=ANY_SCALE)
def path_norm_over_margin(run: TrainedRun) -> float:
    """√(Σ over paths Π w² / γ²m)."""
    return _exp(log_scaled(run, -2 * log_margin(run) + log_path_sum(run, torch.square, from_biases=True)))


def _exp(x: float) -> float:
    try:
        return math.exp(x)
    except OverflowError:
        raise Undefined("it is past the range of float64") from None
