"""What a study holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.source import UNGROUPED
from gensweep.format.snapshots import Snapshot
from gensweep.traits import Traits

LOSS_GAP = "test loss minus training loss"


def is_enough(having: int, runs: int) -> bool:
    """Whether so many runs with a value can speak for all of them."""
    return 4 * having >= 3 * runs


def in_group(name: str, groups: Sequence["Group"]) -> str:
    """The words " in NAME", or none if the runs are not grouped, where "in all" would read as a total."""
    return "" if [group.name for group in groups] == [UNGROUPED] else f" in {name}"


@dataclass(frozen=True)
class Trajectory:
    """One quantity through training. NaN where a run has no value."""

    name: str
    at: dict[Snapshot, pd.Series]  # the epochs in order, then the milestones
    final: pd.Series
    final_column: str | None  # None unless it was taken at the end too


class Score(NamedTuple):
    """What a column such as `test_acc` holds."""

    quantity: str  # "accuracy", "error", "loss" or "gap"
    is_training: bool


@dataclass(frozen=True)
class Trajectories:
    measures: list[Trajectory]  # those to rank
    scores: list[tuple[Score, Trajectory]]  # those to draw
    lengths: pd.Series  # each run's epochs; NaN where they are not known
    reached: pd.DataFrame  # by milestone, the epoch at which each run reached it; NaN if there is none
    missed: pd.DataFrame  # by milestone, whether each run never reached it, which one that lacks the snapshot may have

    @property
    def everything(self) -> list[Trajectory]:
        return self.measures + [each for _, each in self.scores]

    @property
    def snapshots(self) -> set[Snapshot]:
        return {snapshot for each in self.everything for snapshot in each.at}

    def passed_over(self, each: Trajectory) -> list[Snapshot]:
        """The snapshots at which too few runs have a value. Those that never reached a milestone need none there."""
        few = []
        for at, values in each.at.items():
            excused = 0 if isinstance(at, int) else (values.isna() & self.missed.get(at, True)).sum()
            if not is_enough(values.count(), len(values) - excused):
                few.append(at)
        return few

    def standing_in(self, epoch: int) -> int:
        """How many runs stopped before the epoch, and have a value there."""
        has_value = [each.at[epoch].notna() for each in self.everything if epoch in each.at]
        return int((pd.concat(has_value, axis=1).any(axis=1) & (self.lengths < epoch)).sum()) if has_value else 0


@dataclass(frozen=True)
class Group:
    """The runs that count in one table, in the source's order and under its index."""

    name: str
    gap: pd.Series  # finite, and with true ties exact
    hparams: pd.DataFrame  # the cells: a value, or the label of its bin
    measures: pd.DataFrame  # NaN where a run has no value
    tse_ema: pd.DataFrame  # a column for each of its variants, whether or not it is among the measures
    left_out: pd.Series  # the reason, for each of the group's other runs
    raw_hparams: pd.DataFrame  # before binning: floats where a column has only numbers (NaN if empty), else text
    configurations: pd.Series  # integer codes, equal for runs that differ only in seed
    seeds: pd.DataFrame  # integer codes, in a column for each kind of seed
    test_examples: pd.Series | None  # None unless it is known for every run
    gap_is_loss: bool  # whether the gap is LOSS_GAP
    trajectories: Trajectories
    beyond: pd.DataFrame  # the columns of --beyond as floats, NaN where empty; none by default

    @property
    def binned(self) -> list[str]:
        """The hyper-parameters whose cells are bins."""
        cells, values = (each.nunique(dropna=False) for each in (self.hparams, self.raw_hparams))
        return [str(name) for name in self.hparams if values[name] > cells[name]]


@dataclass(frozen=True)
class Study:
    runs: pd.DataFrame  # every run, with all the source's columns
    groups: list[Group]
    options: ReportOptions  # its `gap` and `group` are columns of `runs`
    heading: str  # a sentence that names the source
    notes: list[str]
    curves: pd.DataFrame  # run_id, epoch, loss; empty for a table
    provenance: dict[str, str]
    in_appendix_scales: bool = False  # true of the published runs alone
    measure_settings: dict[str, dict[str, Any]] = field(default_factory=dict)  # by column, where the source says
    traits: dict[str, Traits] = field(default_factory=dict)  # of the measures that declare any
    noise_curves: pd.DataFrame = field(default_factory=pd.DataFrame)  # as the source has them
    set_aside: pd.DataFrame = field(default_factory=pd.DataFrame)  # older versions' columns, for runs.csv alone
    copies: list[str] = field(default_factory=list)  # columns of `runs` such as `lr`, made from `config/lr`
    warnings: list[str] = field(default_factory=list)  # what the findings must not be read without
    held_out: frozenset[str] = frozenset()  # the measures that see the test set, or seem to, or restate the gap
    has_thesis_groups: bool = False
    unchosen: pd.Series = field(default_factory=pd.Series)  # the reason, for each row that --where leaves out

    @property
    def shows_thesis(self) -> bool:
        """Whether a reader is shown the thesis's verdicts, its tables and `tau_tse_ema`. Programs always get them."""
        return self.has_thesis_groups or self.options.thesis_tables or self.options.against == "thesis"

    def shows_tse_ema(self, group: Group) -> bool:
        return self.shows_thesis and not group.tse_ema.columns.empty
