"""Flatness, as robustness to Gaussian noise on the weights."""

import math
from collections.abc import Callable
from typing import Annotated, Literal

from gensweep.errors import Undefined
from gensweep.worker.measures.estimate import Estimate
from gensweep.worker.measures.inspection.copies import require_own_outputs
from gensweep.worker.measures.registry import LABELS, Setting, measure
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.noise import NoiseDraws, WeightNoise, weight_noise

LEAST_SIGMA, GREATEST_SIGMA = 1e-7, 10.0
ROUGH_HALVINGS = 7
BRACKET = 0.15  # in log σ: narrow enough to be nearly straight, wide enough to show the slope
AllowedError = Annotated[float, Setting(0.1, gt=0, lt=1)]
ErrorTarget = Annotated[Literal["rise", "absolute"], Setting("rise")]


@measure("thesis", "the thesis", passes=1, needs=LABELS, own_network_version=2)
def value_sensitivity(
    run: TrainedRun, *, sensitivity_sigma: Annotated[float, Setting(0.01, gt=0)], noise_draws: NoiseDraws
) -> Estimate:
    """The expected training loss under N(0, σ²) noise on every weight."""
    rise, error = weight_noise(run, noise_draws).rise("losses", sensitivity_sigma)
    return Estimate(run.train_scores.losses.mean().item() + rise, error)


@measure("thesis", "Jiang et al. 2020", passes=6, needs=LABELS, own_network_version=2, shares="σ")
def pac_bayes_sharpness(
    run: TrainedRun, *, pac_bayes_error: AllowedError, pac_bayes_target: ErrorTarget, noise_draws: NoiseDraws
) -> Estimate:
    """1/σ², for the largest σ at which N(0, σ²) noise raises the expected training error by at most 0.1."""
    log_sigma, error = tolerated_log_sigma(run, weight_noise, pac_bayes_error, pac_bayes_target, noise_draws)
    sharpness = math.exp(-2 * log_sigma)
    return Estimate(sharpness, 2 * sharpness * (error or 0))


def tolerated_log_sigma(
    run: TrainedRun, noise_of: Callable[[TrainedRun, int], WeightNoise], error: float, target: str, draws: int
) -> Estimate:
    """ln of the largest σ that keeps the training error within bounds. A second search finds its passes done."""
    run.require_classes()
    require_own_outputs(run)
    allowed, own_error = error, run.train_scores.errors.mean().item()
    if target == "absolute":
        allowed -= own_error
        if allowed < 0:
            raise Undefined(f"the training error is over {error} with no noise")
    # Noise takes the expected error to chance and no further, so a crossing found there is the luck of the draws.
    if own_error + allowed >= 1 - 1 / run.classes:
        raise Undefined("no noise raises the training error that far: the network is too near chance")
    noise, few = noise_of(run, draws), max(2, draws // 10)
    guess = _bisect(lambda x: noise.rise("errors", math.exp(x), few).value <= allowed)
    return _crossing(lambda x: noise.rise("errors", math.exp(x)), allowed, guess)


def _bisect(is_tolerated: Callable[[float], bool]) -> float:
    low, high = math.log(LEAST_SIGMA), math.log(GREATEST_SIGMA)
    for _ in range(ROUGH_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if is_tolerated(middle) else (low, middle)
    return (low + high) / 2


def _crossing(rise: Callable[[float], Estimate], allowed: float, guess: float) -> Estimate:
    """The log σ near `guess` at which `rise` passes `allowed`."""
    low = high = guess
    while rise(high).value <= allowed:
        low, high = high, high + BRACKET
        if high > math.log(GREATEST_SIGMA):
            raise Undefined(f"no noise up to σ = {GREATEST_SIGMA:g} raises the training error that far")
    while not rise(low).value <= allowed:
        low, high = low - BRACKET, low
        if low < math.log(LEAST_SIGMA):
            raise Undefined(f"even σ = {LEAST_SIGMA} raises the training error too far")
    if math.isnan(rise(high).value):
        raise Undefined("noise overflows the logits before it raises the training error that far")
    slope = (rise(high).value - rise(low).value) / (high - low)
    # One more evaluation, where the chord crosses, takes out the curvature.
    near = low + (allowed - rise(low).value) / slope
    value, error = rise(near)
    return Estimate(min(max(near + (allowed - value) / slope, low), high), (error or 0) / slope)
