"""A network's outputs, losses and errors on a set of examples."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from gensweep.worker.data.examples import Examples
from gensweep.worker.inputs import Inputs, Network, averaged_outputs
from gensweep.worker.memory import fitting_batch, halving_batches
from gensweep.worker.task import Scores


def evaluation_batch(device: torch.device) -> int:
    """The most examples at a time: enough to fill a GPU, or few enough to stay in a CPU's cache."""
    return 2048 if device.type == "cuda" else 128


@halving_batches
@torch.no_grad()
def for_each_example(
    function: Callable[[Tensor, Tensor], Sequence[Tensor]],
    network: Network,
    examples: Examples,
    index: Tensor | None = None,
    join_last: bool = False,
) -> list[Tensor]:
    """What `function` makes of each batch's outputs and targets, joined. The outputs themselves are not kept.

    With `join_last`, a last example that would be alone joins the batch before it.
    """
    batches = _batches(network, examples, index, join_last)
    results = [function(averaged_outputs(network, inputs), targets) for inputs, targets in batches]
    return [torch.cat(column) for column in zip(*results, strict=True)]


def score(network: Network, examples: Examples, index: Tensor | None = None) -> Scores:
    return Scores(*for_each_example(examples.task.loss_and_error, network, examples, index))


def predict(network: Network, examples: Examples, index: Tensor | None = None, join_last: bool = False) -> Tensor:
    return for_each_example(lambda outputs, _: [outputs], network, examples, index, join_last)[0]


@halving_batches
@torch.no_grad()
def loss_up_to(limit: float, network: Network, examples: Examples, zero_one: bool = False) -> float:
    """The mean loss, or error, if it is at most `limit`; else some value past it, or not finite, found early.

    Unless a loss can be negative, a running sum that has passed limit × examples decides it exactly.
    """
    total, can_stop_early = 0.0, zero_one or examples.task.has_built_in_loss
    for inputs, targets in _batches(network, examples, None, join_last=True):
        losses, errors = examples.task.loss_and_error(averaged_outputs(network, inputs), targets)
        total += (errors.where(losses.isfinite(), losses) if zero_one else losses).sum().item()
        if can_stop_early and not total / len(examples) <= limit:
            break
    return total / len(examples)


def _batches(
    network: Network, examples: Examples, index: Tensor | None, join_last: bool
) -> Iterator[tuple[Inputs, Tensor]]:
    size = fitting_batch(network, examples, evaluation_batch(examples.device))
    index = torch.arange(len(examples), device=examples.device) if index is None else index
    parts = list(index.split(max(1, size // examples.view_count)))
    # A user's network may squeeze a batch of one, or take statistics over it.
    if join_last and size > 1 and len(parts[-1]) * examples.view_count == 1:
        parts[-2:] = [torch.cat(parts[-2:])]
    return map(examples.batch, parts)
