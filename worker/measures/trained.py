"""What a measure is given: a finished run, and the passes over its data that measures share."""

import math
from collections.abc import Callable
from functools import cache, cached_property

import torch
from torch import Tensor, nn

from worker.config import RunConfig
from worker.data.examples import Examples
from worker.evaluation import Scores, score
from worker.networks import build_network
from worker.seeds import generator


class TrainedRun:
    def __init__(
        self,
        config: RunConfig,
        losses: list[float],
        weights_at: Callable[[str], dict[str, Tensor]],
        train: Examples,
        test: Examples,
        state: str = "converged",
    ) -> None:
        self.config = config
        self.losses = losses  # each epoch's mean batch loss
        self._weights_at, self._state = cache(weights_at), state
        # Logit averaging is part of the predictor, and so applies everywhere; augmentation is not.
        if config.views > 1:
            train = train.transformed(config, self.generator("train views"))
            test = test.transformed(config, self.generator("test views"))
        self.train, self.test = train, test

    def network(self, moment: str = "final") -> nn.Module:
        """A copy of the network, in evaluation mode, at "initial", "epoch1" or "final". The caller may change it."""
        network = build_network(self.config, self.train.device)
        network.load_state_dict(self._weights_at(moment))
        return network.eval()

    def generator(self, *labels: object, device: torch.device | str = "cpu") -> torch.Generator:
        """Random numbers that depend on the run's seed and `labels` alone."""
        return generator(self.config.seed, "measure", *labels, device=device)

    @cached_property
    def train_scores(self) -> Scores:
        return score(self.network(), self.train)

    @cached_property
    def test_scores(self) -> Scores:
        return score(self.network(), self.test)

    @property
    def diverged(self) -> bool:
        # The last milestone check may have stopped before it came to an example whose loss is not finite.
        return self._state == "diverged" or not math.isfinite(self.train_scores.losses.sum())
