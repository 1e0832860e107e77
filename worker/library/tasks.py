"""The caller's data and loss as examples, once the model has been seen to fit them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from gensweep.errors import InputError
from gensweep.progress import progress_bar
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.reading import read_tensors
from gensweep.worker.inputs import copy_of, outputs_of
from gensweep.worker.library.model import RefusingWeightsOf, device_of, float_type_of
from gensweep.worker.networks.user_network import is_refusal
from gensweep.worker.seeds import derived_seed, seeded
from gensweep.worker.task import LOSSES, Loss, Task, are_labels
from gensweep.worker.task_checks import check_task, refuse_examples_without_targets
from gensweep.worker.tracebacks import describe_error

TRIED = 3  # examples


def named_loss(loss: Any) -> Loss:
    if callable(loss):
        return loss
    if not isinstance(loss, str) or loss not in LOSSES:
        raise InputError(f'There is no loss {loss!r}; give "cross_entropy", "mse", or a function (outputs, targets).')
    return LOSSES[loss]


def read_splits(
    network: nn.Module, data: Mapping[str, Any], loss: Loss, seed: int, guard: RefusingWeightsOf
) -> dict[str, Examples]:
    """`data` holds "train", and perhaps "test", in any form that `read_tensors` takes."""
    splits, kinds = {}, {}
    for split, given in data.items():
        name = f"`{split}`"
        with seeded(derived_seed(seed, "read", split), device_of(network)):
            inputs, targets = read_tensors(given, name, partial(progress_bar, desc=f"Reading {split}", unit="batch"))
        if loss in LOSSES.values() and not targets.is_floating_point() and targets.shape[1:] == (1,):
            targets = targets[:, 0]  # a column of classes
        refuse_examples_without_targets(targets, name)
        splits[split] = Examples(inputs, targets, float_type=float_type_of(network)).placed_on(device_of(network))
        with guard:
            kinds[split] = _task(network, splits[split], loss, name)
    task = Task(loss, has_classes=all(kind.has_classes for kind in kinds.values()))
    return {split: replace(examples, task=task) for split, examples in splits.items()}


@torch.no_grad()
def _task(network: nn.Module, examples: Examples, loss: Loss, name: str) -> Task:
    inputs, targets = examples.plain_batch(torch.arange(TRIED, device=examples.device) % len(examples))
    culprit = "model"
    try:
        outputs = outputs_of(network, copy_of(inputs))
        if outputs.shape[:1] != (TRIED,):
            raise InputError(
                f"The model gives outputs of shape {tuple(outputs.shape)} for {TRIED} examples; make it take and give "
                "a row an example, as with batch_first=True."
            )
        culprit, task = "loss", Task(loss, _has_classes(outputs, examples.targets, loss, name))
        check_task(task, inputs, outputs, targets)
    except Exception as error:
        if isinstance(error, InputError) or not is_refusal(error):
            raise
        raise InputError(
            f"The {culprit} fails on the first examples of {name} ({describe_error(error)}); "
            "give the examples as the model takes them, since nothing is rescaled or reshaped."
        ) from error
    if loss is LOSSES["cross_entropy"] and (outputs >= 0).all() and ((outputs.sum(-1) - 1).abs() < 1e-4).all():
        raise InputError(
            "The model gives probabilities, and cross_entropy takes logits; take off its last softmax, or give your "
            "own loss."
        )
    return task


def _has_classes(outputs: Tensor, targets: Tensor, loss: Loss, name: str) -> bool:
    if not are_labels(targets):
        return False
    width, least, most = outputs[0].numel(), int(targets.min()), int(targets.max())
    if outputs.ndim == 2 and width > 1 and least >= 0 and most < width:
        return True
    if loss is LOSSES["cross_entropy"] or (loss is LOSSES["mse"] and width > 1):
        raise InputError(
            f"{name} has classes from {least} to {most}, and the model gives outputs of shape "
            f"{tuple(outputs.shape[1:])} for an example; number the classes from 0, with an output for each, or give "
            "a loss of your own."
        )
    return False
