"""Optimisers whose whole state is tensors that exist from the start, so that a step can be captured and undone.

As in torch.optim, a step leaves a weight and its state alone if it has no gradient, as in a layer that was dropped.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gensweep.worker.config import RunConfig
from gensweep.worker.networks import NETWORKS
from gensweep.worker.training.schedule import share_of_lr

Gradients = Sequence[Tensor | None]


def reaches_every_weight(config: RunConfig) -> bool:
    """Whether each step is known to give every weight a gradient."""
    return config.model in NETWORKS and not config.objective


class Optimizer:
    def __init__(self, weights: list[Tensor], config: RunConfig, examples: int) -> None:
        self.weights, self.config = weights, config
        self.state: list[Tensor] = []
        self.draws: list[Tensor] = []  # the last step's random numbers, which the next step does not need
        self.notes: set[str] = set()  # for the user, on what the run's numbers depend on
        self.share = weights[0].new_ones(())  # of the learning rate; a tensor, so that a captured step follows it
        self.has_constant_lr = config.schedule == "constant" and not config.warmup_epochs
        self.steps_an_epoch = math.ceil(examples / config.batch_size)
        self.warmup_steps = config.warmup_epochs * self.steps_an_epoch
        # For the warm-up. Both follow from the epoch, so no checkpoint holds them.
        self._scheduled, self._steps_begun = (weights[0].new_zeros((), dtype=torch.float64) for _ in range(2))

    @property
    def torch_optimizers(self) -> list[torch.optim.Optimizer]:
        """A user's, and those that it wraps."""
        return []

    @property
    def has_scheduler(self) -> bool:
        """Whether one of torch's sets its rate. No checkpoint holds that."""
        return False

    def begin_epoch(self, epoch: int) -> None:
        self.share.fill_(share_of_lr(self.config, epoch))
        if self.warmup_steps:
            self._scheduled.fill_(share_of_lr(self.config, epoch))
            self._steps_begun.fill_((epoch - 1) * self.steps_an_epoch)

    def begin_step(self) -> None:
        """Step t, from 1, takes min(1, t / the warm-up's steps) of the scheduled rate."""
        if self.warmup_steps:
            self._steps_begun += 1
            self.share.copy_(self._scheduled * (self._steps_begun / self.warmup_steps).clamp_max(1))

    def saved(self) -> Any:
        return [tensor.to("cpu", copy=True) for tensor in self.state]

    def restore(self, saved: Any) -> None:
        for tensor, value in zip(self.state, saved, strict=True):
            tensor.copy_(value)


class SGD(Optimizer):
    """b ← momentum·b + g, θ ← θ − lr·b, as torch.optim.SGD has it."""

    def __init__(self, weights: list[Tensor], config: RunConfig, examples: int) -> None:
        super().__init__(weights, config, examples)
        self.state = [torch.zeros_like(weight) for weight in weights] if config.momentum else []

    def step(self, gradients: Gradients) -> None:
        if not (weights := reached(self.weights, gradients)):
            return
        direction = _decayed(gradients, weights, self.config)
        if self.config.momentum:
            velocities = reached(self.state, gradients)
            torch._foreach_mul_(velocities, self.config.momentum)
            torch._foreach_add_(velocities, direction)
            direction = velocities
        if not self.has_constant_lr:
            direction = list(torch._foreach_mul(direction, self.share))
        torch._foreach_add_(weights, direction, alpha=-self.config.lr)


