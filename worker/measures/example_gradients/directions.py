"""An example's gradient as a scale times a vector that float32 can hold, however well the example is fitted."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gensweep.worker.networks.user_network import is_refusal
from gensweep.worker.task import Loss, Task

ROUNDING = 1000  # a loss under this many of its type's ε has lost the digits that give its gradient a direction


class Factors(NamedTuple):
    """gᵢ = scaleᵢ · ∇surrogateᵢ. Both are functions of outputs and targets."""

    surrogate: Loss
    scales: Callable[[Tensor, Tensor], list[Tensor]]  # in float64; and whether each direction is lost in rounding


def factors_of(task: Task, outputs: Tensor, targets: Tensor) -> Factors:
    """The outputs and targets of a few examples show whether the loss can be computed in float64."""
    if task.is_softmax_classification:
        return Factors(_log_odds, _chance_of_mistake)
    dtype = torch.float64
    try:
        _slopes(task, dtype, outputs, targets)
    except Exception as error:  # it has constants of its own in float32, such as class weights
        if not is_refusal(error):
            raise
        dtype = outputs.dtype

    def surrogate(outputs: Tensor, targets: Tensor) -> Tensor:
        return _losses(task, _UnitGradient.apply(outputs.to(dtype)), targets)

    return Factors(surrogate, partial(_slopes, task, dtype))


def _log_odds(logits: Tensor, labels: Tensor) -> Tensor:
    """u, the log odds of a mistake. The loss is softplus(u), so g = sigmoid(u)·∇u.

    In float32 the loss's own gradient loses its direction on an example that is fitted well. ∇u does not.
    """
    is_true = torch.arange(logits.shape[1], device=logits.device) == labels[:, None]
    return logits.masked_fill(is_true, -math.inf).logsumexp(1) - logits.where(is_true, 0).sum(1)


def _chance_of_mistake(logits: Tensor, labels: Tensor) -> list[Tensor]:
    return [_log_odds(logits.double(), labels).sigmoid(), torch.zeros_like(labels, dtype=torch.bool)]


@torch.enable_grad()
def _slopes(task: Task, dtype: torch.dtype, outputs: Tensor, targets: Tensor) -> list[Tensor]:
    """The largest slope of each example's loss in its outputs. A loss and slope of zero, as a hinge's, are exact."""
    outputs = outputs.detach().to(dtype).requires_grad_()
    losses = _losses(task, outputs.clone(), targets)
    slopes = _largest(torch.autograd.grad(losses.sum(), outputs)[0]).flatten()
    is_lost = (losses.abs() < ROUNDING * torch.finfo(dtype).eps) & ((losses != 0) | (slopes != 0))
    return [slopes.double(), is_lost]


def _losses(task: Task, outputs: Tensor, targets: Tensor) -> Tensor:
    return task.losses(outputs, targets.to(outputs.dtype) if targets.is_floating_point() else targets)


def _largest(rows: Tensor) -> Tensor:
    return rows.abs().reshape(len(rows), -1).amax(1).reshape(-1, *[1] * (rows.ndim - 1))


class _UnitGradient(torch.autograd.Function):
    """Passes outputs on, and divides each example's gradient by its largest slope on the way back."""

    generate_vmap_rule = True

    @staticmethod
    def forward(outputs: Tensor) -> Tensor:
        return outputs.clone()

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> Tensor:
        return slopes / _largest(slopes).clamp_min(torch.finfo(slopes.dtype).tiny)
