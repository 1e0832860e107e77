"""What every measure is given, built-in or the user's: a trained network, its data and its loss."""

import copy
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gensweep.errors import Undefined
from gensweep.format.layout import moment_of
from gensweep.worker.data.examples import Examples
from gensweep.worker.evaluation import evaluation_batch, for_each_example
from gensweep.worker.inputs import Inputs, map_inputs, outputs_of
from gensweep.worker.measures.inspection.behaviour import (
    LEAST_EXAMPLES,
    MOST_EXAMPLES,
    Behaviour,
    pair_lone_examples,
    try_network,
)
from gensweep.worker.measures.inspection.layout_trial import fastest_layout
from gensweep.worker.measures.train_again import Retrain, Retrained, Retraining
from gensweep.worker.memory import fitting_batch, halving_batches
from gensweep.worker.networks.layouts import Layout, as_built, in_torchs_layout, is_channels_last
from gensweep.worker.networks.plain import is_plain
from gensweep.worker.seeds import derived_seed, generator, seeded
from gensweep.worker.task import Scores

TRIAL_DIVISOR = 8  # of a batch that fills its memory, since a trial takes some twenty passes


class Reasons(NamedTuple):
    """Why a measure is null where the run lacks something. A caller that knows how to supply it says so here."""

    no_test_set: str = "it needs a test set"
    no_losses: str = "it needs each epoch's training loss"
    no_batch_size: str = "it needs the batch size of training"
    no_retraining: str = "it needs a way to train the network again"
    not_finite: str = "the run diverged"


class _Makeup(NamedTuple):
    is_plain: bool
    is_channels_last: bool


