"""Size, and norms over the margin γ. The network has weight layers W₁…W_d, of hᵢ units or channels."""

import copy
import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.inputs import map_inputs, outputs_of
from gensweep.worker.measures.copies import require_own_outputs
from gensweep.worker.measures.folding import folded
from gensweep.worker.measures.registry import ANY_SCALE, LABELS, measure
from gensweep.worker.measures.sharpness import NEYSHABUR, flat_weights
from gensweep.worker.measures.spectral import spectral_norm
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.networks.user_network import is_refusal
from gensweep.worker.tracebacks import describe_error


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
    return -2 * _log_margin(run) + 2 * _log_path_sum(run, lambda weight: 2 * weight.abs())


@measure("capacity", NEYSHABUR, is_logarithm=True, needs=LABELS, survives=ANY_SCALE, own_network_version=2)
def log_l2_path_capacity(run: TrainedRun) -> float:
    """ln(Σ over paths Π 4hᵢw² / γ²)."""
    return -2 * _log_margin(run) + _log_path_sum(run, lambda weight: 4 * len(weight) * weight.square())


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


@torch.no_grad()
def _log_path_sum(run: TrainedRun, transform: Callable[[Tensor], Tensor]) -> float:
    """One pass of an all-ones input through the transformed weights. Paths start at the inputs, not at biases."""
    original = folded(run)
    first = run.train.first_inputs(1)

    def outputs_at(value: float) -> Tensor:
        return outputs_of(network, map_inputs(lambda x: torch.full_like(x, value, dtype=torch.float64), first))

    try:
        network, layers = copy.deepcopy((original.network, list(original.inputs)))
        network.double()
        outputs_at(1)
    except Exception as error:
        if not is_refusal(error):
            raise
        raise Undefined(f"it needs a copy of the network in float64, which fails ({describe_error(error)})") from error
    for layer in layers:
        layer.weight.copy_(transform(layer.weight))
        layer.bias = None
    if outputs_at(0).any():
        raise Undefined("the network adds constants outside its layers")
    # The sum scales with the input, which so can be moved to keep a deep network's within range.
    for scale in (1.0, 1e-290, 1e290):
        if 1e-290 < (total := outputs_at(scale).sum().item()) < math.inf:
            return math.log(total) - math.log(scale)
    raise Undefined("the sum over paths is zero, or past the range of float64")
