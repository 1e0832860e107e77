"""The marginal likelihood of a Gaussian process, at its best scale and noise."""

import math

import torch
from torch import Tensor

# Of the noise's variance to the kernel's mean diagonal. Below the least, float32's rounding of the kernel would count.
LEAST_NOISE, MOST_NOISE = 1e-4, 1e6
GRID, ZOOMS = 101, 3


def best_log_likelihood(kernel: Tensor, labels: Tensor, outputs: int) -> float:
    """The greatest ln p(Y) over s and r, if Y's `outputs` columns are each N(0, s(K + rI)). `labels` is YYᵀ."""
    eigenvalues, vectors = torch.linalg.eigh(kernel / kernel.diagonal().mean())
    energies, count = ((labels @ vectors) * vectors).sum(0).clamp_min(0), len(kernel) * outputs
    low, high = math.log(LEAST_NOISE), math.log(MOST_NOISE)
    for _ in range(ZOOMS):  # a grid, since there may be several maxima
        log_noises = torch.linspace(low, high, GRID, dtype=torch.float64)
        variances = eigenvalues.clamp_min(0) + log_noises.exp()[:, None]
        scales = (energies / variances).sum(1) / count  # the best s for each r
        values = -(count * (2 * math.pi * math.e * scales).log() + outputs * variances.log().sum(1)) / 2
        best = int(values.argmax())
        low, high = log_noises[max(best - 1, 0)].item(), log_noises[min(best + 1, GRID - 1)].item()
    return values[best].item()
