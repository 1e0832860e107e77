"""The diagonal of the Gauss-Newton matrix Σ JᵢᵀRᵢRᵢᵀJᵢ, as a sum of squared gradients JᵢᵀRᵢ·mix."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from gensweep.worker.measures.example_gradients.gradient_paths import GradientPath
from gensweep.worker.measures.example_gradients.layer_gradients import Gradients
from gensweep.worker.measures.example_gradients.likelihoods import Likelihood, Mixes, random_mixes, with_root_as_loss
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.networks import trainable

REDRAWN_SHARE, LEAST_REDRAWN, BLOCKS = 1 / 16, 1024, 16


@dataclass(frozen=True)
class GaussNewton:
    run: TrainedRun
    path: GradientPath
    likelihood: Likelihood
    gradients: int  # that may be taken; every example gets at least one

    @property
    def draws(self) -> int:
        """For each example."""
        return math.ceil(self.gradients / len(self.run.train))

    @property
    def is_exact(self) -> bool:
        return self.draws >= self.likelihood.columns

    def diagonal(self) -> Tensor:
        """From each column of R in turn, if the draws are enough. Else from random mixes of them, without bias."""
        index, columns = torch.arange(len(self.run.train), device=self.run.train.device), self.likelihood.columns
        if self.is_exact:
            return self._squares(index, *(partial(_unit_mixes, column, columns) for column in range(columns)))
        return self._squares(index, *map(self._random_mixes, range(self.draws))).div_(self.draws)

    def redrawn(self) -> Iterator[tuple[Tensor, float]]:
        """How the diagonal changes if a block of examples has one draw replaced, for some disjoint blocks.

        With each comes its weight: the inverse of the share of all draws that the blocks replace.
        """
        total = len(self.run.train)
        index = self.run.sample(self.run.train, max(LEAST_REDRAWN, int(REDRAWN_SHARE * total)), "redrawn examples")
        old, new = self._random_mixes(0), self._random_mixes(self.draws)
        for block in index.tensor_split(min(BLOCKS, len(index))):
            change = self._squares(block, new).sub_(self._squares(block, old)).div_(self.draws)
            yield change, self.draws * total / len(index)

    def _random_mixes(self, draw: int) -> Mixes:
        return random_mixes(self.run, self.likelihood.columns, "laplace", draw)

    def _squares(self, index: Tensor, *all_mixes: Mixes) -> Tensor:
        """Summed over the examples and the mixes, in float64; flat, in the order of the trainable weights."""
        train, sizes = self.run.train, [weight.numel() for weight in trainable(self.path.network)]
        total = torch.zeros(sum(sizes), dtype=torch.float64, device=train.device)
        for mixes in all_mixes:
            examples = with_root_as_loss(train, self.likelihood, mixes)
            for chunk in self.path.gradients(examples, index, _summed_squares):
                for part, squares in zip(total.split(sizes), chunk, strict=True):
                    part.view(squares.shape).add_(squares)
        return total


def _unit_mixes(column: int, columns: int, index: Tensor) -> Tensor:
    return (torch.arange(columns, device=index.device) == column).to(torch.int8).expand(len(index), -1)


def _summed_squares(gradients: Gradients) -> Tensor:
    return gradients.summed_squares()
