"""What runs will cost, in work and time."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from statistics import median
from typing import NamedTuple

import numpy as np

from gensweep.orchestrator.costs.measuring import passes, trainings
from gensweep.orchestrator.costs.remainder import Remainder
from gensweep.orchestrator.costs.sizes import epoch_work, size_of
from gensweep.worker.config import THESIS_MEASURES, MeasureRequest, Run, RunConfig
from gensweep.worker.measures import MEASURES
from gensweep.worker.store.survey import RunState

# What the thesis's measures cost, in epochs, until a run has been measured.
MEASURING_EPOCHS = np.array([2, 5, 9])
SPREAD = np.array([0.8, 1, 1.3])  # of an epoch's time, between runs and along one
SNAPSHOT_EPOCHS = 0.4  # a forward pass over both sets, where an epoch takes about three over the larger

Work = Callable[[RunConfig], float]  # of an epoch


class Timing(NamedTuple):
    run: Run
    epoch_seconds: float
    measure_seconds: float | None = None  # for as much work as the thesis's seven
    epochs: int | None = None  # if it has ended
    device: str = ""


class Seconds(NamedTuple):
    """Of one device."""

    least: float
    likely: float
    most: float
    lengths_are_known: bool  # if not, `likely` takes some runs to need all their epochs


def measuring_work(measures: Iterable[MeasureRequest]) -> float:
    """As a multiple of the thesis's seven."""
    return sum(passes(measures).values()) / sum(MEASURES[name].passes for name in THESIS_MEASURES)


def can_converge(config: RunConfig) -> bool:
    return bool(config.milestone) or config.stop_on == "error"


def most_work(left: Remainder, data: str | None = None) -> float:
    return epoch_work(left.run.config, data) * left.most_epochs


def timings(runs: Iterable[Run], states: Mapping[str, RunState]) -> list[Timing]:
    """Of the runs that have begun; or, if none has, of the earlier runs from which they go on."""
    runs = list(runs)
    if found := [timing for run in runs if (timing := _timing(run, states[run.run_id]))]:
        return found
    origins = ((run, states.get(run.origins[0].config.run_id)) for run in runs if run.origins)
    # Under another stopping rule, an origin's length says nothing.
    return [timing._replace(epochs=None) for run, state in origins if state and (timing := _timing(run, state))]


def _timing(run: Run, state: RunState) -> Timing | None:
    """Reused epochs are among a run's seconds as well as its epochs."""
    if state.state in ("converged", "max_epochs"):
        # A run has its row before its measures, and the seconds are those of the ones that it has so far.
        taken = state.measures or (run.measures if state.attempt.get("state") == "done" else ())
        work = 0 if trainings(taken) else measuring_work(taken)  # how much of it was retraining is not known
        measuring = seconds / work if (seconds := state.row["measure_seconds"]) and work else None
        return Timing(run, state.row["train_seconds"] / state.epoch, measuring, state.epoch, state.row["device"])
    if not state.row and state.epoch and state.attempt.get("seconds"):
        return Timing(run, state.attempt["seconds"] / state.epoch)
    return None


def estimate(remainders: Iterable[Remainder], timed: list[Timing], work_of: Work = epoch_work) -> Seconds:
    """The time that unfinished runs need, each judged by the timed runs of its group, or failing that by all."""
    by_group: dict[str, list[Timing]] = defaultdict(list)
    for timing in timed:
        by_group[timing.run.group].append(timing)
    peers = cache(lambda group: _Peers(by_group.get(group) or timed, group in by_group, work_of))
    total, lengths_are_known = np.zeros(3), True
    for left, count in _alike(remainders):
        config, known = left.run.config, peers(left.run.group)
        lengths = np.full(3, left.done)
        if left.to_train:
            guess = known.length(config, beyond=left.run.origins[0].epoch if left.run.origins else 0)
            lengths_are_known &= guess is not None
            guess = np.array([1, config.max_epochs, config.max_epochs]) if guess is None else guess
            lengths = np.clip(guess, left.done + 1, config.max_epochs)
        snapshots, measuring = np.array([_beside_training(left, round(last)) for last in lengths.tolist()]).T
        repeated = np.linspace(left.sure_to_repeat, left.to_repeat, 3)
        repeated += [left.retraining_if_it_ends_at(round(last)) for last in lengths.tolist()]
        epochs = lengths - left.done + repeated + snapshots * SNAPSHOT_EPOCHS + measuring * known.measuring
        total += count * epochs * known.pace(work_of(config))
    least, likely, most = total.tolist()
    return Seconds(least, likely, most, lengths_are_known)


