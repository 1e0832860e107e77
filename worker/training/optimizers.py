"""Optimisers whose whole state is tensors that exist from the start, so that a step can be captured and undone."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from worker.config import RunConfig


class Optimizer(Protocol):
    state: list[Tensor]
    draws: list[Tensor]  # the last step's random numbers, which the next step does not need

    def step(self, gradients: Sequence[Tensor]) -> None: ...


class SGD:
    """b ← momentum·b + g, θ ← θ − lr·b, as torch.optim.SGD has it."""

    def __init__(self, weights: list[Tensor], config: RunConfig, examples: int) -> None:
        self.weights, self.config = weights, config
        self.state = [torch.zeros_like(weight) for weight in weights] if config.momentum else []
        self.draws: list[Tensor] = []

    def step(self, gradients: Sequence[Tensor]) -> None:
        direction = _decayed(gradients, self.weights, self.config)
        if self.config.momentum:
            torch._foreach_mul_(self.state, self.config.momentum)
            torch._foreach_add_(self.state, direction)
            direction = self.state
        torch._foreach_add_(self.weights, direction, alpha=-self.config.lr)


class SGLD:
    """v ← 0.95v + 0.05g², P = (v + 10⁻⁸)^−½, θ ← θ − (lr/2)·P·g + √(lr·P·T/N)·ξ (Li et al. 2016)."""

    def __init__(self, weights: list[Tensor], config: RunConfig, examples: int) -> None:
        self.weights, self.config = weights, config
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
        torch._foreach_addcdiv_(self.weights, direction, roots, value=-self.config.lr / 2)
        torch.mul(self.draws[0].normal_(), self.steps >= self.config.burn_in_steps, out=self.noise)
        torch._foreach_sqrt_(roots)  # 1/√P
        torch._foreach_addcdiv_(self.weights, self.noises, roots, value=self.noise_scale)
        self.steps += 1


def _decayed(gradients: Sequence[Tensor], weights: list[Tensor], config: RunConfig) -> list[Tensor]:
    if not config.weight_decay:
        return list(gradients)
    return list(torch._foreach_add(list(gradients), weights, alpha=config.weight_decay))


OPTIMIZERS: dict[str, type[SGD | SGLD]] = {"sgd": SGD, "sgld": SGLD}
