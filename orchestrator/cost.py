"""What runs will cost, in work, time and disk."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from statistics import median
from typing import NamedTuple

import numpy as np

from worker.config import Run, RunConfig
from worker.data.sources import SOURCES
from worker.networks import count_parameters
from worker.store.layout import MOMENTS
from worker.store.survey import RunState

MEASURING_EPOCHS = np.array([2, 5, 9])  # what the seven measures cost, in epochs, until a run has been measured
SPREAD = np.array([0.8, 1, 1.3])  # of an epoch's time, between runs and along one
FREE_MEASURES = {"sotl", "sotl_e50", "tse_ema"}


class Timing(NamedTuple):
    run: Run
    epoch_seconds: float
    measure_seconds: float | None = None
    epochs: int | None = None  # if it has ended


class Seconds(NamedTuple):
    """Of one device."""

    least: float
    likely: float
    most: float
    lengths_are_known: bool  # if not, `likely` takes some runs to need all their epochs


def epoch_work(config: RunConfig) -> float:
    """Roughly, the multiply-adds of a forward pass over the training set."""
    source = SOURCES[config.dataset]
    # A residual network's three stages cost the same, and the last has 16/21 of the weights and 1/16 of the pixels.
    uses_of_a_weight = 1 if config.model == "mlp" else source.shape[0] * source.shape[1] / 7
    return count_parameters(config) * uses_of_a_weight * config.views * source.train_examples


def epochs_left(config: RunConfig, state: RunState) -> int:
    return 0 if state.row else config.max_epochs - state.epoch


def most_work(config: RunConfig, state: RunState) -> float:
    return epoch_work(config) * epochs_left(config, state)


def disk_bytes(config: RunConfig) -> int:
    """What a finished run keeps: float32 weights at three moments, and its rows."""
    return len(MOMENTS) * 4 * count_parameters(config) + 40_000 + 100 * config.max_epochs


def timings(runs: Iterable[Run], states: Mapping[str, RunState]) -> list[Timing]:
    found = []
    for run in runs:
        state = states[run.run_id]
        if state.state in ("converged", "max_epochs"):
            found.append(
                Timing(run, state.row["train_seconds"] / state.epoch, state.row["measure_seconds"], state.epoch)
            )
        elif not state.row and state.attempt.get("seconds"):
            found.append(Timing(run, state.attempt["seconds"] / state.epoch))
    return found


def estimate(runs: Iterable[Run], states: Mapping[str, RunState], timed: list[Timing]) -> Seconds:
    """The time that unfinished `runs` need, each judged by the timed runs of its group, or failing that by all."""
    by_group: dict[str, list[Timing]] = defaultdict(list)
    for timing in timed:
        by_group[timing.run.group].append(timing)
    peers = cache(lambda group: _Peers(by_group.get(group) or timed, are_alike=group in by_group))
    total, lengths_are_known = np.zeros(3), True
    for run in runs:
        state, known = states[run.run_id], peers(run.group)
        epochs = known.measuring * any(r.name not in FREE_MEASURES for r in set(run.measures) - state.measures)
        if not state.row:
            epochs = epochs + np.clip(known.length(run.config), state.epoch + 1, run.config.max_epochs) - state.epoch
            lengths_are_known &= bool(known.lengths) or not run.config.milestone
        total += epochs * known.pace(epoch_work(run.config))
    least, likely, most = total.tolist()
    return Seconds(least, likely, most, lengths_are_known)


class _Peers:
    """Every figure is an array: least, likely, most."""

    def __init__(self, timed: list[Timing], are_alike: bool) -> None:
        paces: dict[float, list[float]] = defaultdict(list)
        lengths: dict[float, list[int]] = defaultdict(list)
        for timing in timed:
            paces[epoch_work(timing.run.config)].append(timing.epoch_seconds)
            if timing.epochs and are_alike:
                lengths[timing.run.config.lr].append(timing.epochs)
        self.works = sorted(paces)
        self.paces = [median(paces[work]) for work in self.works]
        self.lengths = {lr: np.percentile(epochs, [0, 50, 100]) for lr, epochs in lengths.items()}
        ratios = [t.measure_seconds / t.epoch_seconds for t in timed if t.measure_seconds is not None]
        self.measuring = np.percentile(ratios, [0, 50, 100]) if ratios else MEASURING_EPOCHS

    def pace(self, work: float) -> np.ndarray:
        """Seconds an epoch. Past the sizes timed, it lies between not changing and changing in step with the work."""
        if self.works[0] <= work <= self.works[-1]:
            return math.exp(np.interp(math.log(work), np.log(self.works), np.log(self.paces))) * SPREAD
        nearest = 0 if work < self.works[0] else -1
        return np.sort((work / self.works[nearest]) ** np.array([0, 0.75, 1])) * self.paces[nearest] * SPREAD

    def length(self, config: RunConfig) -> np.ndarray:
        """Epochs: like those at the nearest learning rate, and at the extreme inversely proportional to it."""
        if not config.milestone:
            return np.full(3, config.max_epochs)
        if not self.lengths:
            return np.array([1, config.max_epochs, config.max_epochs])
        nearest = min(self.lengths, key=lambda lr: abs(math.log(lr / config.lr)))
        return self.lengths[nearest] * np.sort((nearest / config.lr) ** np.array([0, 0.5, 1])) * [0.7, 1, 1.5]
