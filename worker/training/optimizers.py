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

Gradients = Sequence[Tensor | None]


def share_of_lr(config: RunConfig, epoch: int) -> float:
    """The schedule, for an epoch from 1."""
    done = (epoch - 1) / config.max_epochs
    if config.schedule == "cosine":
        return (1 + math.cos(math.pi * done)) / 2
    return 0.1 ** ((done >= 0.5) + (done >= 0.75)) if config.schedule == "step" else 1.0


class Optimizer:
    def __init__(self, weights: list[Tensor], config: RunConfig, examples: int) -> None:
        self.weights, self.config = weights, config
        self.state: list[Tensor] = []
        self.draws: list[Tensor] = []  # the last step's random numbers, which the next step does not need
        self.notes: set[str] = set()  # for the user, on what the run's numbers depend on
        self.share = weights[0].new_ones(())  # of the learning rate; a tensor, so that a captured step follows it

    def begin_epoch(self, epoch: int) -> None:
        self.share.fill_(share_of_lr(self.config, epoch))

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
        if not (weights := _reached(self.weights, gradients)):
            return
        direction = _decayed(gradients, weights, self.config)
        if self.config.momentum:
            velocities = _reached(self.state, gradients)
            torch._foreach_mul_(velocities, self.config.momentum)
            torch._foreach_add_(velocities, direction)
            direction = velocities
        if self.config.schedule != "constant":
            direction = list(torch._foreach_mul(direction, self.share))
        torch._foreach_add_(weights, direction, alpha=-self.config.lr)


class Adam(Optimizer):
    """torch.optim.Adam or AdamW, with β = (0.9, 0.999) and ε = 10⁻⁸."""

    def __init__(self, weights: list[Tensor], config: RunConfig, examples: int) -> None:
        super().__init__(weights, config, examples)
        self.means, self.squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
        # A count for each weight, unless all are in every step. An older checkpoint's one count is copied to each.
        self.steps = weights[0].new_zeros(() if config.model in NETWORKS else (len(weights),), dtype=torch.float64)
        self.state = [*self.means, *self.squares, self.steps]

    def step(self, gradients: Gradients) -> None:
        if not (weights := _reached(self.weights, gradients)):
            return
        config, means, squares = self.config, _reached(self.means, gradients), _reached(self.squares, gradients)
        if config.optimizer == "adamw":
            torch._foreach_mul_(weights, 1 - config.lr * config.weight_decay * self.share)
        direction = _present(gradients) if config.optimizer == "adamw" else _decayed(gradients, weights, config)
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
        counts = _reached(self.steps.unbind(), gradients)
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
        if not (weights := _reached(self.weights, gradients)):
            return
        direction, squares = _decayed(gradients, weights, self.config), _reached(self.squares, gradients)
        torch._foreach_mul_(squares, 0.95)
        torch._foreach_addcmul_(squares, direction, direction, value=0.05)
        roots = torch._foreach_add(squares, 1e-8)
        torch._foreach_sqrt_(roots)  # 1/P
        if self.config.schedule != "constant":
            torch._foreach_div_(roots, self.share)  # lr only ever stands in lr·P
        torch._foreach_addcdiv_(weights, direction, roots, value=-self.config.lr / 2)
        torch.mul(self.draws[0].normal_(), self.steps >= self.config.burn_in_steps, out=self.noise)
        torch._foreach_sqrt_(roots)  # 1/√P
        torch._foreach_addcdiv_(weights, _reached(self.noises, gradients), roots, value=self.noise_scale)
        self.steps += 1


def _reached(tensors: Sequence[Tensor], gradients: Gradients) -> list[Tensor]:
    """Of one tensor for each weight, those whose weight has a gradient."""
    return [tensor for tensor, gradient in zip(tensors, gradients, strict=True) if gradient is not None]


def _present(gradients: Gradients) -> list[Tensor]:
    return [gradient for gradient in gradients if gradient is not None]


def _decayed(gradients: Gradients, weights: list[Tensor], config: RunConfig) -> list[Tensor]:
    """`weights` are those that have a gradient."""
    if not config.weight_decay:
        return _present(gradients)
    return list(torch._foreach_add(_present(gradients), weights, alpha=config.weight_decay))


OPTIMIZERS: dict[str, type[SGD | SGLD | Adam]] = {"sgd": SGD, "sgld": SGLD, "adam": Adam, "adamw": Adam}