class TrainedRun:
    """A trained network with its data and its loss, as a measure gets it. All that it hands out is a copy.

    For your own measures it has `network`, `batches`, `outputs`, `loss`, `losses` and `settings`. The rest is internal.
    """

    def __init__(
        self,
        networks: Callable[[str], nn.Module],
        train: Examples,
        test: Examples | None = None,
        *,
        losses: Sequence[float] | None = None,
        settings: Mapping[str, Any] | None = None,
        seed: int = 0,
        has_diverged: bool = False,
        reasons: Reasons | None = None,
        retrain: Retrain | None = None,
    ) -> None:
        """`networks` gives a new copy in evaluation mode for a moment, or raises Undefined if it has none for it."""
        self.train, self.seed, self.reasons = train, seed, reasons or Reasons()
        self.notes: set[str] = set()  # for the user, on slow paths and on what the numbers depend on
        self.shared: dict[tuple[Any, ...], Any] = {}  # see `sharing`
        self._networks, self._test, self._has_diverged = networks, test, has_diverged
        self._losses, self._settings, self._retrain = losses, dict(settings or {}), retrain
        self._makeups: dict[str, _Makeup] = {}
        self._behaviours: dict[str, Behaviour] = {}
        self._layouts: dict[str, Layout] = {}

    def network(self, moment: str | int = "final") -> nn.Module:
        """A new copy of the network, in evaluation mode: after an epoch, such as 2, or "initial", "epoch1" or "final".

        At a snapshot, "final" is that snapshot. The weights are contiguous, so `view` and `parameters_to_vector` work.
        Raises Undefined if the run has no such weights.
        """
        if not isinstance(moment, str):
            if (epoch := operator.index(moment)) < 0:
                raise ValueError(f"an epoch is 0 or more, not {epoch}")
            moment = moment_of(epoch)
        return in_torchs_layout(self._networks(moment))

    def batches(self, split: str = "train", size: int = 256) -> Iterator[tuple[Inputs, Tensor]]:
        """(inputs, targets) of the "train" or the "test" set, in order, on the network's device, not augmented."""
        if split not in ("train", "test"):
            raise ValueError(f"the split is 'train' or 'test', not {split!r}")
        examples = self.train if split == "train" else self.test
        batches = map(examples.plain_batch, torch.arange(len(examples), device=examples.device).split(size))
        contiguous = partial(Tensor.clone, memory_format=torch.contiguous_format)
        return ((map_inputs(contiguous, inputs), targets) for inputs, targets in batches)

    @staticmethod
    def outputs(network: nn.Module, inputs: Inputs) -> Tensor:
        """The network's outputs as one tensor, also where it takes a dict of keywords, or returns `.logits`."""
        return outputs_of(network, inputs)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The run's loss, one value an example."""
        return self.train.task.losses(outputs, targets)

    @property
    def losses(self) -> list[float]:
        """Each epoch's mean batch loss. Raises Undefined if they are not known."""
        if self._losses is None:
            raise Undefined(self.reasons.no_losses)
        return list(self._losses)

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that the network was trained with, as far as they are known."""
        return copy.deepcopy(self._settings)

    @property
    def test(self) -> Examples:
        if self._test is None:
            raise Undefined(self.reasons.no_test_set)
        return self._test

    @property
    def splits(self) -> dict[str, Examples]:
        return {"train": self.train} if self._test is None else {"train": self.train, "test": self._test}

    @property
    def batch_size(self) -> int:
        size = self._settings.get("batch_size")
        if not isinstance(size, int | float) or not size >= 1:
            raise Undefined(self.reasons.no_batch_size)
        return int(size)

    def retrained(self, asked: Retraining) -> Retrained:
        if self._retrain is None:
            raise Undefined(self.reasons.no_retraining)
        return self._retrain(asked)

    def require_classes(self) -> None:
        if not self.train.task.has_classes:
            raise Undefined("it needs classes: one whole number as each example's target, and an output for each class")

    def working_copy(self, moment: str = "final") -> nn.Module:
        """As `network`, but in whichever layout is fastest, and able to take a batch of one."""
        if moment not in self._layouts:
            self._layouts[moment] = self._try_layouts(moment)
        return self._layouts[moment](self._copy_as_built(moment))

    def is_plain(self, moment: str = "final") -> bool:
        return self._makeup(moment).is_plain

    def behaviour(self, moment: str = "final") -> Behaviour:
        if moment not in self._behaviours:
            self._behaviours[moment] = Behaviour() if self.is_plain(moment) else self._try_network(moment)
        return self._behaviours[moment]

    def generator(self, *labels: object, device: torch.device | str = "cpu") -> torch.Generator:
        """Random numbers that depend on the run's seed and `labels` alone."""
        return generator(self.seed, "measure", *labels, device=device)

    def sample(self, examples: Examples, count: int | None, label: str) -> Tensor:
        """The places of `count` of the examples, drawn without replacement, or of all if there are no more."""
        return torch.randperm(len(examples), generator=self.generator(label))[:count].to(examples.device)

    @cached_property
    def train_scores(self) -> Scores:
        return Scores(*self._train_pass[:2])

    @property
    def train_margins(self) -> Tensor:
        """Each example's true output minus its best other."""
        self.require_classes()
        return self._train_pass[2]

    @property
    def train_entropies(self) -> Tensor:
        """The entropy of the softmax of each example's outputs."""
        self.require_classes()
        return self._train_pass[3]

    @cached_property
    def test_scores(self) -> Scores:
        return Scores(*self._evaluate(self.test, "test logits")[:2])

    @cached_property
    def classes(self) -> int:
        self.require_classes()
        with torch.no_grad(), seeded(0, self.train.device):
            return outputs_of(self._copy_as_built(), self.train.first_inputs(2)).shape[1]

    @property
    def diverged(self) -> bool:
        # The last milestone check may have stopped before it came to an example whose loss is not finite.
        return self._has_diverged or not math.isfinite(self.train_scores.losses.sum())

    @cached_property
    def _train_pass(self) -> list[Tensor]:
        return self._evaluate(self.train, "train logits")

    def _makeup(self, moment: str) -> _Makeup:
        if moment not in self._makeups:
            network = self._networks(moment)
            self._makeups[moment] = _Makeup(is_plain(network), is_channels_last(network))
        return self._makeups[moment]

    def _copy_as_built(self, moment: str = "final") -> nn.Module:
        fails_alone, network = self.behaviour(moment).fails_alone, self._networks(moment)
        if fails_alone:
            pair_lone_examples(network)
        return network

    def _try_layouts(self, moment: str) -> Layout:
        if self._makeup(moment).is_channels_last or self.behaviour(moment).is_random:
            return as_built
        return fastest_layout(partial(self._copy_as_built, moment), self.train.first_inputs(2))

    @halving_batches
    def _try_network(self, moment: str) -> Behaviour:
        with seeded(0, self.train.device):  # sizing runs the network
            fitting = fitting_batch(self._networks(moment), self.train, MOST_EXAMPLES, copies=TRIAL_DIVISOR)
        index = self.sample(self.train, max(LEAST_EXAMPLES, fitting), "trial")
        index = index.repeat(math.ceil(LEAST_EXAMPLES / len(index)))
        return try_network(partial(self._networks, moment), self.train.plain_batch(index)[0])

    @halving_batches
    def _evaluate(self, examples: Examples, label: str) -> list[Tensor]:
        """The losses and errors that the run's gap comes from, and the margins and entropies if there are classes."""

        def scores_and_margins(outputs: Tensor, targets: Tensor) -> list[Tensor]:
            scores = examples.task.loss_and_error(outputs, targets)
            if not examples.task.has_classes:
                return [*scores]
            return [*scores, _margins(outputs, targets), torch.special.entr(outputs.double().softmax(1)).sum(1)]

        # Another layout would round otherwise, and a run that is trained again is compared with its earlier result.
        network, behaviour = self._copy_as_built(), self.behaviour()
        with seeded(derived_seed(self.seed, label), examples.device):
            size = fitting_batch(network, examples, evaluation_batch(examples.device))
            results = for_each_example(scores_and_margins, network, examples, join_last=not self.is_plain())
        if behaviour.depends_on_batch:
            self.notes.add(
                "an example's output depends on its batch, even in evaluation mode, so its accuracies, gap and "
                f"milestone depend on the evaluation batch, which is up to {size} examples in the data set's order"
            )
        if behaviour.is_random:
            self.notes.add(
                "its network's output changes from one pass to the next, even in evaluation mode (does it call "
                "F.dropout without training=self.training?), so its accuracies, gap and milestone come from one draw"
            )
        return results


def _margins(outputs: Tensor, labels: Tensor) -> Tensor:
    outputs, labels = outputs.double(), labels[:, None]
    return outputs.gather(1, labels)[:, 0] - outputs.scatter(1, labels, -math.inf).amax(1)
