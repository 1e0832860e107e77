"""A linear classifier of two classes, for which the measures have closed forms."""

import numpy as np
import torch
from scipy import optimize, stats
from torch import nn

from gensweep.worker.data.images import ImageExamples
from gensweep.worker.measures import TrainedRun


class LinearRun(TrainedRun):
    """`seed` changes what the measures draw, and nothing else. `wrong` is the share of labels that are swapped."""

    def __init__(self, seed=0, count=512, scale=1.0, wrong=0.0, offset=0.0, losses=(1.0,)):
        draws = np.random.default_rng(0)
        self.x, self.w = draws.normal(offset, size=(count, 20)), scale * draws.normal(size=(2, 20))
        self.y = (self.x @ self.w.T).argmax(1) ^ (np.arange(count) < wrong * count)
        examples = ImageExamples(
            torch.tensor(self.x).float().view(count, 1, 20, 1), torch.tensor(self.y), torch.zeros(1)
        )
        super().__init__(self.build, examples, examples, losses=losses, settings={"batch_size": 32}, seed=seed)

    def build(self, moment):
        layer = nn.Linear(20, 2, bias=False, device="meta")
        layer.weight = nn.Parameter(torch.tensor(self.w).float())
        return nn.Sequential(nn.Flatten(), layer)

    def margins(self, sigma):
        """Under noise an example's margin is normal, with this mean and deviation."""
        return ((self.w[self.y] - self.w[1 - self.y]) * self.x).sum(1), sigma * np.sqrt(2 * (self.x**2).sum(1))

    def expected_loss(self, sigma):
        mean, deviation = self.margins(sigma)
        points, weights = np.polynomial.hermite_e.hermegauss(80)
        return (np.logaddexp(0, -(mean[:, None] + deviation[:, None] * points)) @ weights).mean() / weights.sum()

    def expected_error(self, sigma):
        mean, deviation = self.margins(sigma)
        return stats.norm.cdf(-mean / deviation).mean()

    def sharpness(self, error):
        return np.exp(-2 * optimize.brentq(lambda x: self.expected_error(np.exp(x)) - error, -20, 10))

    def gradient_variance(self):
        """gᵢ = (softmax − one-hot) ⊗ xᵢ."""
        logits = self.x @ self.w.T
        residuals = np.exp(logits - np.logaddexp(*logits.T)[:, None]) - np.eye(2)[self.y]
        return (residuals[:, :, None] * self.x[:, None]).var(0).sum()


def assert_calibrated(rows, truth):
    """Over seeds, the estimates centre on the truth and spread as far as their standard errors say."""
    values, errors = (np.array([row[column] for row in rows]) for column in ("value", "standard_error"))
    spread = values.std(ddof=1)
    assert abs(values.mean() - truth) < 3.5 * spread / len(rows) ** 0.5
    assert abs(np.log(np.sqrt((errors**2).mean()) / spread)) < 3.5 / (2 * len(rows)) ** 0.5
