"""Each example's part in the trace of the Gauss-Newton matrix, for softmax classification.

It is E‖Jᵀu‖², for the logits' Jacobian J and a random u whose covariance is the loss's Hessian in the logits. That is
a gradient's squared norm, so one backward pass gives every example a probe of its own.
"""

from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor, nn

from gensweep.worker.measures.copies import copy_for_example_gradients
from gensweep.worker.measures.curvature.sampling import doubt, uniform
from gensweep.worker.measures.curvature.vectors import signs
from gensweep.worker.measures.gradients import needs_loop
from gensweep.worker.measures.layer_rules import NotLayerwise
from gensweep.worker.measures.layerwise import layerwise_sums, why_not_layerwise
from gensweep.worker.measures.per_example import per_example_sums
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.networks.plain import ACTIVATIONS
from gensweep.worker.task import Task

MOST_PROBES = 1024  # further examples take the same ones again
CURVED = {*ACTIVATIONS, nn.LayerNorm} - {nn.ReLU, nn.ReLU6, nn.LeakyReLU}


class ExampleTraces:
    def __init__(self, run: TrainedRun) -> None:
        self.run, self.network = run, copy_for_example_gradients(run)
        self.is_layerwise = why_not_layerwise(self.network, run.train, run.sample(run.train, None, "traces")) is None

    def draw(self, index: Tensor, *labels: object) -> Tensor:
        """An estimate without bias for each of these examples."""
        train, count = self.run.train, min(len(index), MOST_PROBES)
        probes = signs(self.run, count * self.run.classes, *labels).view(count, -1)

        def projection(logits: Tensor, rows: Tensor) -> Tensor:
            chances = logits.detach().double().softmax(1)
            scaled = chances.sqrt() * probes[rows]
            return (logits * (scaled - chances * scaled.sum(1, keepdim=True)).to(logits.dtype)).sum(1)

        rows = torch.zeros_like(train.targets)  # in place of its label, an example has the row of its probe
        rows[index.to(rows.device)] = torch.arange(len(index), device=rows.device) % count
        examples = replace(train, targets=rows, task=Task(projection, has_classes=False))
        if self.is_layerwise:
            with suppress(NotLayerwise):
                return torch.cat([sums.squares for sums in layerwise_sums(self.network, examples, index)])
            self.is_layerwise = False
        network = copy_for_example_gradients(self.run)  # an earlier pass may have left the other unusable
        chunks = per_example_sums(network, examples, index, needs_loop(self.run, "final"))
        return torch.cat([sums.squares for sums in chunks])


def has_whole_trace(run: TrainedRun) -> bool:
    """Whether the outputs are piecewise linear in each weight. Then H has the Gauss-Newton matrix's diagonal."""
    network = run.working_copy()
    is_tied = len(list(network.named_parameters(remove_duplicate=False))) > len(list(network.parameters()))
    return run.is_plain() and not is_tied and CURVED.isdisjoint(map(type, network.modules()))


@shared
def importance(run: TrainedRun) -> Tensor:
    """Mostly each example's trace, so that no sample misses one that is far more curved than the rest."""
    traces = ExampleTraces(run).draw(torch.arange(len(run.train), device=run.train.device), "importance").cpu()
    by_trace = traces / traces.sum() if 0 < traces.sum() < torch.inf else uniform(run)
    return 0.6 * by_trace + 0.35 * doubt(run) + 0.05 * uniform(run)
