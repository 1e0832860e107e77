"""How much the first loss depends on the weights' being there."""

from typing import Annotated

import torch
from torch import Tensor, nn

from gensweep.worker.inputs import averaged_outputs
from gensweep.worker.measures.estimate import Estimate
from gensweep.worker.measures.initialisation.batches import (
    examples_at_a_time,
    mean_over_batches,
    shuffles,
    use_batch_statistics,
)
from gensweep.worker.measures.initialisation.saliency import ABDELFATTAH, saliency
from gensweep.worker.measures.inspection.copies import copy_for_batch_gradients
from gensweep.worker.measures.registry import Setting, measure
from gensweep.worker.measures.trained_run import TrainedRun

Batch = Annotated[int, Setting(64, ge=2, le=4096)]


@measure(
    "initialisation", ABDELFATTAH, 0.2, direction="falls", needs=("labels", "first weights"), survives=("rescaling",)
)
def snip(run: TrainedRun, *, snip_batch: Batch) -> Estimate:
    """Σ |w·∂L/∂w| at the first weights, for the mean loss L of a batch."""
    network, values = copy_for_batch_gradients(run, "initial"), []
    size = examples_at_a_time(run, network, snip_batch, "snip_batch", backward=True)
    use_batch_statistics(network)
    for order in shuffles(run, snip_batch, "snip"):
        _backward(run, network, order[:snip_batch], size)
        values.append(saliency(run, network))
    return mean_over_batches(values)


@torch.enable_grad()
def _backward(run: TrainedRun, network: nn.Module, batch: Tensor, size: int) -> None:
    network.zero_grad()
    for inputs, targets in map(run.train.batch, batch.split(size)):
        (run.loss(averaged_outputs(network, inputs), targets).sum() / len(batch)).backward()
