"""Optimisers whose whole state is tensors that exist from the start, so that a step can be captured and undone."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from worker.config import RunConfig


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

    def step(self, gradients: Sequence[Tensor]) -> None:
        direction = _decayed(gradients, self.weights, self.config)
        if self.config.momentum:
            torch._foreach_mul_(self.state, self.config.momentum)
            torch._foreach_add_(self.state, direction)
            direction = self.state
        if self.config.schedule != "constant":
            direction = list(torch._foreach_mul(direction, self.share))
        torch._foreach_add_(self.weights, direction, alpha=-self.config.lr)


class Adam(Optimizer):
    """torch.optim.Adam or AdamW, with β = (0.9, 0.999) and ε = 10⁻⁸."""

    def __init__(self, weights: list[Tensor], config: RunConfig, examples: int) -> None:
        super().__init__(weights, config, examples)
        self.means, self.squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
        self.steps = weights[0].new_zeros((), dtype=torch.float64)
        self.state = [*self.means, *self.squares, self.steps]

    def step(self, gradients: Sequence[Tensor]) -> None:
        config, dtype = self.config, self.share.dtype
        if config.optimizer == "adamw":
            torch._foreach_mul_(self.weights, 1 - config.lr * config.weight_decay * self.share)
        direction = list(gradients) if config.optimizer == "adamw" else _decayed(gradients, self.weights, config)
        self.steps += 1
        torch._foreach_lerp_(self.means, direction, 0.1)
        torch._foreach_mul_(self.squares, 0.999)
        torch._foreach_addcmul_(self.squares, direction, direction, value=0.001)
        roots = torch._foreach_div(self.squares, (1 - 0.999**self.steps).to(dtype))
        torch._foreach_sqrt_(roots)
        torch._foreach_add_(roots, 1e-8)
        means = torch._foreach_mul(self.means, (self.share / (1 - 0.9**self.steps)).to(dtype))
        torch._foreach_addcdiv_(self.weights, means, roots, value=-config.lr)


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

    def step(self, gradients: Sequence[Tensor]) -> None:
        direction = _decayed(gradients, self.weights, self.config)
        torch._foreach_mul_(self.squares, 0.95)
        torch._foreach_addcmul_(self.squares, direction, direction, value=0.05)
        roots = torch._foreach_add(self.squares, 1e-8)
        torch._foreach_sqrt_(roots)  # 1/P
        if self.config.schedule != "constant":
            torch._foreach_div_(roots, self.share)  # lr only ever stands in lr·P
        torch._foreach_addcdiv_(self.weights, direction, roots, value=-self.config.lr / 2)
        torch.mul(self.draws[0].normal_(), self.steps >= self.config.burn_in_steps, out=self.noise)
        torch._foreach_sqrt_(roots)  # 1/√P
        torch._foreach_addcdiv_(self.weights, self.noises, roots, value=self.noise_scale)
        self.steps += 1


def _decayed(gradients: Sequence[Tensor], weights: list[Tensor], config: RunConfig) -> list[Tensor]:
    if not config.weight_decay:
        return list(gradients)
    return list(torch._foreach_add(list(gradients), weights, alpha=config.weight_decay))


OPTIMIZERS: dict[str, type[SGD | SGLD | Adam]] = {"sgd": SGD, "sgld": SGLD, "adam": Adam, "adamw": Adam}
