"""The marginal likelihood of a Gaussian process, at its best scale and noise."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from gensweep.worker.measures.evidence.labels import Block

# Of the noise's variance to the kernel's mean diagonal. Below the least, float32's rounding of the kernel would count.
LEAST_NOISE, MOST_NOISE = 1e-4, 1e6
GRID, ZOOMS = 101, 3


def best_log_likelihood(kernel: Tensor, blocks: Iterable[Block], outputs: int) -> float:
    """The greatest ln p(Y) over s and r, if Y's `outputs` columns are each N(0, s(K + rI)) where they are observed."""
    kernel = kernel / kernel.diagonal().mean()
    eigenvalues, energies, columns = torch.cat([_spectrum(kernel, block, outputs) for block in blocks], dim=1)
    count = columns.sum()
    low, high = math.log(LEAST_NOISE), math.log(MOST_NOISE)
    for _ in range(ZOOMS):  # a grid, since there may be several maxima
        log_noises = torch.linspace(low, high, GRID, dtype=torch.float64)
        variances = eigenvalues.clamp_min(0) + log_noises.exp()[:, None]
        scales = (energies / variances).sum(1) / count  # the best s for each r
        values = -(count * (2 * math.pi * math.e * scales).log() + variances.log() @ columns) / 2
        best = int(values.argmax())
        low, high = log_noises[max(best - 1, 0)].item(), log_noises[min(best + 1, GRID - 1)].item()
    return values[best].item()


def _spectrum(kernel: Tensor, block: Block, outputs: int) -> Tensor:
    """For each eigenvector of the block's kernel: its eigenvalue, Y's energy along it, and the block's columns of Y."""
    eigenvalues, vectors = torch.linalg.eigh(kernel[block.members[:, None], block.members])
    energies = ((block.products @ vectors) * vectors).sum(0).clamp_min(0)
    return torch.stack([eigenvalues, energies, torch.full_like(energies, outputs * block.share)])
