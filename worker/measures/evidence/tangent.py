"""Measures of the empirical tangent kernel K, and of K₀ at the first weights."""

from typing import Annotated

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.measures.estimate import Estimate, mean_of
from gensweep.worker.measures.evidence.gaussian_process import best_log_likelihood
from gensweep.worker.measures.evidence.kernels import Sampling, tangent_kernels
from gensweep.worker.measures.evidence.labels import centred, label_blocks, label_kernel
from gensweep.worker.measures.registry import LABELS, Setting, measure
from gensweep.worker.measures.trained_run import TrainedRun

ROUNDING = 1e-5  # a centred kernel under this share of the kernel is mostly float32's rounding
NtkExamples = Annotated[int, Setting(256, ge=3, le=4096)]
NtkSamples = Annotated[int, Setting(4, ge=2, le=64)]
NtkOutputs = Annotated[int, Setting(10, ge=1, le=4096)]


@measure("evidence", "Cortes et al. 2012", passes=2, needs=LABELS, direction="falls", shares="kernels")
def ntk_alignment(
    run: TrainedRun, *, ntk_examples: NtkExamples, ntk_samples: NtkSamples, ntk_outputs: NtkOutputs
) -> Estimate:
    """The cosine of the centred tangent kernel with the centred labels' kernel, on a sample."""
    kernels = tangent_kernels(run, "final", Sampling(ntk_examples, ntk_samples, ntk_outputs), two_targets=True)
    if any(centred(kernel).norm() <= ROUNDING * kernel.norm() for kernel, _, _ in kernels):
        raise Undefined("the outputs' gradients are the same for all examples, as in a network whose units have died")
    return _mean([_cosine(centred(kernel), label_kernel(run.train, index)) for kernel, index, _ in kernels])


@measure("evidence", "Fort et al. 2020", passes=4, needs=("inputs", "first weights"), shares="kernels")
def ntk_change(
    run: TrainedRun, *, ntk_examples: NtkExamples, ntk_samples: NtkSamples, ntk_outputs: NtkOutputs
) -> Estimate:
    """1 − the cosine of the tangent kernel with that at the first weights, on a sample."""
    sampling = Sampling(ntk_examples, ntk_samples, ntk_outputs)
    before, after = (tangent_kernels(run, moment, sampling) for moment in ("initial", "final"))
    pairs = zip(before, after, strict=True)
    # Half the squared distance of two unit vectors is 1 − their cosine, and keeps the digits of a small change.
    return _mean([(_unit(first.matrix) - _unit(last.matrix)).square().sum().item() / 2 for first, last in pairs])


@measure(
    "evidence",
    "Lyle et al. 2020",
    2,
    needs=("labels", "first weights"),
    direction="falls",
    is_logarithm=True,
    shares="kernels",
)
def ntk_evidence(
    run: TrainedRun, *, ntk_examples: NtkExamples, ntk_samples: NtkSamples, ntk_outputs: NtkOutputs
) -> Estimate:
    """ln p(labels)/n on a sample of n, for a Gaussian process with the first weights' tangent kernel, at its best scale
    and noise.
    """
    kernels = tangent_kernels(run, "initial", Sampling(ntk_examples, ntk_samples, ntk_outputs), two_targets=True)
    return _mean(
        [
            best_log_likelihood(_unit(kernel), label_blocks(run.train, index), outputs) / len(index)
            for kernel, index, outputs in kernels
        ]
    )


def _cosine(first: Tensor, second: Tensor) -> float:
    return (_unit(first) * _unit(second)).sum().item()


def _unit(kernel: Tensor) -> Tensor:
    if not kernel.any():
        raise Undefined("the tangent kernel is zero: no output has a gradient")
    return kernel / kernel.norm()


def _mean(values: list[float]) -> Estimate:
    """A lone value is exact."""
    return Estimate(values[0]) if len(values) == 1 else mean_of(torch.tensor(values, dtype=torch.float64))
