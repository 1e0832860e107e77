"""Slips in a loss or its targets that raise no error, and would give wrong numbers."""

import torch
from torch import Tensor

from gensweep.errors import InputError
from gensweep.worker.inputs import Inputs, tensors_of
from gensweep.worker.task import IGNORED, Task, cross_entropy


def check_task(task: Task, inputs: Inputs, outputs: Tensor, targets: Tensor) -> None:
    """On one batch."""
    if task.loss is cross_entropy:
        _refuse_other_floats(targets)
        _refuse_unshifted_tokens(inputs, targets)
    losses = task.losses(outputs.clone(), targets.clone())
    if not task.has_built_in_loss:
        _refuse_mixing(task, outputs, targets, losses)


def refuse_examples_without_targets(targets: Tensor, name: str) -> None:
    """Such an example has no mean loss, and counting it as 0 would dilute its set's."""
    if targets.ndim > 1 and not targets.is_floating_point():
        rows = (targets.cpu() == IGNORED).flatten(1).all(1).nonzero()
        if len(rows):
            raise InputError(
                f"{name} has examples whose targets are all {IGNORED} ({len(rows):,}, first in row {int(rows[0])}), "
                "which so have no loss; drop them."
            )


def _refuse_other_floats(targets: Tensor) -> None:
    if not targets.is_floating_point() or targets.ndim != 2:
        return
    if targets.shape[1] == 1 or (targets < 0).any() or ((targets.sum(1) - 1).abs() > 0.01).any():
        raise InputError(
            "The loss cross_entropy needs classes or their probabilities, and the targets are other floats; give "
            'whole numbers for classes, the loss "mse" for regression, or a loss of your own, as for binary targets.'
        )


def _refuse_unshifted_tokens(inputs: Inputs, targets: Tensor) -> None:
    """Hugging Face's language models take the tokens as their labels, and shift them in their own loss."""
    counted = targets != IGNORED
    if targets.ndim != 2 or targets.is_floating_point() or len(targets[counted].cpu().unique()) < 2:
        return
    tokens = (each for each in tensors_of(inputs) if not each.is_floating_point() and each.numel() == targets.numel())
    if any((each.reshape(targets.shape) == targets)[counted].all() for each in tokens):
        raise InputError(
            "Each position's target is its own input token, and nothing is shifted for you; to predict the next token, "
            "give tokens[:, :-1] as the inputs and tokens[:, 1:] as the targets, or else give a loss of your own."
        )


def _refuse_mixing(task: Task, outputs: Tensor, targets: Tensor, together: Tensor) -> None:
    """A loss mixes a batch's examples if it broadcasts (n, 1) outputs against (n,) targets, for one."""
    pairs = ([place, place] for place in range(len(targets)))  # and not single ones, which a loss may squeeze
    apart = torch.stack([task.losses(outputs[pair], targets[pair])[0] for pair in pairs])
    if not torch.allclose(together, apart, rtol=1e-3, atol=1e-6, equal_nan=True):
        raise InputError(
            "An example's loss depends on the others in its batch, or on chance; check that it does not broadcast "
            f"outputs of shape {tuple(outputs.shape)} against targets of shape {tuple(targets.shape)}."
        )
