"""A run of a sweep, trained again for a measure. Nothing of it goes into the store."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from gensweep.errors import InputError, Undefined
from gensweep.format.snapshots import Milestone
from gensweep.worker import plugins
from gensweep.worker.config import OFFERED, RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.measures.train_again import Retrained, Retraining, has_finite_weights
from gensweep.worker.seeds import seeded
from gensweep.worker.training.stopping import Checker, check, milestone_of
from gensweep.worker.training.trainer import Trainer, Weights

BeforeEpoch = Callable[[int, int], None]  # of an epoch, and the most that there will be; it may raise, to stop


@dataclass(frozen=True)
class SweepRetrainer:
    """The epochs that are as the run's are trained again too. So the optimiser's state is exact, whatever it holds."""

    config: RunConfig
    epochs: int  # of the run, or of its snapshot
    weights_at: Callable[[str], Weights]
    examples: Examples
    info: DatasetInfo | None
    before_epoch: BeforeEpoch | None

    def __call__(self, asked: Retraining) -> Retrained:
        if asked.after >= self.epochs:
            raise Undefined(f"it trains again from epoch {asked.after}, and the run has not got past that")
        self._require_code()
        with seeded(0, self.examples.device):  # training seeds the process
            return self._train(asked, self._milestone(asked.milestone) if asked.to_milestone else None)

    def _train(self, asked: Retraining, milestone: Milestone | None) -> Retrained:
        later = self.config if asked.order_seed is None else replace(self.config, order_seed=asked.order_seed)
        trainer = Trainer(self.config if asked.after else later, self.examples, self.info, pruned=asked.masks)
        network, steps = trainer.network, trainer.steps
        network.load_state_dict(self.weights_at("initial"))  # another torch may draw others
        for epoch in range(1, self.epochs + 1):
            if self.before_epoch:
                self.before_epoch(epoch, self.epochs)
            if epoch == asked.after + 1:
                steps.config = later
                steps.masks.prune(asked.masks)
            if not (math.isfinite(steps.run_epoch(epoch)) and has_finite_weights(network)):
                return Retrained(None)
            if milestone and epoch > asked.after:
                checked = check(milestone, network, self.examples, later, epoch)
                if checked[milestone.quantity] <= milestone.value:
                    return Retrained(trainer.copy_weights(), has_reached_milestone=True)
        return Retrained(trainer.copy_weights())

    def _milestone(self, loss: float | None) -> Milestone:
        quantity, value = milestone_of(self.config) if loss is None else Milestone("loss", loss)
        checker = Checker(self.config, self.examples, self.info)
        own = checker.check(Milestone(quantity, math.inf), self.weights_at("final"), self.epochs)[quantity]
        return Milestone(quantity, max(value, own))

    def _require_code(self) -> None:
        """An error and no null, which a store would keep."""
        for slot in OFFERED:
            if (digest := self.config.arguments(slot).get("code")) and not plugins.is_admitted(digest):
                raise InputError(
                    f"Training again needs the run's {slot} {getattr(self.config, slot)}; give that file with --code."
                )
