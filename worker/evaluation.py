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
def means_up_to(limit: float, quantity: str, network: Network, examples: Examples) -> dict[str, float]:
    """The mean "loss" and "error", if `quantity` is at most `limit`. Else it stops early, and gives lower bounds.

    A running sum that has passed limit × examples decides it exactly, unless a loss can be negative. Such a loss is
    given only as `quantity`, and a task without classes has no error. A loss that is not finite spoils both means.
    """
    task, totals = examples.task, {"loss": 0.0, "error": 0.0}
    for inputs, targets in _batches(network, examples, None, join_last=True):
        losses, errors = task.loss_and_error(averaged_outputs(network, inputs), targets)
        loss, error = torch.stack([losses.sum(), errors.where(losses.isfinite(), losses).sum()]).tolist()
        totals = {"loss": totals["loss"] + loss, "error": totals["error"] + error}
        if (quantity == "error" or task.has_built_in_loss) and not totals[quantity] / len(examples) <= limit:
            break
    is_known = {"loss": task.has_built_in_loss, "error": task.has_classes, quantity: True}
    return {name: total / len(examples) for name, total in totals.items() if is_known[name]}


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
