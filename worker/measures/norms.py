"""Size, and norms over the margin γ. The network has weight layers W₁…W_d, of hᵢ units or channels."""

import math
from collections.abc import Iterable

from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.measures.inspection.copies import require_own_outputs
from gensweep.worker.measures.registry import ANY_SCALE, LABELS, measure
from gensweep.worker.measures.sharpness import NEYSHABUR, flat_weights
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.folding import folded
from gensweep.worker.measures.weights.paths import log_path_sum
from gensweep.worker.measures.weights.spectral import spectral_norm


@measure("capacity", NEYSHABUR, survives=ANY_SCALE, own_network_version=2)
def parameters(run: TrainedRun) -> float:
    """The number of trainable weights."""
    return len(flat_weights(run))


@measure("capacity", NEYSHABUR, survives=ANY_SCALE, own_network_version=2)
def vc_bound(run: TrainedRun) -> float:
    """d × the number of weights."""
    return len(folded(run).inputs) * parameters(run)


@measure("capacity", NEYSHABUR, direction="falls", needs=LABELS, survives=("rescaling",), own_network_version=2)
def margin(run: TrainedRun) -> float:
    """γ: the 5th percentile, over the training set, of the true logit minus the best other."""
    require_own_outputs(run)
    return run.train_margins.quantile(0.05).item()


@measure("capacity", NEYSHABUR, is_logarithm=True, needs=LABELS, survives=ANY_SCALE, own_network_version=2)
def log_l2_capacity(run: TrainedRun) -> float:
    """ln(Π 4‖Wᵢ‖²_F / γ²)."""
    return -2 * _log_margin(run) + _log_product(4 * weight.square().sum().item() for weight in _weights(run))


@measure("capacity", NEYSHABUR, is_logarithm=True, needs=LABELS, survives=ANY_SCALE, own_network_version=2)
def log_l1_path_capacity(run: TrainedRun) -> float:
    """ln((Σ over paths Π |2w|)² / γ²)."""
    return -2 * _log_margin(run) + 2 * log_path_sum(run, lambda weight: 2 * weight.abs())


@measure("capacity", NEYSHABUR, is_logarithm=True, needs=LABELS, survives=ANY_SCALE, own_network_version=2)
def log_l2_path_capacity(run: TrainedRun) -> float:
    """ln(Σ over paths Π 4hᵢw² / γ²)."""
    return -2 * _log_margin(run) + log_path_sum(run, lambda weight: 4 * len(weight) * weight.square())


@measure("capacity", NEYSHABUR, passes=0.2, is_logarithm=True, needs=LABELS, survives=ANY_SCALE, own_network_version=2)
def log_spectral_capacity(run: TrainedRun) -> float:
    """ln(Π hᵢ‖Wᵢ‖₂² / γ²), with the spectral norm of each layer as an operator."""
    layers, draws = folded(run).inputs.items(), run.generator("spectral")
    factors = (len(layer.weight) * spectral_norm(layer, shape, draws) ** 2 for layer, shape in layers)
    return -2 * _log_margin(run) + _log_product(factors)


@measure("capacity", NEYSHABUR, is_logarithm=True, needs=LABELS, survives=ANY_SCALE, own_network_version=2)
def log_lipschitz(run: TrainedRun) -> float:
    """ln(Π ‖Wᵢ‖₁,∞ / γ), with the largest ℓ1 norm of a unit's incoming weights."""
    return -_log_margin(run) + _log_product(weight.abs().flatten(1).sum(1).max().item() for weight in _weights(run))


def _weights(run: TrainedRun) -> list[Tensor]:
    return [layer.weight.detach().double() for layer in folded(run).inputs]


def _log_margin(run: TrainedRun) -> float:
    if (gamma := margin(run)) <= 0:
        raise Undefined("the margin is not above zero: 5% or more of the training set is misclassified")
    return math.log(gamma)


def _log_product(factors: Iterable[float]) -> float:
    return math.fsum(math.log(factor) if factor else -math.inf for factor in factors)
