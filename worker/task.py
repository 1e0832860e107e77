"""A task: the loss by which outputs are judged against targets, and whether an output can be right or wrong."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gensweep.errors import InputError

Loss = Callable[[Tensor, Tensor], Tensor]  # of a batch's outputs and targets: one loss an example
IGNORED = -100  # the target of a position that does not count, as in torch


class Scores(NamedTuple):
    """One float64 value an example."""

    losses: Tensor
    errors: Tensor  # 1 or 0; NaN where the task has no classes


def cross_entropy(outputs: Tensor, targets: Tensor, label_smoothing: float = 0.0) -> Tensor:
    """Against a class, or the classes' probabilities. With a class at each token or pixel, the mean over those."""
    if targets.is_floating_point():
        if targets.shape != outputs.shape or targets.ndim != 2:
            raise _misfit("cross_entropy", outputs, targets, 'give whole numbers for classes, or choose the loss "mse"')
        targets = targets.to(outputs.dtype)
    elif targets.ndim > 1:
        if targets.shape == outputs.shape:
            raise _misfit("cross_entropy", outputs, targets, "for one-hot targets, give their `argmax(-1)`")
        classes_second = outputs.movedim(class_dimension(outputs, targets), 1)
        losses = F.cross_entropy(classes_second, targets, reduction="none", label_smoothing=label_smoothing)
        return losses.flatten(1).sum(1) / (targets != IGNORED).flatten(1).sum(1)
    return F.cross_entropy(outputs, targets, reduction="none", label_smoothing=label_smoothing)


def mse(outputs: Tensor, targets: Tensor) -> Tensor:
    """The mean of an example's squared errors. A class stands for its one-hot vector."""
    if are_labels(targets) and outputs.ndim == 2 and outputs.shape[1] > 1:
        targets = targets[:, None] == torch.arange(outputs.shape[1], device=targets.device)
    if _without_ones(outputs.shape[1:]) != _without_ones(targets.shape[1:]):  # which torch would broadcast
        raise _misfit("mse", outputs, targets, "give each example as many targets as outputs")
    errors = outputs - targets.to(outputs.dtype).reshape(outputs.shape)
    return errors.square().reshape(len(outputs), -1).mean(1)


LOSSES: dict[str, Loss] = {"cross_entropy": cross_entropy, "mse": mse}


@dataclass(frozen=True)
class Task:
    loss: Loss = cross_entropy
    has_classes: bool = True  # each target is a class, and the largest output is the answer

    @property
    def has_built_in_loss(self) -> bool:
        """Those are never negative, and compute in any precision."""
        return self.loss in LOSSES.values()

    @property
    def is_softmax_classification(self) -> bool:
        return self.has_classes and self.loss is cross_entropy

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """One loss an example."""
        losses = self.loss(outputs, targets)
        if not isinstance(losses, Tensor) or losses.shape not in ((len(targets),), (len(targets), 1)):
            found = f"a tensor of shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else type(losses).__name__
            raise InputError(
                f"The loss gives {found} for a batch of {len(targets)}; make it give one loss an example, as "
                'reduction="none" does, with the mean taken over any further dimensions.'
            )
        return losses.flatten()

    def loss_and_error(self, outputs: Tensor, targets: Tensor) -> Scores:
        losses = self.losses(outputs, targets).double()
        if not self.has_classes:
            return Scores(losses, torch.full_like(losses, math.nan))
        wrong = (outputs.argmax(1) != targets) | ~outputs.isfinite().all(1)
        return Scores(losses, wrong.double())


def are_labels(targets: Tensor) -> bool:
    """Whether there is one whole number an example."""
    return targets.ndim == 1 and targets.dtype == torch.int64


def class_dimension(outputs: Tensor, targets: Tensor) -> int:
    """torch has the classes second, and a language model has them last."""
    is_last = outputs.shape[:-1] == targets.shape
    is_second = outputs.shape[:1] + outputs.shape[2:] == targets.shape
    if is_last and is_second:
        raise _misfit("cross_entropy", outputs, targets, "two dimensions could be the classes, so give your own loss")
    if not (is_last or is_second):
        raise _misfit("cross_entropy", outputs, targets, "give a logit for each target and class")
    return -1 if is_last else 1


def _without_ones(shape: torch.Size) -> list[int]:
    return [size for size in shape if size != 1]


def _misfit(loss: str, outputs: Tensor, targets: Tensor, remedy: str) -> InputError:
    kind = str(targets.dtype).removeprefix("torch.")
    return InputError(
        f"The loss {loss} cannot compare outputs of shape {tuple(outputs.shape)} with {kind} targets of shape "
        f"{tuple(targets.shape)}; {remedy}."
    )
