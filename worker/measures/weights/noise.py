"""What Gaussian noise on the weights does to a network's training loss and error."""

import math
from collections.abc import Sequence
from typing import Annotated

import torch
from torch import Tensor

from gensweep.worker.evaluation import score
from gensweep.worker.measures.estimate import Estimate, mean_of
from gensweep.worker.measures.inspection.copies import copy_for_outputs
from gensweep.worker.measures.registry import Setting
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.networks import trainable
from gensweep.worker.task import Scores

LEAST_SLICE = 256
EPSILON = 1e-3  # the least standard deviation of magnitude-aware noise
NoiseDraws = Annotated[int, Setting(100, ge=2, le=100_000)]


class WeightNoise:
    """Draws of N(0, σ²) noise on every weight, each judged on its own slice of the training set.

    Draws differ from each other far more than slices do, so many draws on slices say more than a few on the whole
    set. The slices cover the set evenly, and every σ gets the same draws and slices.
    """

    def __init__(self, run: TrainedRun, draws: int) -> None:
        self.run, self.network = run, copy_for_outputs(run)
        self.weights = trainable(self.network)
        self.clean = [weight.detach().clone() for weight in self.weights]
        count, shuffles = len(run.train), run.generator("slices")
        passes = math.ceil(draws * min(count, LEAST_SLICE) / count)
        order = torch.cat([torch.randperm(count, generator=shuffles) for _ in range(passes)])
        self.slices = order.to(run.train.device).tensor_split(draws)
        self._rises: dict[tuple[float, int | None], Scores] = {}

    def rise(self, quantity: str, sigma: float, draws: int | None = None) -> Estimate:
        """The expected rise in "losses" or "errors", from all draws or the first few; NaN if any overflows."""
        self.judge([sigma], draws)
        return mean_of(getattr(self._rises[sigma, draws], quantity))

    def judge(self, sigmas: Sequence[float], draws: int | None = None) -> None:
        """Several σ at once cost less, as each draw's noise is made only once."""
        if new := [sigma for sigma in sigmas if (sigma, draws) not in self._rises]:
            each = torch.stack([self._judge_draw(draw, new) for draw in range(len(self.slices[:draws]))], dim=2)
            self._rises |= {(sigma, draws): Scores(*rises) for sigma, rises in zip(new, each, strict=True)}

    @torch.no_grad()
    def _judge_draw(self, draw: int, sigmas: Sequence[float]) -> Tensor:
        sizes, device, index = [weight.numel() for weight in self.clean], self.run.train.device, self.slices[draw]
        noise = torch.randn(sum(sizes), generator=self.run.generator("noise", draw, device=device), device=device)
        before, rises = torch.stack([values[index] for values in self.run.train_scores]), []
        for sigma in sigmas:
            for weight, clean, part in zip(self.weights, self.clean, noise.split(sizes), strict=True):
                self._perturb(weight, clean, part.view(weight.shape), sigma)
            after = torch.stack(score(self.network, self.run.train, index))
            rises.append((after - before).where(after[0].isfinite(), math.nan).mean(1))
        return torch.stack(rises)

    def _perturb(self, weight: Tensor, clean: Tensor, noise: Tensor, sigma: float) -> None:
        torch.add(clean, noise, alpha=sigma, out=weight)


class MagnitudeNoise(WeightNoise):
    """As WeightNoise, but a weight w gets the variance σ²w² + ε², and no slice grows with the training set."""

    def __init__(self, run: TrainedRun, draws: int) -> None:
        super().__init__(run, draws)
        self.slices = tuple(index[:LEAST_SLICE] for index in self.slices)

    def _perturb(self, weight: Tensor, clean: Tensor, noise: Tensor, sigma: float) -> None:
        deviation = (sigma * clean).square_().add_(EPSILON**2).sqrt_()
        torch.addcmul(clean, noise, deviation, out=weight)


@shared
def weight_noise(run: TrainedRun, draws: int) -> WeightNoise:
    return WeightNoise(run, draws)


@shared
def magnitude_noise(run: TrainedRun, draws: int) -> MagnitudeNoise:
    return MagnitudeNoise(run, draws)
