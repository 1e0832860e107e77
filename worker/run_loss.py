"""The loss that a run is trained on, stopped on and measured by."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from gensweep.worker import plugins
from gensweep.worker.config import RunConfig
from gensweep.worker.task import LOSSES, Loss


def loss_of(config: RunConfig) -> Loss:
    """A built-in loss, or the user's own with its settings. Configs with the same loss give equal ones."""
    if config.loss in LOSSES:
        return LOSSES[config.loss]
    return UserLoss(config.loss, tuple(config.arguments("loss").items()))


@dataclass(frozen=True)
class UserLoss:
    name: str
    arguments: tuple[tuple[str, Any], ...]

    def __call__(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return plugins.call(dict(self.arguments), outputs, targets)
