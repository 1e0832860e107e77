"""Sharpness-aware minimisation (Foret et al. 2021): the gradient at θ + ρ·g/‖g‖, for SGD to step from θ with."""

import random
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from gensweep.worker.networks.unsaved import is_writable
from gensweep.worker.training.optimizers import Gradients, present, reached

Evaluate = Callable[[], tuple[Tensor, Gradients]]  # a batch's loss, and its gradients


class SharpnessAware:
    """Both passes draw the same random numbers, so that they see one function: one dropout mask, one mixup."""

    def __init__(self, network: nn.Module, weights: list[Tensor], rho: float) -> None:
        self.network, self.weights, self.rho = network, weights, rho
        self.device = weights[0].device

    def __call__(self, evaluate: Evaluate) -> tuple[Tensor, Gradients]:
        """The loss at θ, and the gradients uphill of it. Only the first pass leaves a trace in the buffers."""
        on_host = random.getstate(), np.random.get_state(), torch.get_rng_state()
        on_gpu = self._gpu_generator()
        loss, gradients = evaluate()
        if not (weights := reached(self.weights, gradients)):
            return loss, gradients
        random.setstate(on_host[0])
        np.random.set_state(on_host[1])
        torch.set_rng_state(on_host[2])
        if on_gpu is not None:
            torch.cuda.set_rng_state(on_gpu, self.device)

        places = [(layer, *named) for layer in self.network.modules() for named in layer.named_buffers(recurse=False)]
        kept = [*weights, *(buffer for _, _, buffer in places)]
        copies = [tensor.clone() for tensor in kept]  # θ + ε − ε would round
        self._climb(weights, present(gradients))
        gradients = evaluate()[1]
        with torch.no_grad():
            for tensor, copy in zip(kept, copies, strict=True):
                if is_writable(tensor):
                    tensor.copy_(copy)
        for layer, name, buffer in places:
            setattr(layer, name, buffer)  # the layer may have put another tensor in its place
        return loss, gradients

    def _climb(self, weights: list[Tensor], gradients: list[Tensor]) -> None:
        dense = [gradient.to_dense() if gradient.is_sparse else gradient for gradient in gradients]
        norm = torch.stack(torch._foreach_norm(dense)).norm()
        torch._foreach_add_(weights, torch._foreach_mul(dense, self.rho / (norm + 1e-12)))

    def _gpu_generator(self) -> Tensor | None:
        """A graph cannot be relied on to rewind it, so a step that draws from it is never captured."""
        if self.device.type != "cuda" or torch.cuda.is_current_stream_capturing():
            return None
        return torch.cuda.get_rng_state(self.device)