def _alike(remainders: Iterable[Remainder]) -> Iterator[tuple[Remainder, int]]:
    """One of each kind, with how many there are: most of a large sweep's runs differ only in their seed."""
    kinds: dict[object, list[Remainder]] = defaultdict(list)
    for left in remainders:
        run, config, held = left.run, left.run.config, left.held
        asked = (run.group, run.measures, run.snapshots, run.measure_at)
        rule = (config.lr, can_converge(config), config.max_epochs, bool(run.origins) and run.origins[0].epoch)
        has = held and (held.has_diverged, tuple(held.weights), tuple(held.snapshots.items()), *held.measures.items())
        kinds[asked, rule, size_of(config), left.done, left.to_train, has].append(left)
    return ((alike[0], len(alike)) for alike in kinds.values())


def _beside_training(left: Remainder, last: int) -> tuple[int, float]:
    """The snapshots to take, and the `measuring_work`, in a run that ends after `last`."""
    held = left.held_if_it_ends_at(last)
    return len(held.lacking_snapshots(left.run)), sum(map(measuring_work, held.lacking_measures(left.run).values()))


class _Peers:
    """Every figure is an array: least, likely, most."""

    def __init__(self, timed: list[Timing], are_alike: bool, work_of: Work) -> None:
        paces: dict[float, list[float]] = defaultdict(list)
        lengths: dict[float, list[int]] = defaultdict(list)
        for timing in timed:
            paces[work_of(timing.run.config)].append(timing.epoch_seconds)
            if timing.epochs and are_alike:
                lengths[timing.run.config.lr].append(timing.epochs)
        self.works = sorted(paces)
        self.paces = [median(paces[work]) for work in self.works]
        self._lengths = lengths
        self._lengths_beyond = cache(self._percentiles_beyond)
        ratios = [t.measure_seconds / t.epoch_seconds for t in timed if t.measure_seconds is not None]
        self.measuring = np.percentile(ratios, [0, 50, 100]) if ratios else MEASURING_EPOCHS

    def pace(self, work: float) -> np.ndarray:
        """Seconds an epoch. Past the sizes timed, it lies between not changing and changing in step with the work."""
        if self.works[0] <= work <= self.works[-1]:
            return math.exp(np.interp(math.log(work), np.log(self.works), np.log(self.paces))) * SPREAD
        nearest = 0 if work < self.works[0] else -1
        return np.sort((work / self.works[nearest]) ** np.array([0, 0.75, 1])) * self.paces[nearest] * SPREAD

    def length(self, config: RunConfig, beyond: int) -> np.ndarray | None:
        """Epochs: like those at the nearest learning rate, and at the extreme inversely proportional to it.

        For a run that goes on after epoch `beyond`, only runs that got further count. None if there are none.
        """
        if not can_converge(config):
            return np.full(3, config.max_epochs)
        if not (lengths := self._lengths_beyond(beyond)):
            return None
        nearest = min(lengths, key=lambda lr: abs(math.log(lr / config.lr)))
        return lengths[nearest] * np.sort((nearest / config.lr) ** np.array([0, 0.5, 1])) * [0.7, 1, 1.5]

    def _percentiles_beyond(self, epoch: int) -> dict[float, np.ndarray]:
        longer = {lr: [length for length in lengths if length > epoch] for lr, lengths in self._lengths.items()}
        return {lr: np.percentile(lengths, [0, 50, 100]) for lr, lengths in longer.items() if lengths}
