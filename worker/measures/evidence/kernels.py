"""The tangent kernel and the labels' kernel, on samples of the training set."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.data.examples import Examples
from gensweep.worker.inputs import outputs_of
from gensweep.worker.measures.gradient_paths import GradientPath, by_fastest_path
from gensweep.worker.measures.gram import block_size, gram_matrix
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.task import IGNORED, Task, cross_entropy, mse


class Sampling(NamedTuple):
    examples: int  # of a sample
    samples: int
    outputs: int  # each takes a backward pass; a network with more gets this many random mixes of them


class Kernel(NamedTuple):
    """On one sample."""

    matrix: Tensor  # in float64, on the CPU
    places: Tensor  # of the sample's examples
    outputs: int  # of the network, for an example


@shared
def tangent_kernels(run: TrainedRun, moment: str, sampling: Sampling) -> list[Kernel]:
    """Kᵢⱼ, the mean over the outputs of ∇f(xᵢ)·∇f(xⱼ), on independent samples that are the same at every moment.

    There is just one kernel if nothing is left to chance.
    """

    def kernels(path: GradientPath) -> list[Kernel]:
        with torch.no_grad():
            outputs = outputs_of(path.network, run.train.first_inputs(1)).numel()
        count = 1 if len(run.train) <= sampling.examples and outputs <= sampling.outputs else sampling.samples
        return [_tangent_kernel(run, path, sampling, outputs, f"tangent kernel {sample}") for sample in range(count)]

    found = by_fastest_path(run, moment, kernels)
    if not all(kernel.matrix.isfinite().all() for kernel in found):
        raise Undefined("some examples' gradients are not finite")
    return found


def label_kernel(run: TrainedRun, index: Tensor) -> Tensor:
    """yᵢ·yⱼ, where y is the targets less their mean over the sample. A class stands for its one-hot vector."""
    task, targets = run.train.task, run.train.targets[index.to(run.train.targets.device)].cpu()
    rows = targets.reshape(len(targets), -1)
    if task.has_classes or (task.loss is cross_entropy and not targets.is_floating_point()):
        products = torch.stack([((rows == row) & (row != IGNORED)).sum(1) for row in rows]).double()
    elif targets.is_floating_point() or task.loss is mse:
        values = rows.double() - rows.double().mean(0)
        products = values @ values.T
    else:
        raise Undefined("its loss is your own and its targets are whole numbers, which may be classes or amounts")
    if (rows == rows[0]).all():
        raise Undefined("all the examples of a sample have the same target")
    return centred(products)


def centred(kernel: Tensor) -> Tensor:
    """The kernel of the features less their mean."""
    return kernel - kernel.mean(0) - kernel.mean(1, keepdim=True) + kernel.mean()


def _tangent_kernel(run: TrainedRun, path: GradientPath, sampling: Sampling, outputs: int, label: str) -> Kernel:
    index = run.sample(run.train, sampling.examples, label)
    if outputs <= sampling.outputs:
        mixes = torch.eye(outputs)
    else:  # each has E uuᵀ = I/outputs, and so the mean kernel of all outputs as its expectation
        signs = torch.randint(2, (sampling.outputs, outputs), generator=run.generator(label, "mixes")) * 2 - 1
        mixes = signs.double() / math.sqrt(outputs)
    mixed = [_with_mix(run.train, mix) for mix in mixes]
    block = block_size(path, mixed[0], index)
    total = sum(gram_matrix(path, [(examples, index)], block).cpu() for examples in mixed)
    return Kernel(torch.as_tensor(total) / len(mixes), index, outputs)


def _with_mix(examples: Examples, mix: Tensor) -> Examples:
    """With a mix of the outputs in place of the loss."""
    return replace(examples, task=Task(partial(_mixed, mix.to(examples.device)), has_classes=False))


def _mixed(mix: Tensor, outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs.reshape(len(targets), -1) * mix.to(outputs.dtype)).sum(1)
