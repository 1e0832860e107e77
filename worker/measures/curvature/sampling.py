"""Samples that favour the examples that matter. A few hold nearly all the curvature of a well-fitted network."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from gensweep.worker.measures.trained_run import TrainedRun


class Sample(NamedTuple):
    """Σ share × an example's value estimates the training set's mean without bias."""

    places: Tensor
    shares: Tensor  # float64

    @classmethod
    def evenly(cls, index: Tensor) -> Self:
        return cls(index, torch.full((len(index),), 1 / len(index), dtype=torch.float64, device=index.device))

    def parts(self, size: int) -> list[Self]:
        return [type(self)(*part) for part in zip(self.places.split(size), self.shares.split(size), strict=True)]


class Sampler:
    """Draws `size` different examples, or all, with chances in proportion to `importance`."""

    def __init__(self, run: TrainedRun, importance: Tensor, size: int) -> None:
        self.run, self.size = run, min(size, len(importance))
        self.chances = _chances(importance, self.size)
        # At even steps through this order, so that every sample has its share of each class.
        self.order = torch.randperm(len(importance), generator=run.generator("sampling order"))
        if run.train.task.has_classes:
            self.order = self.order[run.train.targets.cpu()[self.order].argsort(stable=True)]
        self.ends = self.chances[self.order].cumsum(0)

    def draw(self, *labels: object) -> Sample:
        steps = torch.arange(self.size) + torch.rand((), generator=self.run.generator(*labels), dtype=torch.float64)
        index = self.order[torch.searchsorted(self.ends, steps).clamp_max(len(self.order) - 1)]
        shares = 1 / (len(self.order) * self.chances[index])
        return Sample(index.to(self.run.train.device), shares.to(self.run.train.device))


def uniform(run: TrainedRun) -> Tensor:
    """Like every importance, it is on the CPU, in float64, and sums to 1."""
    return torch.full((len(run.train),), 1 / len(run.train), dtype=torch.float64)


def doubt(run: TrainedRun) -> Tensor:
    """It follows the loss's slope: the best wrong class's chance against the true one, or the size of the error."""
    if run.train.task.is_softmax_classification:
        return F.logsigmoid(-run.train_margins.cpu().nan_to_num()).softmax(0)
    losses = run.train_scores.losses
    return shares_of((losses - losses.min()).sqrt())


def shares_of(sizes: Tensor) -> Tensor:
    """Even ones, where the sizes are all zero or overflow."""
    sizes = sizes.cpu().double()
    return sizes / sizes.sum() if 0 < sizes.sum() < torch.inf else torch.full_like(sizes, 1 / len(sizes))


def _chances(importance: Tensor, size: int) -> Tensor:
    """They sum to `size`. The most important examples are certain, and the others share what is left."""
    ranked = importance.sort(descending=True).values
    factors = (size - torch.arange(size)) / ranked.flip(0).cumsum(0).flip(0)[:size]  # if those before are certain
    return (importance * factors.max()).clamp_max(1)
