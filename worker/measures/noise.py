"""What Gaussian noise on the weights does to a network's training loss and error."""

import math

import torch
from torch import Tensor

from worker.evaluation import score
from worker.measures.registry import Estimate
from worker.measures.trained import TrainedRun

LEAST_SLICE = 256


class WeightNoise:
    """Draws of N(0, σ²) noise on every weight, each judged on its own slice of the training set.

    Draws differ from each other far more than slices do, so many draws on slices say more than a few on the whole
    set. The slices cover the set evenly, and every σ gets the same draws and slices.
    """

    def __init__(self, run: TrainedRun, draws: int) -> None:
        self.run, self.network = run, run.network()
        self.clean = [weight.detach().clone() for weight in self.network.parameters()]
        count, shuffles = len(run.train), run.generator("slices")
        passes = math.ceil(draws * min(count, LEAST_SLICE) / count)
        order = torch.cat([torch.randperm(count, generator=shuffles) for _ in range(passes)])
        self.slices = order.to(run.train.device).tensor_split(draws)

    def rise(self, quantity: str, sigma: float, draws: int | None = None) -> Estimate:
        """The expected rise in "losses" or "errors", from all draws or the first few; NaN if any overflows."""
        before: Tensor = getattr(self.run.train_scores, quantity)
        rises = []
        for draw, index in enumerate(self.slices[:draws]):
            self._perturb(draw, sigma)
            scores = score(self.network, self.run.train, index)
            after = torch.where(scores.losses.isfinite(), getattr(scores, quantity), math.nan)
            rises.append((after - before[index]).mean())
        values = torch.stack(rises)
        return Estimate(values.mean().item(), values.std().item() / math.sqrt(len(values)))

    @torch.no_grad()
    def _perturb(self, draw: int, sigma: float) -> None:
        sizes, device = [weight.numel() for weight in self.clean], self.run.train.device
        noise = torch.randn(sum(sizes), generator=self.run.generator("noise", draw, device=device), device=device)
        for weight, clean, part in zip(self.network.parameters(), self.clean, noise.split(sizes), strict=True):
            torch.add(clean, part.view(weight.shape), alpha=sigma, out=weight)
