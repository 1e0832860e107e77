"""What a measure is given: a finished run, and the passes over its data that measures share."""

import math
from collections.abc import Callable, Hashable
from functools import cache, cached_property, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch
from torch import Tensor, nn

from worker.config import RunConfig
from worker.data.cache import describe
from worker.data.examples import Examples
from worker.data.sources import Facts
from worker.evaluation import Scores, judge, predict, score
from worker.measures.outcome import Undefined
from worker.networks import build_network
from worker.seeds import generator
from worker.store.layout import MOMENTS

P = ParamSpec("P")
T = TypeVar("T")


class TrainedRun:
    def __init__(
        self,
        config: RunConfig,
        losses: list[float],
        weights_at: Callable[[str], dict[str, Tensor]],
        train: Examples,
        test: Examples,
        state: str = "converged",
        facts: Facts | None = None,
    ) -> None:
        self.config, self.facts = config, facts or describe(config.images)
        self.losses = losses  # each epoch's mean batch loss
        self.notes: set[str] = set()  # for the user, on slow paths that were taken
        self.shared: dict[Hashable, Any] = {}
        self._weights_at, self._state = cache(weights_at), state
        # Logit averaging is part of the predictor, and so applies everywhere; augmentation is not.
        if config.views > 1:
            train = train.transformed(config, self.generator("train views"))
            test = test.transformed(config, self.generator("test views"))
        self.train, self.test = train, test

    def network(self, moment: str = "final") -> nn.Module:
        """A copy of the network, in evaluation mode, at one of MOMENTS. The caller may change it."""
        if moment not in MOMENTS:
            raise Undefined(f"it needs the weights at {moment!r}, and only these are saved: {', '.join(MOMENTS)}")
        network = build_network(self.config, self.train.device, self.facts)
        network.load_state_dict(self._weights_at(moment))
        return network.eval()

    def generator(self, *labels: object, device: torch.device | str = "cpu") -> torch.Generator:
        """Random numbers that depend on the run's seed and `labels` alone."""
        return generator(self.config.seed, "measure", *labels, device=device)

    def sample(self, examples: Examples, count: int | None, label: str) -> Tensor:
        """The places of `count` of the examples, drawn without replacement, or of all if there are no more."""
        return torch.randperm(len(examples), generator=self.generator(label))[:count].to(examples.device)

    @cached_property
    def train_logits(self) -> Tensor:
        return predict(self.network(), self.train)

    @cached_property
    def train_scores(self) -> Scores:
        return judge(self.train_logits, self.train.labels)

    @cached_property
    def test_scores(self) -> Scores:
        return score(self.network(), self.test)

    @property
    def diverged(self) -> bool:
        # The last milestone check may have stopped before it came to an example whose loss is not finite.
        return self._state == "diverged" or not math.isfinite(self.train_scores.losses.sum())


def shared(work: Callable[Concatenate[TrainedRun, P], T]) -> Callable[Concatenate[TrainedRun, P], T]:
    """Do `work` once for a run and its other arguments, whichever measure asks first."""

    @wraps(work)
    def remembered(run: TrainedRun, /, *arguments: P.args, **named: P.kwargs) -> T:
        if (key := (work, arguments, *named.items())) not in run.shared:
            run.shared[key] = work(run, *arguments, **named)
        return run.shared[key]

    return remembered
