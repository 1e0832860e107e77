"""The training loss at weights near the final ones."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from gensweep.errors import Undefined
from gensweep.worker.evaluation import evaluation_batch
from gensweep.worker.inputs import averaged_outputs
from gensweep.worker.measures.curvature.losses import precise_losses
from gensweep.worker.measures.curvature.sampling import Sample
from gensweep.worker.measures.curvature.vectors import flat
from gensweep.worker.measures.inspection.usage import gradients_of
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.memory import fitting_batch
from gensweep.worker.networks import trainable

LEAST_NORM = 1e-10  # of the logits; equal ones stay equal


class NearbyLoss:
    """L(θ + ν) on a sample. It changes the network's weights."""

    def __init__(self, run: TrainedRun, network: nn.Module, normalise_logits: bool = False) -> None:
        if normalise_logits and not run.train.task.has_classes:
            raise Undefined("normalise_logits needs classes: one whole number as each example's target")
        self.examples, self.network, self.normalise_logits = run.train, network, normalise_logits
        self.weights = trainable(network)
        self.centre = flat(self.weights)

    @torch.no_grad()
    def at(self, offset: Tensor | float, sample: Sample) -> float:
        return torch.stack(list(self._parts(offset, sample))).sum().item()

    @torch.enable_grad()
    def with_gradient(self, offset: Tensor, sample: Sample) -> tuple[float, Tensor]:
        parts, gradient = [], torch.zeros_like(self.centre)
        for loss in self._parts(offset, sample):
            gradient += flat(gradients_of(loss, self.weights))
            parts.append(loss.detach())
        return torch.stack(parts).sum().item(), gradient

    def _parts(self, offset: Tensor | float, sample: Sample) -> Iterator[Tensor]:
        moved = (self.centre + offset).split([weight.numel() for weight in self.weights])
        for weight, values in zip(self.weights, moved, strict=True):
            weight.detach().copy_(values.view(weight.shape))
        most = evaluation_batch(self.examples.device)
        size = fitting_batch(self.network, self.examples, most, backward=torch.is_grad_enabled())
        for index, shares in sample.parts(max(1, size // self.examples.view_count)):
            inputs, targets = self.examples.batch(index)
            outputs = averaged_outputs(self.network, inputs)
            if self.normalise_logits:
                outputs = nn.functional.normalize(outputs - outputs.mean(1, keepdim=True), dim=1, eps=LEAST_NORM)
            yield precise_losses(self.examples.task, outputs, targets) @ shares
