"""The tangent kernel, on samples of the training set."""

import math
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.data.examples import Examples
from gensweep.worker.inputs import outputs_of
from gensweep.worker.measures.evidence.labels import has_two_targets, length_scales, used_positions
from gensweep.worker.measures.example_gradients.gradient_paths import GradientPath, by_fastest_path
from gensweep.worker.measures.example_gradients.gram import block_size, gram_matrix
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.task import IGNORED, Task, class_dimension, cross_entropy

TRIES = 100  # draws for each sample that must have two targets


class Sampling(NamedTuple):
    examples: int  # of a sample
    samples: int
    outputs: int  # each takes a backward pass; a network with more gets this many random mixes of them


class Kernel(NamedTuple):
    """On one sample."""

    matrix: Tensor  # in float64, on the CPU
    places: Tensor  # of the sample's examples
    outputs: int  # of the network, for an example, without the positions that are ignored in every example


def tangent_kernels(run: TrainedRun, moment: str, sampling: Sampling, two_targets: bool = False) -> list[Kernel]:
    """Kᵢⱼ, the mean over the outputs of ∇f(xᵢ)·∇f(xⱼ), on independent samples that are the same at every moment.

    There is just one kernel if nothing is left to chance. With `two_targets`, a sample of one target is drawn again.
    """
    draws = (f"tangent kernel {draw}" for draw in range(TRIES * sampling.samples))
    if two_targets:
        if not has_two_targets(run.train, torch.arange(len(run.train))):
            raise Undefined("all the training examples have the same target")
        draws = (draw for draw in draws if has_two_targets(run.train, run.sample(run.train, sampling.examples, draw)))
    if len(chosen := tuple(islice(draws, sampling.samples))) < sampling.samples:
        raise Undefined(f"in nearly every sample of {sampling.examples}, all have the same target; raise ntk_examples")
    return _tangent_kernels(run, moment, sampling, chosen)


@shared
def _tangent_kernels(run: TrainedRun, moment: str, sampling: Sampling, draws: tuple[str, ...]) -> list[Kernel]:
    """Each of the `draws` is the label of a sample's random numbers."""

    def kernels(path: GradientPath) -> list[Kernel]:
        with torch.no_grad():
            outputs = _find_outputs(run, outputs_of(path.network, run.train.first_inputs(1)))
        is_exact = len(run.train) <= sampling.examples and int(outputs.used.sum()) <= sampling.outputs
        return [_tangent_kernel(run, path, sampling, outputs, draw) for draw in (draws[:1] if is_exact else draws)]

    found = by_fastest_path(run, moment, kernels)
    if not all(kernel.matrix.isfinite().all() for kernel in found):
        raise Undefined("some examples' gradients are not finite")
    return found


class _Outputs(NamedTuple):
    """For each of an example's outputs, flattened."""

    used: Tensor  # whether any example counts it
    positions: Tensor | None  # the place of its target; None if no target is ignored


def _find_outputs(run: TrainedRun, outputs: Tensor) -> _Outputs:
    """`outputs` are those of the first example."""
    targets, everything = run.train.targets, _Outputs(torch.ones(outputs.numel(), dtype=torch.bool), None)
    if targets.is_floating_point() or targets.ndim == 1 or not (targets == IGNORED).any():
        return everything
    if run.train.task.loss is not cross_entropy:
        run.notes.add(f"only under cross_entropy does the tangent kernel leave out outputs whose target is {IGNORED}")
        return everything
    places = torch.arange(targets[0].numel()).view(targets[:1].shape)
    positions = places.unsqueeze(class_dimension(outputs, places)).expand(outputs.shape).flatten()
    return _Outputs(used_positions(run.train)[positions], positions.to(run.train.device))


def _tangent_kernel(run: TrainedRun, path: GradientPath, sampling: Sampling, outputs: _Outputs, label: str) -> Kernel:
    index, count = run.sample(run.train, sampling.examples, label), int(outputs.used.sum())
    mixes = torch.zeros(min(count, sampling.outputs), len(outputs.used), dtype=torch.float64)
    if count <= sampling.outputs:
        mixes[:, outputs.used] = torch.eye(count, dtype=torch.float64)
    else:  # each has E uuᵀ = I/count, and so the mean kernel of all outputs as its expectation
        signs = torch.randint(2, (sampling.outputs, count), generator=run.generator(label, "mixes")) * 2 - 1
        mixes[:, outputs.used] = signs.double() / math.sqrt(count)
    mixed = [_with_mix(run.train, mix, outputs.positions) for mix in mixes]
    block = block_size(path, mixed[0], index)
    total = sum(gram_matrix(path, [(examples, index)], block).cpu() for examples in mixed)
    return Kernel(length_scales(run.train, index) * total / len(mixes), index, count)


def _with_mix(examples: Examples, mix: Tensor, positions: Tensor | None) -> Examples:
    """With a mix of the outputs that count in place of the loss."""
    return replace(examples, task=Task(partial(_mixed, mix.to(examples.device), positions), has_classes=False))


def _mixed(mix: Tensor, positions: Tensor | None, outputs: Tensor, targets: Tensor) -> Tensor:
    terms = outputs.reshape(len(targets), -1) * mix.to(outputs.dtype)
    if positions is not None:
        terms = terms.where(targets.flatten(1)[:, positions] != IGNORED, 0)
    return terms.sum(1)
