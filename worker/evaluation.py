"""A network's logits, losses and errors on a set of examples."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gensweep.worker.data.examples import Examples
from gensweep.worker.memory import Network, fitting_batch, halving_batches


class Scores(NamedTuple):
    """One float64 value an example."""

    losses: Tensor
    errors: Tensor


def averaged_outputs(network: Network, inputs: Tensor) -> Tensor:
    """The mean of the logits over each example's views."""
    logits = network(inputs.flatten(0, 1))
    return logits if inputs.shape[1] == 1 else logits.unflatten(0, inputs.shape[:2]).mean(1)


def evaluation_batch(device: torch.device) -> int:
    """The most images at a time: enough to fill a GPU, or few enough to stay in a CPU's cache."""
    return 2048 if device.type == "cuda" else 128


def score(network: Network, examples: Examples, index: Tensor | None = None) -> Scores:
    return loss_and_error(
        predict(network, examples, index), examples.labels if index is None else examples.labels[index]
    )


@halving_batches
@torch.no_grad()
def predict(network: Network, examples: Examples, index: Tensor | None = None, join_last: bool = False) -> Tensor:
    """With `join_last`, a last image that would be alone joins the batch before it."""
    return torch.cat([averaged_outputs(network, inputs) for inputs, _ in _batches(network, examples, index, join_last)])


def loss_and_error(logits: Tensor, labels: Tensor) -> Scores:
    wrong = (logits.argmax(1) != labels) | ~logits.isfinite().all(1)
    return Scores(F.cross_entropy(logits, labels, reduction="none").double(), wrong.double())


@halving_batches
@torch.no_grad()
def loss_up_to(limit: float, network: Network, examples: Examples, zero_one: bool = False) -> float:
    """The mean loss, or error, if it is at most `limit`; else some value past it, or not finite, found early.

    No loss is negative, so a running sum that has passed limit × examples decides it exactly.
    """
    total = 0.0
    for inputs, labels in _batches(network, examples, None, join_last=True):
        losses, errors = loss_and_error(averaged_outputs(network, inputs), labels)
        total += (errors.where(losses.isfinite(), losses) if zero_one else losses).sum().item()
        if not total / len(examples) <= limit:
            break
    return total / len(examples)


def _batches(
    network: Network, examples: Examples, index: Tensor | None, join_last: bool
) -> Iterator[tuple[Tensor, Tensor]]:
    size = fitting_batch(network, examples, evaluation_batch(examples.device))
    index = torch.arange(len(examples), device=examples.device) if index is None else index
    parts = list(index.split(max(1, size // examples.view_count)))
    # A user's network may squeeze a batch of one, or take statistics over it.
    if join_last and size > 1 and len(parts[-1]) * examples.view_count == 1:
        parts[-2:] = [torch.cat(parts[-2:])]
    return map(examples.batch, parts)
