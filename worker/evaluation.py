"""A network's logits, losses and errors on a set of examples."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from worker.data.examples import Examples
from worker.memory import Network, batch_images, halving_batches


class Scores(NamedTuple):
    """One float64 value an example."""

    losses: Tensor
    errors: Tensor


def averaged_logits(network: Network, inputs: Tensor) -> Tensor:
    """The mean of the logits over each example's views."""
    logits = network(inputs.flatten(0, 1))
    return logits if inputs.shape[1] == 1 else logits.unflatten(0, inputs.shape[:2]).mean(1)


def evaluation_batch(device: torch.device) -> int:
    """The most images at a time: enough to fill a GPU, or few enough to stay in a CPU's cache."""
    return 2048 if device.type == "cuda" else 128


def score(network: Network, examples: Examples, index: Tensor | None = None) -> Scores:
    return judge(predict(network, examples, index), examples.labels if index is None else examples.labels[index])


@halving_batches
@torch.no_grad()
def predict(network: Network, examples: Examples, index: Tensor | None = None) -> Tensor:
    batches = examples.batches(batch_images(network, examples, evaluation_batch(examples.device)), index)
    return torch.cat([averaged_logits(network, inputs) for inputs, _ in batches])


def judge(logits: Tensor, labels: Tensor) -> Scores:
    wrong = (logits.argmax(1) != labels) | ~logits.isfinite().all(1)
    return Scores(F.cross_entropy(logits, labels, reduction="none").double(), wrong.double())


@halving_batches
@torch.no_grad()
def loss_up_to(limit: float, network: Network, examples: Examples, zero_one: bool = False) -> float:
    """The mean loss, or error, if it is at most `limit`; else some value past it, or not finite, found early.

    No loss is negative, so a running sum that has passed limit × examples decides it exactly.
    """
    total = 0.0
    for inputs, labels in examples.batches(batch_images(network, examples, evaluation_batch(examples.device))):
        losses, errors = judge(averaged_logits(network, inputs), labels)
        total += (errors.where(losses.isfinite(), losses) if zero_one else losses).sum().item()
        if not total / len(examples) <= limit:
            break
    return total / len(examples)
