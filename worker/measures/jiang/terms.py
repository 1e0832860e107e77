"""What the family's formulas are made of: the margin γ, each layer's squared norms, and the scale by m."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal

from gensweep.errors import Undefined
from gensweep.worker.measures.inspection.copies import require_own_outputs
from gensweep.worker.measures.registry import Setting
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.spectral import matrix_norm, operator_norm
from gensweep.worker.measures.weights.weight_layers import WeightLayer, weight_layers

JIANG = "Jiang et al. 2020"
SpectralNorm = Annotated[Literal["operator", "kernel"], Setting("operator")]
Squares = dict[str, float]  # a squared norm, by layer


def scaled(run: TrainedRun, x: float) -> float:
    """√(x/m)."""
    return math.sqrt(x / len(run.train))


def log_scaled(run: TrainedRun, log_x: float) -> float:
    """ln √(x/m)."""
    return (log_x - math.log(len(run.train))) / 2


def log_margin(run: TrainedRun) -> float:
    """ln γ, for the (m // 10)-th smallest margin."""
    require_own_outputs(run)
    margins = run.train_margins
    if len(margins) < 10:
        raise Undefined("its margin, the 10th percentile, needs at least 10 training examples")
    gamma = margins.sort().values[len(margins) // 10 - 1].item()
    if gamma <= 0:
        raise Undefined("the margin is not above zero: 10% or more of the training set is misclassified")
    if gamma == math.inf:
        raise Undefined("the margin is infinite: the examples have no other class to be taken for")
    return math.log(gamma)


def changes(run: TrainedRun) -> Iterator[tuple[str, WeightLayer]]:
    """The layers, with W − W⁰ for W."""
    first = weight_layers(run, "initial")
    for name, layer in weight_layers(run).items():
        if name not in first or first[name].weight.shape != layer.weight.shape:
            raise Undefined(f"the network before training has no {name} of the same shape")
        yield name, layer._replace(weight=layer.weight - first[name].weight)


@shared
def frobenius(run: TrainedRun, of_change: bool = False) -> Squares:
    """‖Wᵢ‖²_F, or ‖Wᵢ − Wᵢ⁰‖²_F."""
    layers = changes(run) if of_change else weight_layers(run).items()
    return {name: layer.weight.double().square().sum().item() for name, layer in layers}


@shared
def spectral(run: TrainedRun, kind: str, of_change: bool = False) -> Squares:
    """‖Wᵢ‖₂², or ‖Wᵢ − Wᵢ⁰‖₂²."""
    layers = changes(run) if of_change else weight_layers(run).items()
    return {name: _spectral_norm(run, name, layer, kind) ** 2 for name, layer in layers}


def log_product(squares: Squares) -> float:
    return math.fsum(map(math.log, _above_zero(squares).values()))


def sum_of_ratios(numerators: Squares, denominators: Squares) -> float:
    return math.fsum(numerators[name] / square for name, square in _above_zero(denominators).items())


def log_sum(run: TrainedRun, log_x: float) -> float:
    """ln(d · x^(1/d)): the sum of d layers' squared norms whose product is x, if they are rescaled to be equal."""
    depth = len(weight_layers(run))
    return math.log(depth) + log_x / depth


def _above_zero(squares: Squares) -> Squares:
    for name, square in squares.items():
        if not square:
            raise Undefined(f"{name} is all zeros, with batch norm and α folded in")
    return squares


def _spectral_norm(run: TrainedRun, name: str, layer: WeightLayer, kind: str) -> float:
    if not layer.weight.isfinite().all():
        raise Undefined(f"{name} is not finite")
    if kind == "kernel" or not layer.is_kernel:
        return matrix_norm(layer.matrix)
    if not (convolution := layer.convolution):
        raise Undefined(f"{name} is not applied as a plain convolution, so it needs `spectral_norm: kernel`")
    return operator_norm(convolution.apply, layer.weight, convolution.input_shape, run.generator("spectral"))