class Adam(Optimizer):
    """torch.optim.Adam or AdamW, with β = (0.9, 0.999) and ε = 10⁻⁸."""

    def __init__(self, weights: list[Tensor], config: RunConfig, examples: int) -> None:
        super().__init__(weights, config, examples)
        self.means, self.squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
        # A count for each weight, unless all are in every step. An older checkpoint's one count is copied to each.
        self.steps = weights[0].new_zeros(() if reaches_every_weight(config) else (len(weights),), dtype=torch.float64)
        self.state = [*self.means, *self.squares, self.steps]

    def step(self, gradients: Gradients) -> None:
        if not (weights := reached(self.weights, gradients)):
            return
        config, means, squares = self.config, reached(self.means, gradients), reached(self.squares, gradients)
        if config.optimizer == "adamw":
            torch._foreach_mul_(weights, 1 - config.lr * config.weight_decay * self.share)
        direction = present(gradients) if config.optimizer == "adamw" else _decayed(gradients, weights, config)
        steps = self._count_step(gradients)
        torch._foreach_lerp_(means, direction, 0.1)
        torch._foreach_mul_(squares, 0.999)
        torch._foreach_addcmul_(squares, direction, direction, value=0.001)
        roots = torch._foreach_div(squares, self._factors(1 - 0.999**steps))
        torch._foreach_sqrt_(roots)
        torch._foreach_add_(roots, 1e-8)
        corrected = torch._foreach_mul(means, self._factors(self.share / (1 - 0.9**steps)))
        torch._foreach_addcdiv_(weights, corrected, roots, value=-config.lr)

    def _count_step(self, gradients: Gradients) -> Tensor:
        """Returns the counts of the weights that take it."""
        if not self.steps.ndim:
            return self.steps.add_(1)
        counts = reached(self.steps.unbind(), gradients)
        torch._foreach_add_(counts, 1)
        return torch.stack(counts)

    def _factors(self, values: Tensor) -> Any:
        """One for all weights, or one for each."""
        values = values.to(self.share.dtype)
        return values.unbind() if values.ndim else values


class SGLD(Optimizer):
    """v ← 0.95v + 0.05g², P = (v + 10⁻⁸)^−½, θ ← θ − (lr/2)·P·g + √(lr·P·T/N)·ξ (Li et al. 2016)."""

    def __init__(self, weights: list[Tensor], config: RunConfig, examples: int) -> None:
        super().__init__(weights, config, examples)
        temperature = 1 / examples if config.temperature is None else config.temperature
        self.noise_scale = (config.lr * temperature / examples) ** 0.5
        self.squares = [torch.ones_like(weight) for weight in weights]
        self.steps = weights[0].new_zeros((), dtype=torch.long)  # a tensor, or a captured step would never see it grow
        self.state = [*self.squares, self.steps]
        # One buffer, seen in the weights' shapes, takes one draw a step.
        sizes = [weight.numel() for weight in weights]
        self.noise = weights[0].new_empty(sum(sizes))
        self.draws = [torch.zeros_like(self.noise)]  # kept apart, so that a replay's can be checked during the burn-in
        self.noises = [
            part.as_strided(w.shape, w.stride()) for part, w in zip(self.noise.split(sizes), weights, strict=True)
        ]

    def step(self, gradients: Gradients) -> None:
        if not (weights := reached(self.weights, gradients)):
            return
        direction, squares = _decayed(gradients, weights, self.config), reached(self.squares, gradients)
        torch._foreach_mul_(squares, 0.95)
        torch._foreach_addcmul_(squares, direction, direction, value=0.05)
        roots = torch._foreach_add(squares, 1e-8)
        torch._foreach_sqrt_(roots)  # 1/P
        if not self.has_constant_lr:
            torch._foreach_div_(roots, self.share)  # lr only ever stands in lr·P
        torch._foreach_addcdiv_(weights, direction, roots, value=-self.config.lr / 2)
        torch.mul(self.draws[0].normal_(), self.steps >= self.config.burn_in_steps, out=self.noise)
        torch._foreach_sqrt_(roots)  # 1/√P
        torch._foreach_addcdiv_(weights, reached(self.noises, gradients), roots, value=self.noise_scale)
        self.steps += 1


def reached(tensors: Sequence[Tensor], gradients: Gradients) -> list[Tensor]:
    """Of one tensor for each weight, those whose weight has a gradient."""
    return [tensor for tensor, gradient in zip(tensors, gradients, strict=True) if gradient is not None]


def present(gradients: Gradients) -> list[Tensor]:
    return [gradient for gradient in gradients if gradient is not None]


def _decayed(gradients: Gradients, weights: list[Tensor], config: RunConfig) -> list[Tensor]:
    """`weights` are those that have a gradient."""
    if not config.weight_decay:
        return present(gradients)
    return list(torch._foreach_add(present(gradients), weights, alpha=config.weight_decay))


# SAM differs from SGD only in its gradients, which sam.py gives.
OPTIMIZERS: dict[str, type[SGD | SGLD | Adam]] = {"sgd": SGD, "sgld": SGLD, "adam": Adam, "adamw": Adam, "sam": SGD}
