"""θ, and directions from it, as flat vectors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gensweep.worker.measures.trained_run import TrainedRun


def flat(parts: Sequence[Tensor]) -> Tensor:
    return torch.cat([part.detach().flatten() for part in parts])


def shaped_like(weights: Sequence[Tensor], vector: Tensor) -> list[Tensor]:
    """Each part has its weight's type and layout."""
    parts = vector.split([weight.numel() for weight in weights])
    return [torch.empty_like(w).copy_(part.view(w.shape)) for w, part in zip(weights, parts, strict=True)]


def normal(run: TrainedRun, size: int, *labels: object) -> Tensor:
    device = run.train.device
    return torch.randn(size, generator=run.generator(*labels, device=device), device=device)


def signs(run: TrainedRun, size: int, *labels: object) -> Tensor:
    noise = normal(run, size, *labels)
    return torch.ones_like(noise).copysign_(noise)
