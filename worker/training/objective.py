"""The number that a step minimises: a batch's mean loss, its smoothed loss, or the user's objective."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gensweep.errors import InputError
from gensweep.worker import plugins
from gensweep.worker.config import RunConfig
from gensweep.worker.inputs import Inputs, Network, as_outputs, averaged_outputs, map_inputs, tensors_of
from gensweep.worker.precision import autocast
from gensweep.worker.task import Task, are_labels, cross_entropy
from gensweep.worker.training.blame import blaming

Objective = Callable[[Inputs, Tensor], Tensor]  # of a batch, as `Examples.batch` gives it


def batch_loss(config: RunConfig, network: Network, inputs: Inputs, targets: Tensor, task: Task) -> Tensor:
    """The mean loss, with the run's label smoothing."""
    dtype = _loss_dtype(config, inputs)

    def forward(*arguments: Tensor, **named: Tensor) -> Tensor:
        with autocast(config.precision, targets.device):
            return _cast(as_outputs(network(*arguments, **named)), dtype)  # before the views are averaged

    outputs = averaged_outputs(forward, inputs)
    if task.loss is not cross_entropy:
        losses = _losses(config, task, outputs, targets)
        if outputs.requires_grad:  # or else it is the network's fault
            _check_gradient("loss", config.loss, losses)
        return losses.mean()
    if are_labels(targets):  # torch's own mean is one operation fewer, and rounds otherwise
        return F.cross_entropy(outputs, targets, label_smoothing=config.label_smoothing)
    return cross_entropy(outputs, targets, config.label_smoothing).mean()


def user_objective(config: RunConfig, network: nn.Module, inputs: Inputs, targets: Tensor, task: Task) -> Tensor:
    """It gets the module itself, whose weights it may penalise, and inputs as that takes them."""
    inputs = map_inputs(lambda views: views.squeeze(1).clone(memory_format=torch.contiguous_format), inputs)
    loss = partial(_plain_losses, config, task, _loss_dtype(config, inputs))
    with autocast(config.precision, targets.device), blaming("objective", config.objective):
        # Copies, since an optimiser may evaluate the batch again.
        value = plugins.call(config.arguments("objective"), network, inputs, targets.clone(), loss=loss)
    if not isinstance(value, Tensor) or value.shape not in ((), (1,), (len(targets),)):
        found = f"a tensor of shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise InputError(
            f"The objective {config.objective} gives {found} for a batch of {len(targets)}; make it return a tensor "
            "of one number, or of one number an example."
        )
    _check_gradient("objective", config.objective, value)
    network.zero_grad()  # it may have called `backward` for a purpose of its own, such as finding adversarial inputs
    return _cast(value, _loss_dtype(config, inputs)).mean()


def _plain_losses(config: RunConfig, task: Task, dtype: torch.dtype, outputs: Any, targets: Tensor) -> Tensor:
    with torch.autocast(targets.device.type, enabled=False):
        return _losses(config, task, _cast(as_outputs(outputs), dtype), targets)


def _losses(config: RunConfig, task: Task, outputs: Tensor, targets: Tensor) -> Tensor:
    if task.has_built_in_loss:
        return task.losses(outputs, targets)
    with blaming("loss", config.loss):
        return task.losses(outputs, targets.clone())


def _check_gradient(slot: str, name: str | None, value: Tensor) -> None:
    if torch.is_grad_enabled() and not value.requires_grad:
        raise InputError(
            f"The {slot} {name} has no gradient; compute it from the outputs with torch, and with no `detach`, "
            "`argmax` or comparison in between."
        )


def _loss_dtype(config: RunConfig, inputs: Inputs) -> torch.dtype:
    is_double = config.precision != "bf16" and any(tensor.dtype == torch.float64 for tensor in tensors_of(inputs))
    return torch.float64 if is_double else torch.float32


def _cast(values: Tensor, dtype: torch.dtype) -> Tensor:
    return values.to(dtype) if values.is_floating_point() else values
