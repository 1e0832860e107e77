"""How far the training loss rises near the final weights: at worst, and on average."""

import math
from collections.abc import Callable
from typing import Annotated

import torch
from torch import Tensor
from torch.nn import functional as F

from gensweep.errors import Undefined
from gensweep.worker.evaluation import evaluation_batch
from gensweep.worker.inputs import averaged_outputs
from gensweep.worker.measures.estimate import Estimate, WithCurve, mean_of
from gensweep.worker.measures.inspection.copies import copy_for_example_gradients, copy_for_weights
from gensweep.worker.measures.inspection.usage import gradients_of
from gensweep.worker.measures.registry import LABELS, Setting, measure
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.noise import NoiseDraws, weight_noise
from gensweep.worker.memory import fitting_batch
from gensweep.worker.networks import trainable

NEYSHABUR = "Neyshabur et al. 2017"
SIGMAS = [10 ** (power / 4) for power in range(-16, 1)]  # fixed beforehand, as the bound needs
DELTA = 0.05
LEAST_GAIN = 1e-3  # of the rise so far; a step that changes it less ends the ascent

Sigma = Annotated[float, Setting(0.01, gt=0)]
AscentSteps = Annotated[int, Setting(10, ge=1, le=10_000)]
AscentExamples = Annotated[int | None, Setting(None, ge=2)]  # None is the whole training set


@measure("capacity", NEYSHABUR, passes=30, needs=LABELS, own_network_version=2)
def adversarial_sharpness(
    run: TrainedRun,
    *,
    sharpness_alpha: Annotated[float, Setting(0.0005, gt=0)],
    ascent_steps: AscentSteps,
    ascent_examples: AscentExamples,
) -> Estimate:
    """max L(θ + ν) − L(θ) over |νᵢ| ≤ α(|θᵢ| + 1), by projected ascent."""
    box = sharpness_alpha * (flat_weights(run).abs() + 1)
    return _ascend(run, lambda gradient: box * gradient.sign(), ascent_steps, ascent_examples)[0]


@measure("transfer", "Dinh et al. 2017", passes=30, needs=LABELS, own_network_version=2)
def epsilon_sharpness(
    run: TrainedRun,
    *,
    sharpness_epsilon: Annotated[float, Setting(0.05, gt=0)],
    ascent_steps: AscentSteps,
    ascent_examples: AscentExamples,
) -> Estimate:
    """max (L(θ + ν) − L(θ)) / (1 + L(θ)) over ‖ν‖ ≤ ε, by projected ascent."""

    def farthest(gradient: Tensor) -> Tensor:
        return sharpness_epsilon * F.normalize(gradient.double(), dim=0, eps=1e-300).to(gradient.dtype)

    (rise, error), loss = _ascend(run, farthest, ascent_steps, ascent_examples)
    return Estimate(rise / (1 + loss), error and error / (1 + loss))


@measure("capacity", NEYSHABUR, passes=1, needs=LABELS, own_network_version=2)
def expected_sharpness(run: TrainedRun, *, sharpness_sigma: Sigma, noise_draws: NoiseDraws) -> Estimate:
    """E L(θ + ν) − L(θ), for ν ~ N(0, σ²)."""
    return weight_noise(run, noise_draws).rise("losses", sharpness_sigma)


@measure("capacity", NEYSHABUR, own_network_version=2)
def pac_bayes_kl(run: TrainedRun, *, sharpness_sigma: Sigma) -> float:
    """‖θ‖² / 2σ²."""
    return flat_weights(run).double().square().sum().item() / (2 * sharpness_sigma**2)


@measure("capacity", NEYSHABUR, passes=len(SIGMAS), needs=LABELS, own_network_version=2)
def pac_bayes_bound(run: TrainedRun, *, noise_draws: NoiseDraws) -> WithCurve:
    """The least, over 17 σ from 10⁻⁴ to 1, of the expected training error + 4√((KL + ln(2N·17/0.05))/N)."""
    run.require_classes()
    noise, count, error = weight_noise(run, noise_draws), len(run.train), run.train_scores.errors.mean().item()
    noise.judge(SIGMAS)
    curve = []
    for sigma in SIGMAS:
        point = {"sigma": sigma, "kl": pac_bayes_kl(run, sharpness_sigma=sigma)}
        for name, quantity in (("loss_rise", "losses"), ("error_rise", "errors")):
            rise, spread = noise.rise(quantity, sigma)
            point |= {name: rise, f"{name}_standard_error": spread or 0.0}
        slack = 4 * math.sqrt((point["kl"] + math.log(2 * count * len(SIGMAS) / DELTA)) / count)
        if all(map(math.isfinite, point.values())):
            curve.append(point | {"bound": error + point["error_rise"] + slack})
    if not curve:
        raise Undefined("the least noise overflows the logits")
    least = min(curve, key=lambda point: point["bound"])
    return WithCurve(Estimate(least["bound"], least["error_rise_standard_error"]), curve)


@measure("transfer", "Nagarajan and Kolter 2019", needs=("first weights",), own_network_version=2)
def distance_from_init(run: TrainedRun) -> float:
    """‖θ − θ₀‖."""
    return (flat_weights(run).double() - flat_weights(run, "initial")).norm().item()


@shared
def flat_weights(run: TrainedRun, moment: str = "final") -> Tensor:
    return torch.cat([weight.detach().flatten() for weight in trainable(copy_for_weights(run, moment))])


def _ascend(
    run: TrainedRun, farthest: Callable[[Tensor], Tensor], steps: int, sample: int | None
) -> tuple[Estimate, float]:
    """The greatest rise found, and the loss that it rises from.

    `farthest` gives the allowed ν that lies farthest along a gradient, which is where an unbounded step is projected
    to. On a convex loss going there never descends. Where it does, the step goes half as far.
    """
    network, index, centre = copy_for_example_gradients(run), run.sample(run.train, sample, "ascent"), flat_weights(run)
    weights = trainable(network)
    size = fitting_batch(network, run.train, evaluation_batch(index.device), backward=True)

    def losses_and_gradient(offset: Tensor) -> tuple[Tensor, Tensor]:
        for weight, values in zip(weights, (centre + offset).split([w.numel() for w in weights]), strict=True):
            weight.detach().copy_(values.view(weight.shape))
        losses, total = [], [torch.zeros_like(weight) for weight in weights]
        for inputs, targets in run.train.batches(size, index):
            outputs = averaged_outputs(network, inputs)
            each = run.loss(outputs.double() if run.train.task.has_built_in_loss else outputs, targets).double()
            torch._foreach_add_(total, gradients_of(each.sum(), weights))
            losses.append(each.detach())
        return torch.cat(losses), torch.cat([part.flatten() for part in total])

    offset, stride = torch.zeros_like(centre), 1.0
    before, gradient = losses_and_gradient(offset)
    if not gradient.any():  # an exact minimum, which any direction leaves
        gradient = torch.randn(len(centre), generator=run.generator("ascent start")).to(centre)
    rises = torch.zeros_like(before)
    for _ in range(steps):
        tried = offset.lerp(farthest(gradient), stride)
        after, slope = losses_and_gradient(tried)
        if not after.isfinite().all():
            raise Undefined("the loss overflows within the allowed distance")
        gain = (after - before - rises).mean()
        if gain > 0:
            offset, gradient, rises = tried, slope, after - before
        else:
            stride /= 2
        if gain.abs() < LEAST_GAIN * rises.mean():
            break
    return mean_of(rises, len(run.train)), before.mean().item()
