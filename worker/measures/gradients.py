"""Measures from one pass of the examples' gradients gᵢ."""

import math
from contextlib import suppress
from typing import Annotated

import torch
from torch import Tensor

from gensweep.worker.inputs import averaged_outputs
from gensweep.worker.measures.estimate import Estimate, mean_of
from gensweep.worker.measures.example_gradients.layer_gradients import Sums, joined
from gensweep.worker.measures.example_gradients.layer_rules import NotLayerwise
from gensweep.worker.measures.example_gradients.layerwise import layerwise_sums, why_not_layerwise
from gensweep.worker.measures.example_gradients.per_example import (
    example_gradients,
    per_example_sums,
    why_not_vectorised,
)
from gensweep.worker.measures.inspection.copies import copy_for_batch_gradients, copy_for_example_gradients
from gensweep.worker.measures.inspection.usage import gradients_of
from gensweep.worker.measures.registry import LABELS, Setting, measure
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.networks import trainable

LEAST_BATCHES = 100
CANCELLED = 1e-3  # a difference under this share of its terms has lost half of float32's digits
GradientExamples = Annotated[int | None, Setting(None, ge=2)]  # None is the whole training set


@measure("thesis", "Jiang et al. 2020", passes=4, needs=("labels", "epoch 1"), own_network_version=2)
def initial_grad_variance(run: TrainedRun, *, gradient_examples: GradientExamples) -> Estimate:
    """mean ‖gᵢ‖² − ‖mean gᵢ‖² over the training set, after epoch 1."""
    return _variance(run, "epoch1", gradient_examples)


@measure("thesis", "Jiang et al. 2020", passes=4, needs=LABELS, own_network_version=2, shares="final gradients")
def final_grad_variance(run: TrainedRun, *, gradient_examples: GradientExamples) -> Estimate:
    """mean ‖gᵢ‖² − ‖mean gᵢ‖² over the training set, at the final weights."""
    return _variance(run, "final", gradient_examples)


@measure("transfer", "Smith et al. 2021", passes=4, needs=LABELS, own_network_version=2, shares="final gradients")
def implicit_regulariser(run: TrainedRun) -> Estimate:
    """The mean squared norm of a batch's gradient, over all batches of the run's size.

    That is ‖mean gᵢ‖² plus the variance of a mean of B out of N, so no batch has to be drawn, unless an example's
    output depends on its batch.
    """
    total, size = len(run.train), min(run.batch_size, len(run.train))
    if run.behaviour().depends_on_batch:
        return _over_drawn_batches(run, size)
    shrinking = (total - size) / size / max(total - 1, 1)
    of_the_mean = (gradient_sums(run, "final", None).total / total).square().sum().item()
    return Estimate(of_the_mean + shrinking * _variance(run, "final", None).value)


@measure(
    "transfer",
    "Liang et al. 2019",
    passes=4,
    needs=LABELS,
    survives=("rescaling",),
    own_network_version=2,
    shares="final gradients",
)
def fisher_rao_norm(run: TrainedRun) -> float:
    """√(mean (θ·gᵢ)²) over the training set."""
    return gradient_sums(run, "final", None).along.square().mean().sqrt().item()


@shared
def needs_loop(run: TrainedRun, moment: str) -> bool:
    why = why_not_vectorised(copy_for_example_gradients(run, moment), run.train)
    if why is not None:
        run.notes.add(f"its gradients are taken an example at a time, which is slower: it cannot be vectorised ({why})")
    return why is not None


@shared
def gradient_sums(run: TrainedRun, moment: str, sample: int | None) -> Sums:
    network, index = copy_for_example_gradients(run, moment), run.sample(run.train, sample, "gradient examples")
    if why_not_layerwise(network, run.train, index) is None:
        with suppress(NotLayerwise):
            return joined(layerwise_sums(network, run.train, index))
    network = copy_for_example_gradients(run, moment)  # a failed pass may have left the other unusable
    return joined(per_example_sums(network, run.train, index, needs_loop(run, moment)))


def _variance(run: TrainedRun, moment: str, sample: int | None) -> Estimate:
    sums = gradient_sums(run, moment, sample)
    count, total = len(sums.squares), len(run.train)
    mean = sums.total / count
    variance = (sums.squares.mean() - mean.square().sum()).item()
    is_cancelled = variance < CANCELLED * sums.squares.mean().item()
    if count == total and not is_cancelled:
        return Estimate(variance)
    # The variance is a mean of ‖gᵢ − mean g‖². Now that the mean is known, a second pass gives their spread, and
    # the digits that the difference loses where the gradients are much alike, or so small that their squares vanish.
    distances = _distances_from(mean, run, moment, sample, torch.float64 if is_cancelled else None)
    squares = distances.double().square()
    if is_cancelled:
        variance = squares.mean().item()
    if count == total:
        return Estimate(variance)
    # Drawn without replacement, and this takes out the sample's bias.
    unbiased = variance * count / (count - 1) * (total - 1) / total
    return Estimate(unbiased, mean_of(squares, total).standard_error)


def _distances_from(
    mean: Tensor, run: TrainedRun, moment: str, sample: int | None, dtype: torch.dtype | None
) -> Tensor:
    network = copy_for_example_gradients(run, moment)
    index, centre = run.sample(run.train, sample, "gradient examples"), mean.to(trainable(network)[0].dtype)
    chunks = example_gradients(network, run.train, index, needs_loop(run, moment))
    return torch.cat([(torch.cat(chunk, 1) - centre).norm(dim=1, dtype=dtype) for chunk in chunks])


def _over_drawn_batches(run: TrainedRun, size: int) -> Estimate:
    """The mean squared norm of the gradients of an epoch's worth of batches, each drawn anew and taken whole."""
    network, total, draws = copy_for_batch_gradients(run), len(run.train), run.generator("batches")
    count = 1 if size == total else max(LEAST_BATCHES, total // size)
    squares = []
    for _ in range(count):
        inputs, targets = run.train.batch(torch.randperm(total, generator=draws)[:size].to(run.train.device))
        gradients = gradients_of(run.loss(averaged_outputs(network, inputs), targets).mean(), trainable(network))
        squares.append(torch.stack([gradient.double().square().sum() for gradient in gradients]).sum())
    return mean_of(torch.stack(squares), population=1 if size == total else math.inf)
