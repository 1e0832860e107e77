"""The sum that `snip` and `synflow` take, each of its own gradient."""

import torch
from torch import nn

from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.pruning import prunable

ABDELFATTAH = "Abdelfattah et al. 2021"


@torch.no_grad()
def saliency(run: TrainedRun, network: nn.Module) -> float:
    """Σ |w·gradient| over the matrices and kernels, after a backward pass."""
    layers = [
        0.0 if weight.grad is None else (weight * weight.grad.to_dense()).abs().sum(dtype=torch.float64).item()
        for weight in prunable(network)
    ]
    if 0 in layers and sum(layers) > 0:
        run.notes.add(
            "some layers add nothing to snip or synflow, as they or their gradients start at zero, like those behind "
            "SkipInit's α"
        )
    return sum(layers)
