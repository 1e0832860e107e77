"""Measures of H, the Hessian of the mean training loss in θ."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated

import torch
from torch import Tensor

from gensweep.worker.measures.curvature.eigenvalue import guided_by_sample, lanczos
from gensweep.worker.measures.curvature.gauss_newton import ExampleTraces, importance
from gensweep.worker.measures.curvature.products import checked_hessian
from gensweep.worker.measures.curvature.sampling import Sample, Sampler
from gensweep.worker.measures.curvature.vectors import flat, normal, signs
from gensweep.worker.measures.estimate import Estimate, mean_of
from gensweep.worker.measures.registry import LABELS, Setting, measure
from gensweep.worker.measures.trained_run import TrainedRun

YAO = "Yao et al. 2020"
LEAST_GUIDE, MOST_GUIDE, GUIDE_SHARE = 128, 2048, 8  # the sample that guides the search is an eighth of the set
SLACK = 5  # over √(its size): how far, as a share, its curvature in a leading direction may fall short
PROBE_EXAMPLES = 256
LEAST_PROBES, MOST_PROBES = 16, 1024


@measure("curvature", YAO, passes=35, needs=LABELS)
def hessian_top_eigenvalue(run: TrainedRun) -> Estimate:
    """The largest eigenvalue of H, the Hessian of L(θ), by Lanczos's method."""
    hessian, everything = checked_hessian(run), Sample.evenly(torch.arange(len(run.train), device=run.train.device))
    product = partial(hessian.times, sample=everything)
    start = normal(run, hessian.size, "lanczos").to(flat(hessian.weights).dtype)
    size = min(MOST_GUIDE, len(run.train) // GUIDE_SHARE)
    if size < LEAST_GUIDE or not run.train.task.is_softmax_classification:
        return lanczos(product, start)
    guide = Sampler(run, importance(run), size).draw("guide")
    return guided_by_sample(product, partial(hessian.times, sample=guide), SLACK / math.sqrt(size), start)


@measure("curvature", YAO, passes=6, needs=LABELS)
def hessian_trace(run: TrainedRun, *, trace_tolerance: Annotated[float, Setting(0.008, gt=0, lt=1)]) -> Estimate:
    """tr H = E zᵀHz, for random signs z."""
    hessian, sampler = checked_hessian(run), Sampler(run, importance(run), PROBE_EXAMPLES)

    def by_product(sample: Sample, number: int, only_remainder: bool = False) -> Tensor:
        z = signs(run, hessian.size, "trace", number)
        return (z * hessian.times(z, sample, only_remainder)).sum().double()

    if not run.train.task.has_built_in_loss:
        return _mean_to_within(trace_tolerance, sampler, by_product)
    traces = ExampleTraces(run)
    # A plain network takes every example through the same operations, so one example shows what they are.
    never_has_remainder = run.is_plain() and not hessian.has_remainder_trace(sampler.draw("first").parts(1)[0])

    def in_two_parts(sample: Sample, number: int) -> Tensor:
        """The Gauss-Newton part of H would give z most of its variance, and has a better estimate of its own."""
        gauss_newton = traces.draw(sample.places, "example traces", number) @ sample.shares
        if never_has_remainder or not hessian.has_remainder_trace(sample):
            return gauss_newton
        return gauss_newton + by_product(sample, number, only_remainder=True)

    return _mean_to_within(trace_tolerance, sampler, in_two_parts)


def _mean_to_within(tolerance: float, sampler: Sampler, probe: Callable[[Sample, int], Tensor]) -> Estimate:
    """Probes until the standard error is that share of the mean. It looks seldom, so that luck has few chances."""
    values: list[Tensor] = []
    while True:
        count = min(max(LEAST_PROBES, len(values) * 3 // 2), MOST_PROBES)
        values += [probe(sampler.draw("trace sample", number), number) for number in range(len(values), count)]
        mean = mean_of(torch.stack(values))
        if (mean.standard_error or 0) <= tolerance * abs(mean.value) or count == MOST_PROBES:
            return mean
