"""What a measure is given: a finished run, and the passes over its data that measures share."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache, cached_property, partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch
from torch import Tensor, nn

from gensweep.errors import Undefined
from gensweep.worker.config import RunConfig
from gensweep.worker.data.cache import describe
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.sources import DatasetInfo
from gensweep.worker.evaluation import Scores, evaluation_batch, loss_and_error, predict
from gensweep.worker.measures.behaviour import LEAST_IMAGES, MOST_IMAGES, Behaviour, pair_lone_examples, try_network
from gensweep.worker.memory import fitting_batch, halving_batches
from gensweep.worker.networks import NETWORKS, build_network
from gensweep.worker.seeds import derived_seed, generator, seeded
from gensweep.worker.store.layout import MOMENTS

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
        info: DatasetInfo | None = None,
    ) -> None:
        self.config, self.info = config, info or describe(config.dataset_spec)
        self.losses = losses  # each epoch's mean batch loss
        self.notes: set[str] = set()  # for the user, on slow paths and on what the numbers depend on
        self.shared: dict[Hashable, Any] = {}
        self._weights_at, self._state = cache(weights_at), state
        self._behaviours: dict[str, Behaviour] = {}
        # Logit averaging is part of the predictor, and so applies everywhere; augmentation is not.
        if config.views > 1:
            train = train.transformed(config, self.generator("train views"))
            test = test.transformed(config, self.generator("test views"))
        self.train, self.test = train, test

    def network(self, moment: str = "final") -> nn.Module:
        """A copy of the network, in evaluation mode, at one of MOMENTS. The caller may change it."""
        if moment not in MOMENTS:
            raise Undefined(f"it needs the weights at {moment!r}, and only these are saved: {', '.join(MOMENTS)}")
        network = build_network(self.config, self.train.device, self.info)
        network.load_state_dict(self._weights_at(moment))
        return network.eval()

    @property
    def is_built_in(self) -> bool:
        """Whether the network is one of ours, which need not be tried."""
        return self.config.model in NETWORKS

    def behaviour(self, moment: str = "final") -> Behaviour:
        if moment not in self._behaviours:
            self._behaviours[moment] = Behaviour() if self.is_built_in else self._try_network(moment)
        return self._behaviours[moment]

    def network_for_any_batch(self, moment: str = "final") -> nn.Module:
        """A copy that also takes a batch of one."""
        fails_alone, network = self.behaviour(moment).fails_alone, self.network(moment)
        if fails_alone:
            pair_lone_examples(network)
        return network

    def generator(self, *labels: object, device: torch.device | str = "cpu") -> torch.Generator:
        """Random numbers that depend on the run's seed and `labels` alone."""
        return generator(self.config.seed, "measure", *labels, device=device)

    def sample(self, examples: Examples, count: int | None, label: str) -> Tensor:
        """The places of `count` of the examples, drawn without replacement, or of all if there are no more."""
        return torch.randperm(len(examples), generator=self.generator(label))[:count].to(examples.device)

    @cached_property
    def train_logits(self) -> Tensor:
        return self._predict(self.train, "train logits")

    @cached_property
    def train_scores(self) -> Scores:
        return loss_and_error(self.train_logits, self.train.labels)

    @cached_property
    def test_scores(self) -> Scores:
        return loss_and_error(self._predict(self.test, "test logits"), self.test.labels)

    @property
    def diverged(self) -> bool:
        # The last milestone check may have stopped before it came to an example whose loss is not finite.
        return self._state == "diverged" or not math.isfinite(self.train_scores.losses.sum())

    @halving_batches
    def _try_network(self, moment: str) -> Behaviour:
        examples = replace(self.train, views=None)
        with seeded(0, examples.device):  # sizing runs the network
            count = max(LEAST_IMAGES, fitting_batch(self.network(moment), examples, MOST_IMAGES))
        images = examples.images[self.sample(examples, count, "trial")]
        images = torch.cat([images, self.test.images[: max(0, LEAST_IMAGES - len(images))]])
        return try_network(partial(self.network, moment), images.movedim(-1, 1))

    @halving_batches
    def _predict(self, examples: Examples, label: str) -> Tensor:
        """The logits that the run's accuracies and gap come from."""
        network, behaviour = self.network_for_any_batch(), self.behaviour()
        with seeded(derived_seed(self.config.seed, label), examples.device):
            size = fitting_batch(network, examples, evaluation_batch(examples.device))
            logits = predict(network, examples, join_last=not self.is_built_in)
        if behaviour.depends_on_batch:
            self.notes.add(
                "an example's output depends on its batch, even in evaluation mode, so its accuracies, gap and "
                f"milestone depend on the evaluation batch, which is up to {size} images in the data set's order"
            )
        if behaviour.is_random:
            self.notes.add(
                "its network's output changes from one pass to the next, even in evaluation mode (does it call "
                "F.dropout without training=self.training?), so its accuracies, gap and milestone come from one draw"
            )
        return logits


def shared(work: Callable[Concatenate[TrainedRun, P], T]) -> Callable[Concatenate[TrainedRun, P], T]:
    """Do `work` once for a run and its other arguments, whichever measure asks first."""

    @wraps(work)
    def remembered(run: TrainedRun, /, *arguments: P.args, **named: P.kwargs) -> T:
        if (key := (work, arguments, *named.items())) not in run.shared:
            run.shared[key] = work(run, *arguments, **named)
        return run.shared[key]

    return remembered
