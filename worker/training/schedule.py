"""The factor on the learning rate: the schedule's for the epoch, times the warm-up's for the step."""

import math
from functools import lru_cache
from numbers import Real
from typing import Any

import torch

from gensweep.errors import InputError
from gensweep.worker import plugins
from gensweep.worker.config import RunConfig
from gensweep.worker.seeds import seeded
from gensweep.worker.training.blame import blaming


def share_of_lr(config: RunConfig, epoch: int) -> float:
    """The schedule, for an epoch from 1."""
    if config.arguments("schedule"):
        return own_schedule(config)[min(epoch, config.max_epochs) - 1]  # a trial may go past a short run's end
    done = (epoch - 1) / config.max_epochs
    if config.schedule == "cosine":
        return (1 + math.cos(math.pi * done)) / 2
    return 0.1 ** ((done >= 0.5) + (done >= 0.75)) if config.schedule == "step" else 1.0


def own_schedule(config: RunConfig) -> tuple[float, ...]:
    """The user's factor for every epoch. All are worked out at once, so that a bad one cannot end a run half way."""
    return _factors(config.schedule, tuple(config.arguments("schedule").items()), config.max_epochs)


@lru_cache(maxsize=64)
def _factors(name: str, arguments: tuple[tuple[str, Any], ...], max_epochs: int) -> tuple[float, ...]:
    settings, factors = dict(arguments), []
    plugins.load(settings["code"])  # an import may draw, and happens only once
    with seeded(0, torch.device("cpu")), blaming("schedule", name):
        for epoch in range(1, max_epochs + 1):
            factor = plugins.call(settings, epoch=epoch, max_epochs=max_epochs)
            if isinstance(factor, torch.Tensor) and factor.numel() == 1:
                factor = factor.item()
            if not (isinstance(factor, Real) and 0 <= float(factor) <= torch.finfo(torch.float32).max):
                raise InputError(
                    f"The schedule {name} gives {factor!r:.60} for epoch {epoch} of {max_epochs}; make it return the "
                    "factor on lr, a finite number that is 0 or more."
                )
            factors.append(float(factor))
    return tuple(factors)
