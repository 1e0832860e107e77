"""What is left to do of an unfinished run: epochs, snapshots and measures."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from gensweep.format.snapshots import FINAL, milestones_among
from gensweep.orchestrator.costs.measuring import trainings
from gensweep.worker.config import MeasureRequest, Run
from gensweep.worker.measures.choosing import built_in
from gensweep.worker.store.lacking import Holdings
from gensweep.worker.store.survey import RunState


class Remainder(NamedTuple):
    run: Run
    has_result: bool
    done: int  # the epochs that it has, or takes from an earlier run
    reused: int = 0  # those that it has yet to take
    to_train: int = 0  # epochs after `done`, at most
    held: Holdings | None = None  # its own, or what it takes over

    @property
    def to_repeat(self) -> int:
        """The epochs that are trained again for snapshots, at most."""
        return self.held.epochs_to_repeat(self.run) if self.held and self.run.snapshots else 0

    @property
    def sure_to_repeat(self) -> int:
        """The same, at least: a milestone that has not been looked for may lie at an epoch whose weights are kept."""
        if not self.held or not (unknown := set(milestones_among(self.run.snapshots)) - self.held.snapshots.keys()):
            return self.to_repeat
        return self.held.epochs_to_repeat(replace(self.run, snapshots=tuple(set(self.run.snapshots) - unknown)))

    @property
    def to_retrain(self) -> int:
        """The epochs that its measures train, at most."""
        return self.retraining_if_it_ends_at(self.done + self.to_train)

    @property
    def most_epochs(self) -> int:
        return self.to_train + self.to_repeat + self.to_retrain

    def retraining_if_it_ends_at(self, last: int) -> int:
        """At a snapshot, a training is as long as the run then was."""
        if not trainings(self.run.measures) or (held := self.held_if_it_ends_at(last)).has_diverged:
            return 0
        lacking = held.lacking_measures(self.run).items()
        return sum(trainings(measures) * (time if isinstance(time, int) else last) for time, measures in lacking)

    def held_if_it_ends_at(self, last: int) -> Holdings:
        """What it would then have, before any new snapshot or measure is taken."""
        if not self.held:
            return Holdings(last, False, (), {}, {})
        if not self.to_train:
            return self.held
        reached = {name: epoch for name, epoch in self.held.snapshots.items() if epoch is not None}
        measures = {self.held.epochs or 0 if time == FINAL else time: m for time, m in self.held.measures.items()}
        return Holdings(last, False, self.held.weights, reached, measures)


def remainder(run: Run, states: Mapping[str, RunState]) -> Remainder:
    """`states` has the run's own state, and that of its origin if that has been read."""
    state = states[run.run_id]
    if state.row:
        return Remainder(run, True, state.epoch, held=state.holdings)
    if state.is_trained:
        return Remainder(run, False, state.epoch, held=_in_checkpoint(state))
    if not run.origins:
        return Remainder(run, False, state.epoch, 0, run.config.max_epochs - state.epoch, _in_checkpoint(state))
    origin = run.origins[0]
    done = max(state.epoch, origin.epoch)
    reused = origin.epoch if done == origin.epoch else 0
    to_train = 0 if origin.is_the_end else run.config.max_epochs - done
    return Remainder(run, False, done, reused, to_train, _taken_over(states.get(origin.config.run_id)))


def _in_checkpoint(state: RunState) -> Holdings | None:
    """Of a run without a result."""
    if not state.epoch:
        return None
    kept = {0, 1, state.epoch, *state.attempt.get("snapshot_epochs", ())}
    return Holdings(state.epoch, False, kept, state.attempt.get("course", {}).get("milestones", {}), {})


def _taken_over(origin: RunState | None) -> Holdings | None:
    """A user's measure is taken again, since it may read the run's stopping rule."""
    if not (origin and origin.row):
        return _in_checkpoint(origin) if origin else None
    held = origin.holdings
    return replace(held, measures={time: _built_in(frozenset(taken)) for time, taken in held.measures.items()})


@lru_cache(maxsize=64)
def _built_in(requests: frozenset[MeasureRequest]) -> frozenset[MeasureRequest]:
    return frozenset(request for request in requests if built_in(request))
