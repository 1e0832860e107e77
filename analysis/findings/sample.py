"""The runs behind one row, as ranks and in an order that owes nothing to the order of the table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gensweep.analysis.statistics.counts import UndefinedStatistic, crossed, pair_counts, ranks
from gensweep.analysis.statistics.draws import ENUMERATED, LEAST_UNITS, SEED, resamples, shuffles
from gensweep.analysis.statistics.weighted_counts import weighted_counts
from gensweep.analysis.study import Group

LARGE = 1000  # above this many runs, fewer draws are taken


@dataclass(frozen=True)
class GroupArrays:
    """A group's design as arrays, made once for all its measures."""

    gap: np.ndarray
    cells: dict[str, np.ndarray]
    settings: list[np.ndarray]  # the same hyper-parameters before binning
    configurations: np.ndarray
    test_examples: np.ndarray | None
    seed: int = SEED
    gap_is_loss: bool = False
    binned: Sequence[np.ndarray] = ()  # each binned hyper-parameter's own values; NaN for a word
    beyond: Sequence[np.ndarray] = ()  # the columns of --beyond
    seeds: Sequence[np.ndarray] = ()

    @classmethod
    def of(cls, group: Group) -> "GroupArrays":
        return cls(
            gap=group.gap.to_numpy(float),
            cells={str(name): _codes(values) for name, values in group.hparams.items()},
            settings=[_codes(values) for _, values in group.raw_hparams.items()],
            configurations=group.configurations.to_numpy(int),
            test_examples=None if group.test_examples is None else group.test_examples.to_numpy(float),
            gap_is_loss=group.gap_is_loss,
            binned=[pd.to_numeric(group.raw_hparams[name], errors="coerce").to_numpy(float) for name in group.binned],
            beyond=[values.to_numpy(float) for _, values in group.beyond.items()],
            seeds=[codes.to_numpy(int) for _, codes in group.seeds.items()],
        )

    @cached_property
    def place(self) -> np.ndarray:
        return crossed(ranks(self.gap), *self.settings, *self.cells.values())


def _codes(values: pd.Series) -> np.ndarray:
    return ranks(np.array([str(value + 0.0 if isinstance(value, float) else value) for value in values], dtype=str))


def _tie_breaker(values: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Ranks of the values, turned so that negating a measure leaves the draws as they were."""
    rising = ranks(values)
    falling = rising.max(initial=0) - rising
    lean = np.bincount(place, rising - falling)
    return falling if lean.any() and lean[lean != 0][0] < 0 else rising


class Sample:
    """The runs that have every one of some columns. A unit, which is drawn or shuffled whole, is a configuration."""

    def __init__(self, arrays: GroupArrays, *columns: np.ndarray) -> None:
        rows = np.flatnonzero(~np.isnan(columns).any(axis=0))
        self.arrays, self.runs = arrays, len(rows)
        self.configurations = len(np.unique(arrays.configurations[rows]))
        labels = arrays.configurations[rows] if self.configurations >= LEAST_UNITS else np.arange(len(rows))
        place = arrays.place[rows]
        exact = crossed(place, *(_tie_breaker(column[rows], place) for column in columns))
        members = defaultdict(list)
        for run in np.argsort(exact, kind="stable").tolist():
            members[labels[run]].append(run)
        units = sorted(members.values(), key=lambda runs: (len(runs), place[runs].tolist(), exact[runs].tolist()))

        self.rows = rows[[run for unit in units for run in unit]]
        self.sizes = tuple(map(len, units))
        self.columns = [ranks(column[self.rows]) for column in columns]
        self.gap = ranks(arrays.gap[self.rows])
        self.whole = np.zeros(self.runs, dtype=int)
        cells = {name: ranks(values[self.rows]) for name, values in arrays.cells.items()}
        self.cells = {name: values for name, values in cells.items() if values.any()}

    @cached_property
    def within_bins(self) -> dict[str, np.ndarray]:
        """The values themselves, as ranks, of each hyper-parameter that varies within one of its cells."""
        settings = dict(zip(self.arrays.cells, self.arrays.settings, strict=False))
        values = {name: ranks(settings[name][self.rows]) for name in self.cells if name in settings}
        return {name: each for name, each in values.items() if each.max() > self.cells[name].max()}

    @property
    def can_resample(self) -> bool:
        return len(self.sizes) >= LEAST_UNITS

    @property
    def weights(self) -> np.ndarray:
        return resamples(self.sizes, 400 if self.runs > LARGE else 1000, self.arrays.seed)

    def resampled(self, measure: np.ndarray, target: np.ndarray, cells: np.ndarray) -> np.ndarray:
        units = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return weighted_counts(measure, target, cells, units, self.weights)

    @property
    def orders(self) -> np.ndarray:
        return shuffles(
            self.sizes, 1000 if self.runs > LARGE else 2000 if self.runs > 100 else 10_000, self.arrays.seed
        )

    def shuffled(self, measure: np.ndarray) -> np.ndarray:
        return measure.astype(np.int32)[self.orders]

    def tests_to_survive(self, tests: int) -> int:
        """Where every order is tried, the p-value is exact, and no tail may lower it."""
        return 1 if self.runs <= ENUMERATED else tests

    def fewer(self, shuffled: np.ndarray) -> np.ndarray:
        """Those of the shuffles that the statistics of cells use, as they cost more."""
        return shuffled if self.runs <= ENUMERATED else shuffled[: 200 if self.runs > LARGE else 1000]

    def counts(self, measure: np.ndarray, target: np.ndarray) -> np.ndarray:
        return pair_counts(np.atleast_2d(measure), target, self.whole)

    def require_order(self, measure: np.ndarray, target: np.ndarray, name: str = "the gap") -> None:
        # The formulas give 0 for a constant, which would read as a finding.
        if self.runs < 2:
            raise UndefinedStatistic("fewer than two runs have a value")
        if not measure.any():
            raise UndefinedStatistic("the measure is the same in every run")
        if not target.any():
            raise UndefinedStatistic(f"{name} is the same in every run")
