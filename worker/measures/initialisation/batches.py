"""Batches for a network at its first weights, where batch norm has no statistics yet but those of the batch."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from gensweep.errors import Undefined
from gensweep.worker.inputs import tensors_of
from gensweep.worker.measures.estimate import Estimate, mean_of
from gensweep.worker.measures.inspection.watching import require_unscripted
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.memory import fitting_batch
from gensweep.worker.task import IGNORED

BATCHES = 16
MOST_BUDGETS = 8  # of a batch's memory, for one that cannot be split


def batch_norms(network: nn.Module) -> list[nn.Module]:
    require_unscripted(network)
    return [layer for layer in network.modules() if isinstance(layer, _BatchNorm)]


def use_batch_statistics(network: nn.Module) -> None:
    """As in the first step of training. Dropout stays off."""
    for layer in batch_norms(network):
        layer.training = True


def note_padding(run: TrainedRun) -> None:
    """Nothing tells which hidden units belong to an ignored position."""
    if not run.train.targets.is_floating_point() and (run.train.targets == IGNORED).any():
        run.notes.add("nwot and synflow also count padded positions, so compare runs whose inputs have one length")


def shuffles(run: TrainedRun, size: int, label: str) -> Iterator[Tensor]:
    """For each batch, the training examples in a new order. Only one, if a batch holds them all."""
    if len(run.train) < 2:
        raise Undefined("it needs two training examples")
    return (run.sample(run.train, None, f"{label} {at}") for at in range(BATCHES if size < len(run.train) else 1))


def mean_over_batches(values: list[float]) -> Estimate:
    return mean_of(torch.tensor(values, dtype=torch.float64)) if len(values) > 1 else Estimate(values[0])


def examples_at_a_time(run: TrainedRun, network: nn.Module, batch: int, setting: str, backward: bool = False) -> int:
    """The whole batch if its examples affect each other, as splitting it would change the value. In evaluation mode."""
    batch, views = min(batch, len(run.train)), run.train.view_count
    fitting = max(1, fitting_batch(network, run.train, batch * views, backward) // views)
    if not (batch_norms(network) or run.behaviour("initial").depends_on_batch):
        return fitting
    if MOST_BUDGETS * fitting < batch:
        raise Undefined(f"a batch of {batch} does not fit in memory, and cannot be split; lower {setting}")
    return batch


def first_distinct(run: TrainedRun, order: Tensor, count: int) -> Tensor:
    """The first `count` examples of `order` whose inputs differ, or as many as there are."""
    places: dict[int, int] = {}
    for index in order.split(count):
        parts = [part.reshape(len(index), -1).cpu() for part in tensors_of(run.train.plain_batch(index)[0])]
        rows = torch.cat([part.contiguous().view(torch.uint8) for part in parts], dim=1).numpy()
        for place, row in zip(index.tolist(), rows, strict=True):
            places.setdefault(hash(row.tobytes()), place)
        if len(places) >= count:
            break
    return order.new_tensor(list(places.values())[:count])
