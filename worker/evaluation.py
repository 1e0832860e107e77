"""A network's logits, losses and errors on a set of examples."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from worker.data.examples import Examples

Network = Callable[[Tensor], Tensor]


class Scores(NamedTuple):
    """One float64 value an example."""

    losses: Tensor
    errors: Tensor


def averaged_logits(network: Network, inputs: Tensor) -> Tensor:
    """The mean of the logits over each example's views."""
    logits = network(inputs.flatten(0, 1))
    return logits if inputs.shape[1] == 1 else logits.unflatten(0, inputs.shape[:2]).mean(1)


def evaluation_batch(device: torch.device) -> int:
    """Images at a time: enough to fill a GPU, or few enough to stay in a CPU's cache."""
    return 2048 if device.type == "cuda" else 128


def score(network: Network, examples: Examples, index: Tensor | None = None) -> Scores:
    return Scores(*(torch.cat(parts) for parts in zip(*_score_batches(network, examples, index), strict=True)))


def loss_up_to(limit: float, network: Network, examples: Examples) -> float:
    """The mean loss if it is at most `limit`; else some value past it, or not finite, found as early as can be.

    No loss is negative, so a running sum that has passed limit × examples decides it exactly.
    """
    total = 0.0
    for scores in _score_batches(network, examples, None):
        total += scores.losses.sum().item()
        if not total / len(examples) <= limit:
            break
    return total / len(examples)


@torch.no_grad()
def _score_batches(network: Network, examples: Examples, index: Tensor | None) -> Iterator[Scores]:
    for inputs, labels in examples.batches(evaluation_batch(examples.device), index):
        logits = averaged_logits(network, inputs)
        wrong = (logits.argmax(1) != labels) | ~logits.isfinite().all(1)
        yield Scores(F.cross_entropy(logits, labels, reduction="none").double(), wrong.double())
