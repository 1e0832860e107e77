"""How far the training loss rises within a distance that scales with each weight, and how soon it rises by ε."""

import math
from collections.abc import Callable
from typing import Annotated

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.measures.curvature.nearby import NearbyLoss
from gensweep.worker.measures.curvature.sampling import Sample, Sampler, doubt, uniform
from gensweep.worker.measures.curvature.vectors import normal
from gensweep.worker.measures.estimate import Estimate, mean_of
from gensweep.worker.measures.inspection.copies import copy_for_example_gradients, copy_for_outputs
from gensweep.worker.measures.registry import LABELS, Setting, measure
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.noise import NoiseDraws

ANDRIUSHCHENKO = "Andriushchenko et al. 2023"
EXAMPLES, BATCH = 1024, 128  # of the worst case, as in the paper
DRAW_EXAMPLES, DIRECTION_EXAMPLES = 256, 512
LEAST_GAIN = 1e-3  # of the rise so far; a step that changes it less ends the ascent
FIRST_RADIUS = 1e-3  # times ‖θ‖
LOG_STRIDE, LOG_TOLERANCE, MOST_TRIES = math.log(2), 0.02, 60  # of the search for a radius

NormaliseLogits = Annotated[bool, Setting(False)]


@measure("curvature", ANDRIUSHCHENKO, passes=1.2, needs=LABELS, survives=("rescaling",))
def adaptive_sharpness(
    run: TrainedRun,
    *,
    adaptive_rho: Annotated[float, Setting(0.001, gt=0)],
    adaptive_steps: Annotated[int, Setting(20, ge=1, le=10_000)],
    normalise_logits: NormaliseLogits,
) -> Estimate:
    """The mean, over batches of 128 from 1,024 examples, of max L(θ + ν) − L(θ) on the batch, for |νᵢ| ≤ ρ|θᵢ|."""
    loss, index = (
        NearbyLoss(run, copy_for_example_gradients(run), normalise_logits),
        run.sample(run.train, EXAMPLES, "box"),
    )
    batches = index.split(BATCH)[: max(1, len(index) // BATCH)]  # a short batch would rise more
    box, start = adaptive_rho * loss.centre.abs(), normal(run, len(loss.centre), "box start")
    return _mean([_greatest_rise(loss, Sample.evenly(batch), box, start, adaptive_steps) for batch in batches])


@measure("curvature", ANDRIUSHCHENKO, passes=3, needs=LABELS, survives=("rescaling",))
def adaptive_sharpness_mean(
    run: TrainedRun,
    *,
    adaptive_noise_rho: Annotated[float, Setting(0.1, gt=0)],
    noise_draws: NoiseDraws,
    normalise_logits: NormaliseLogits,
) -> Estimate:
    """E L(θ + ν) − L(θ), for νᵢ ~ N(0, ρ²θᵢ²)."""
    loss = NearbyLoss(run, copy_for_outputs(run), normalise_logits)
    sampler = Sampler(run, uniform(run) if normalise_logits else (doubt(run) + uniform(run)) / 2, DRAW_EXAMPLES)

    def rise(draw: int) -> float:
        """At ν and −ν, so that the slope, whose mean is zero, adds no noise."""
        sample = sampler.draw("adaptive sample", draw)
        noise = adaptive_noise_rho * loss.centre.abs() * normal(run, len(loss.centre), "adaptive noise", draw)
        return (loss.at(noise, sample) + loss.at(-noise, sample)) / 2 - loss.at(0.0, sample)

    return _mean([rise(draw) for draw in range(noise_draws)])


@measure("curvature", "the thesis, section 2.3", passes=2, needs=LABELS, direction="falls", is_logarithm=True)
def log_flat_radius(
    run: TrainedRun,
    *,
    flat_radius_rise: Annotated[float, Setting(0.1, gt=0)],
    flat_radius_directions: Annotated[int, Setting(32, ge=2, le=100_000)],
) -> Estimate:
    """The mean, over random unit vectors u, of ln r for the r at which L(θ + ru) = L(θ) + ε."""
    loss = NearbyLoss(run, copy_for_outputs(run))
    sampler = Sampler(run, (doubt(run) + uniform(run)) / 2, DIRECTION_EXAMPLES)

    def log_radius(draw: int, guess: float) -> float:
        sample, direction = sampler.draw("radius sample", draw), normal(run, len(loss.centre), "direction", draw)
        unit, before = direction.to(loss.centre.dtype) / direction.norm(), loss.at(0.0, sample)
        return _log_crossing(lambda radius: (loss.at(radius * unit, sample) - before) / flat_radius_rise, guess)

    first = log_radius(0, math.log(FIRST_RADIUS * (loss.centre.norm().item() or 1)))
    return _mean([first, *(log_radius(draw, first) for draw in range(1, flat_radius_directions))])


def _greatest_rise(loss: NearbyLoss, batch: Sample, box: Tensor, start: Tensor, steps: int) -> float:
    """Each step goes to the corner that the gradient points at. Where that descends, it goes half as far."""
    offset, stride, rise = torch.zeros_like(box), 1.0, 0.0
    before, gradient = loss.with_gradient(offset, batch)
    if not gradient.any():  # an exact minimum, which any direction leaves
        gradient = start
    for _ in range(steps):
        tried = offset.lerp(box * gradient.sign(), stride)
        after, slope = loss.with_gradient(tried, batch)
        if not math.isfinite(after):
            return math.inf
        gain = after - before - rise
        if gain > 0:
            offset, gradient, rise = tried, slope, after - before
        else:
            stride /= 2
        if abs(gain) < LEAST_GAIN * rise:
            break
    return rise


def _log_crossing(rise: Callable[[float], float], guess: float) -> float:
    """The ln r near `guess` at which rise(r) = 1. A rise is nearly a power of r, so it interpolates logarithms."""
    below = above = None  # each is ln r and ln rise(r)
    for _ in range(MOST_TRIES):
        found = rise(math.exp(guess))
        height = -math.inf if found <= 0 else math.log(found) if math.isfinite(found) else math.inf
        below, above = ((guess, height), above) if height < 0 else (below, (guess, height))
        if below is None or above is None:
            guess += math.copysign(min(LOG_STRIDE, abs(height) + LOG_TOLERANCE), -height)
            continue
        width, climb = above[0] - below[0], above[1] - below[1]
        share = -below[1] / climb if math.isfinite(climb) else 0.5
        if abs(height) < LOG_TOLERANCE or width < LOG_TOLERANCE:
            return below[0] + share * width
        guess = below[0] + min(max(share, 0.1), 0.9) * width
    raise Undefined("in some direction, no distance raises the loss by flat_radius_rise")


def _mean(values: list[float]) -> Estimate:
    if not all(map(math.isfinite, values)):
        raise Undefined("the loss overflows within the allowed distance")
    return mean_of(torch.tensor(values, dtype=torch.float64)) if len(values) > 1 else Estimate(values[0])
