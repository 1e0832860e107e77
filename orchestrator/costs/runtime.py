"""What runs will cost, in work, time and disk."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from statistics import median
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from gensweep.format.layout import MOMENTS
from gensweep.worker.config import FULLY_CONNECTED, THESIS_MEASURES, MeasureRequest, Run, RunConfig
from gensweep.worker.data.cache import describe
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.inputs import outputs_of
from gensweep.worker.measures import MEASURES
from gensweep.worker.networks import NETWORKS, architecture, build_network, count_parameters
from gensweep.worker.store.survey import RunState

# What the thesis's measures cost, in epochs, until a run has been measured.
MEASURING_EPOCHS = np.array([2, 5, 9])
SPREAD = np.array([0.8, 1, 1.3])  # of an epoch's time, between runs and along one
OWN_PASSES = 3  # a guess at the cost of a user's measure

Work = Callable[[RunConfig], float]  # of an epoch


class Timing(NamedTuple):
    run: Run
    epoch_seconds: float
    measure_seconds: float | None = None  # for as much work as the thesis's seven
    epochs: int | None = None  # if it has ended


class Seconds(NamedTuple):
    """Of one device."""

    least: float
    likely: float
    most: float
    lengths_are_known: bool  # if not, `likely` takes some runs to need all their epochs


def epoch_work(config: RunConfig, data: str | None = None) -> float:
    """Roughly, the multiply-adds of a forward pass over the training set."""
    info = describe(config.dataset_spec, data)
    return _example_work(architecture(config), info) * config.views * trained_on(config, info)


def trained_on(config: RunConfig, info: DatasetInfo) -> int:
    return config.train_size + config.confusion_size if config.train_size else info.train_examples


@cache
def _example_work(config: RunConfig, info: DatasetInfo) -> float:
    if config.model not in NETWORKS:
        network = build_network(config, torch.device("cpu"), info).eval()
        with FlopCounterMode(display=False) as counter:
            outputs_of(network, info.some_inputs(2))  # it may not take a single example
        return max(1, counter.get_total_flops() / 4)  # two examples, and two operations a multiply-add
    if config.model in FULLY_CONNECTED:
        return count_parameters(config, info)
    # With convolutions the three stages cost the same, and the last has 16/21 of the weights and 1/16 of the pixels.
    return count_parameters(config, info) * (math.prod(info.shape[:2]) / 7)


def measuring_work(measures: Iterable[MeasureRequest]) -> float:
    """As a multiple of the thesis's seven."""
    passes = sum(MEASURES[request.name].passes if request.name in MEASURES else OWN_PASSES for request in measures)
    return passes / sum(MEASURES[name].passes for name in THESIS_MEASURES)


def can_converge(config: RunConfig) -> bool:
    return bool(config.milestone) or config.stop_on == "error"


def epochs_left(config: RunConfig, state: RunState) -> int:
    return 0 if state.is_trained else config.max_epochs - state.epoch


def most_work(config: RunConfig, state: RunState, data: str | None = None) -> float:
    return epoch_work(config, data) * epochs_left(config, state)


def disk_bytes(config: RunConfig, data: str | None = None) -> int:
    """What a finished run keeps: float32 weights at three moments, and its rows."""
    return (
        len(MOMENTS) * 4 * count_parameters(config, describe(config.dataset_spec, data))
        + 40_000
        + 100 * config.max_epochs
    )


def timings(runs: Iterable[Run], states: Mapping[str, RunState]) -> list[Timing]:
    found = []
    for run in runs:
        state = states[run.run_id]
        if state.state in ("converged", "max_epochs"):
            work = measuring_work(state.measures or run.measures)
            measuring = state.row["measure_seconds"] / work if work else None
            found.append(Timing(run, state.row["train_seconds"] / state.epoch, measuring, state.epoch))
        elif not state.row and state.attempt.get("seconds"):
            found.append(Timing(run, state.attempt["seconds"] / state.epoch))
    return found


def estimate(
    runs: Iterable[Run], states: Mapping[str, RunState], timed: list[Timing], work_of: Work = epoch_work
) -> Seconds:
    """The time that unfinished `runs` need, each judged by the timed runs of its group, or failing that by all."""
    by_group: dict[str, list[Timing]] = defaultdict(list)
    for timing in timed:
        by_group[timing.run.group].append(timing)
    peers = cache(lambda group: _Peers(by_group.get(group) or timed, group in by_group, work_of))
    total, lengths_are_known = np.zeros(3), True
    for run in runs:
        state, known = states[run.run_id], peers(run.group)
        epochs = known.measuring * measuring_work(set(run.measures) - state.measures)
        if not state.is_trained:
            epochs = epochs + np.clip(known.length(run.config), state.epoch + 1, run.config.max_epochs) - state.epoch
            lengths_are_known &= bool(known.lengths) or not can_converge(run.config)
        total += epochs * known.pace(work_of(run.config))
    least, likely, most = total.tolist()
    return Seconds(least, likely, most, lengths_are_known)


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
        if not can_converge(config):
            return np.full(3, config.max_epochs)
        if not self.lengths:
            return np.array([1, config.max_epochs, config.max_epochs])
        nearest = min(self.lengths, key=lambda lr: abs(math.log(lr / config.lr)))
        return self.lengths[nearest] * np.sort((nearest / config.lr) ** np.array([0, 0.5, 1])) * [0.7, 1, 1.5]
