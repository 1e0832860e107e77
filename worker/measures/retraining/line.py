"""The training loss on the straight line between two sets of weights."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

from gensweep.worker.evaluation import score
from gensweep.worker.inputs import averaged_outputs
from gensweep.worker.measures.inspection.copies import copy_for_outputs
from gensweep.worker.measures.trained_run import TrainedRun

StateDict = Mapping[str, Any]
SHARES = [step / 10 for step in range(11)]  # of the way from the first to the second
USUAL_BATCH = 128  # for new statistics, where the batch size of training is not known


def losses_on_line(run: TrainedRun, first: StateDict, second: StateDict) -> Tensor:
    """At each of SHARES."""
    network, losses = copy_for_outputs(run), []
    layers = _layers_with_statistics(network, first, second)
    for share in SHARES:
        network.load_state_dict({name: _between(first[name], second[name], share) for name in first})
        if layers:
            _renew_statistics(run, network, layers)
        losses.append(score(network, run.train).losses.mean().item())
    return torch.tensor(losses, dtype=torch.float64)


def _between(first: Any, second: Any, share: float) -> Any:
    """A count or a flag is that of the nearer end. What the ends agree on stays as it is, even an infinity."""
    if not (isinstance(first, Tensor) and first.is_floating_point()):
        return first if share <= 0.5 else second
    return first.where(first == second, first.lerp(second, share))


def _layers_with_statistics(network: nn.Module, first: StateDict, second: StateDict) -> list[_NormBase]:
    """Batch and instance norms, except those that training keeps frozen."""
    return [
        layer
        for name, layer in network.named_modules()
        if isinstance(layer, _NormBase)
        and (key := f"{name}.running_var") in first
        and not torch.equal(first[key], second[key])
    ]


@torch.no_grad()
def _renew_statistics(run: TrainedRun, network: nn.Module, layers: list[_NormBase]) -> None:
    """The mean over batches of the size that training had room for. Halving them would change the value."""
    order = run.sample(run.train, None, "statistics")
    size = run.settings.get("batch_size") or USUAL_BATCH
    batches = max(1, min(math.ceil(len(order) / size), len(order) // 2))  # a lone example has no variance
    for layer in layers:
        layer.reset_running_stats()
        layer.training = True  # dropout stays off
    for count, index in enumerate(order.tensor_split(batches), start=1):
        for layer in layers:
            layer.momentum = 1 / count
        averaged_outputs(network, run.train.batch(index)[0])
    for layer in layers:
        layer.training = False
