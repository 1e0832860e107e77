"""PAC-Bayes measures, from the noise that the network tolerates: σ on each weight, or σ′ in proportion to it."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.measures.estimate import Estimate
from gensweep.worker.measures.flatness import AllowedError, ErrorTarget, tolerated_log_sigma
from gensweep.worker.measures.jiang.terms import JIANG, Squares, changes, frobenius, scaled
from gensweep.worker.measures.registry import LABELS, Need, measure
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.noise import EPSILON, NoiseDraws, magnitude_noise, weight_noise
from gensweep.worker.measures.weights.weight_layers import WeightLayer, weight_layers

STEP = 1e-4  # in ln σ, for a formula's slope
WITH_FIRST_WEIGHTS: tuple[Need, ...] = ("labels", "first weights")
of_sigma = partial(measure, "jiang", JIANG, 6, shares="σ")
of_magnitude_sigma = partial(measure, "jiang", JIANG, 3, shares="σ′")


@of_sigma(needs=LABELS)
def pacbayes_flatness(
    run: TrainedRun, *, pac_bayes_error: AllowedError, pac_bayes_target: ErrorTarget, noise_draws: NoiseDraws
) -> Estimate:
    """√(1/σ²m), for the σ of `pac_bayes_sharpness`."""
    found = tolerated_log_sigma(run, weight_noise, pac_bayes_error, pac_bayes_target, noise_draws)
    return _scaled_at(run, found, lambda sigma: 1 / sigma**2)


@of_sigma(needs=LABELS)
def pacbayes_orig(
    run: TrainedRun, *, pac_bayes_error: AllowedError, pac_bayes_target: ErrorTarget, noise_draws: NoiseDraws
) -> Estimate:
    """√((‖w‖²/4σ² + ln(m/σ) + 10) / m), where w is the trainable Wᵢ, with nothing folded in."""
    square = _unfolded(run).square().sum().item()
    found = tolerated_log_sigma(run, weight_noise, pac_bayes_error, pac_bayes_target, noise_draws)
    return _scaled_at(run, found, partial(_bound, run, square))


@of_sigma(needs=WITH_FIRST_WEIGHTS)
def pacbayes_init(
    run: TrainedRun, *, pac_bayes_error: AllowedError, pac_bayes_target: ErrorTarget, noise_draws: NoiseDraws
) -> Estimate:
    """√((‖w − w⁰‖²/4σ² + ln(m/σ) + 10) / m)."""
    square = (_unfolded(run) - _unfolded(run, "initial")).square().sum().item()
    found = tolerated_log_sigma(run, weight_noise, pac_bayes_error, pac_bayes_target, noise_draws)
    return _scaled_at(run, found, partial(_bound, run, square))


@of_magnitude_sigma(needs=LABELS)
def pacbayes_mag_flatness(
    run: TrainedRun, *, pac_bayes_error: AllowedError, pac_bayes_target: ErrorTarget, noise_draws: NoiseDraws
) -> Estimate:
    """√(1/σ′²m), for the σ′ at which noise of variance σ′²wⱼ² + ε² (ε = 0.001) raises the training error by 0.1."""
    found = tolerated_log_sigma(run, magnitude_noise, pac_bayes_error, pac_bayes_target, noise_draws)
    return _scaled_at(run, found, lambda sigma: 1 / sigma**2)


@of_magnitude_sigma(needs=WITH_FIRST_WEIGHTS)
def pacbayes_mag_orig(
    run: TrainedRun, *, pac_bayes_error: AllowedError, pac_bayes_target: ErrorTarget, noise_draws: NoiseDraws
) -> Estimate:
    """√((¼ Σⱼ ln[(ε² + (σ′² + 1)‖w‖²/ω) / (ε² + σ′²(wⱼ − wⱼ⁰)²)] + ln(m/σ′) + 10) / m), for ω weights."""
    square = _of_trainable(run, frobenius(run))
    frobenius(run, of_change=True)  # without first weights it is null, so find that out before the search
    found = tolerated_log_sigma(run, magnitude_noise, pac_bayes_error, pac_bayes_target, noise_draws)
    return _scaled_at(run, found, partial(_magnitude_bound, run, square))


@of_magnitude_sigma(needs=WITH_FIRST_WEIGHTS)
def pacbayes_mag_init(
    run: TrainedRun, *, pac_bayes_error: AllowedError, pac_bayes_target: ErrorTarget, noise_draws: NoiseDraws
) -> Estimate:
    """As `pacbayes_mag_orig`, with ‖w − w⁰‖² for ‖w‖²."""
    square = _of_trainable(run, frobenius(run, of_change=True))
    found = tolerated_log_sigma(run, magnitude_noise, pac_bayes_error, pac_bayes_target, noise_draws)
    return _scaled_at(run, found, partial(_magnitude_bound, run, square))


def _trainable_layers(run: TrainedRun) -> dict[str, WeightLayer]:
    """The noise reaches no others, so prior and posterior agree on those, and they add nothing to the divergence."""
    if not (layers := {name: layer for name, layer in weight_layers(run).items() if layer.is_trainable}):
        raise Undefined("all the network's weight matrices are frozen, so the noise reaches none")
    return layers


def _of_trainable(run: TrainedRun, squares: Squares) -> float:
    return sum(squares[name] for name in _trainable_layers(run))


def _unfolded(run: TrainedRun, moment: str = "final") -> Tensor:
    """w. Over σ, a norm with batch norm folded in would follow a scale that changes no output."""
    network = run.network(moment)
    return torch.cat([layer.unfolded(network).double().flatten() for layer in _trainable_layers(run).values()])


def _bound(run: TrainedRun, square: float, sigma: float) -> float:
    return square / (4 * sigma**2) + math.log(len(run.train) / sigma) + 10


def _magnitude_bound(run: TrainedRun, square: float, sigma: float) -> float:
    layers = _trainable_layers(run)
    count = sum(layer.weight.numel() for layer in layers.values())
    above = count * math.log(EPSILON**2 + (sigma**2 + 1) * square / count)
    moves = (layer.weight for name, layer in changes(run) if name in layers)
    variances = ((sigma * move.double()).square_().add_(EPSILON**2) for move in moves)
    below = sum(variance.log_().sum().item() for variance in variances)
    return (above - below) / 4 + math.log(len(run.train) / sigma) + 10


def _scaled_at(run: TrainedRun, log_sigma: Estimate, formula: Callable[[float], float]) -> Estimate:
    """√(formula(σ)/m), with the standard error that follows from σ's."""
    here, beside = (formula(math.exp(log_sigma.value + step)) for step in (0, STEP))
    if min(here, beside) < 0:
        raise Undefined("the sum under its root is negative: the weights are much smaller than their change")
    slope = (scaled(run, beside) - scaled(run, here)) / STEP
    return Estimate(scaled(run, here), abs(slope) * (log_sigma.standard_error or 0))
