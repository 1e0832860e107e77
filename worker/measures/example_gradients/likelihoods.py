"""The built-in losses as likelihoods: their values, and square roots R of their Hessians in the outputs.

With the outputs' Jacobian J, an example's Gauss-Newton matrix is JᵀRRᵀJ, and JᵀR·mix is a gradient for any mix.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.data.examples import Examples
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.task import IGNORED, Task, class_dimension, cross_entropy, mse

SPARE_SIGNS = 1 << 16  # an example's mix is a stretch of one row of random signs, which is this much longer

Mixes = Callable[[Tensor], Tensor]  # for some examples' places, a row each


@dataclass(frozen=True)
class Categorical:
    """Cross-entropy, summed over an example's positions if it has several."""

    counts: Tensor  # (examples, *positions): the observations at each position, so 0 where its target is ignored
    classes: int
    dimension: int  # of the outputs, along which the classes lie
    summed_loss: float  # −ln p(targets)

    @property
    def columns(self) -> int:
        return self.counts[0].numel() * (self.classes - 1)

    def root_times(self, mixes: Tensor, outputs: Tensor, index: Tensor) -> Tensor:
        """R·mix for each example, where RRᵀ = diag p − ppᵀ at each position.

        R is the Cholesky factor: its column k sets class k against the later ones. So where two classes share nearly
        all of p, one column is nearly all of R, and a mix of random signs is nearly exact.
        """
        chances = outputs.movedim(self.dimension, -1).double().softmax(-1).clamp_min(1e-100)
        tails = chances.flip(-1).cumsum(-1).flip(-1)  # the chance of class k or a later one
        later, none = tails[..., 1:], torch.zeros_like(tails[..., :1])
        steps = mixes.reshape(later.shape) * (chances[..., :-1] * later / tails[..., :-1]).sqrt()
        product = torch.cat([steps, none], -1) - chances * torch.cat([none, (steps / later).cumsum(-1)], -1)
        return (product * self.counts[index].double().sqrt()[..., None]).movedim(-1, self.dimension)

    def loss_scales(self, index: Tensor) -> Tensor | float:
        """The training loss's Hessian over RRᵀ: that loss is a mean over the positions."""
        return 1.0 if self.counts.ndim == 1 else 1 / self.counts[index].flatten(1).sum(1).double()

    def log_joint(self, penalty: float) -> float:
        """ln p(targets) − penalty/2, where the penalty is λ‖θ‖²."""
        return -self.summed_loss - penalty / 2

    def variance(self, penalty: float) -> float:
        return 1.0


@dataclass(frozen=True)
class Gaussian:
    """The squared error, with the noise variance σ² that gives the most evidence. The prior's precision is λ/σ²."""

    columns: int  # an example's outputs
    observations: int
    squared_error: float  # summed

    def root_times(self, mixes: Tensor, outputs: Tensor, index: Tensor) -> Tensor:
        return mixes.reshape(outputs.shape)

    def loss_scales(self, index: Tensor) -> Tensor | float:
        return 2 / self.columns

    def log_joint(self, penalty: float) -> float:
        return -self.observations / 2 * math.log(2 * math.pi * math.e * self.variance(penalty))

    def variance(self, penalty: float) -> float:
        return (self.squared_error + penalty) / self.observations


Likelihood = Categorical | Gaussian


def likelihood_of(run: TrainedRun, outputs: Tensor) -> Likelihood:
    """`outputs` are those of the first examples."""
    loss, targets, losses = run.train.task.loss, run.train.targets, run.train_scores.losses
    if loss is mse:
        columns = outputs[0].numel()
        return Gaussian(columns, columns * len(targets), columns * losses.sum().item())
    if loss is not cross_entropy:
        raise Undefined('it needs a likelihood, so the loss "cross_entropy" or "mse" and not one of your own')
    counts = (targets.sum(1) if targets.is_floating_point() else targets != IGNORED).to(run.train.device)
    if counts.ndim == 1:
        return Categorical(counts, outputs.shape[1], 1, losses.sum().item())
    dimension = class_dimension(outputs, targets[: len(outputs)])
    return Categorical(counts, outputs.shape[dimension], dimension, (losses * counts.flatten(1).sum(1)).sum().item())


def random_mixes(run: TrainedRun, columns: int, *labels: object) -> Mixes:
    """Signs that do not depend on the batch."""
    draws, device = run.generator(*labels), run.train.device
    signs = (torch.randint(2, (SPARE_SIGNS + columns,), generator=draws, dtype=torch.int8) * 2 - 1).to(device)
    starts = torch.randint(SPARE_SIGNS, (len(run.train),), generator=draws).to(device)
    return lambda index: signs[starts[index][:, None] + torch.arange(columns, device=device)]


def with_root_as_loss(examples: Examples, likelihood: Likelihood, mixes: Mixes) -> Examples:
    """Each example's gradient is then JᵀR·mix."""

    def projected(outputs: Tensor, index: Tensor) -> Tensor:
        slopes = likelihood.root_times(mixes(index), outputs.detach(), index).to(outputs.dtype)
        return (outputs * slopes).reshape(len(index), -1).sum(1)

    places = torch.arange(len(examples), device=examples.targets.device)  # as targets, they say which example a row is
    return replace(examples, targets=places, task=Task(projected, has_classes=False))
