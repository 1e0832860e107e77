"""A source's quantities through training: which are ranked, which are only drawn, and their values in a group."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.cells import is_missing, level
from gensweep.analysis.sources.columns import find, folded, variants
from gensweep.analysis.sources.source import Source
from gensweep.analysis.sources.trackers import without_prefix
from gensweep.analysis.study.schema import Group, Score, Trajectories, Trajectory
from gensweep.analysis.study.timed_columns import NONE, TimedColumns, find_timed_columns, in_order
from gensweep.analysis.wording import counted, first_few
from gensweep.format.columns import OUTCOMES
from gensweep.format.snapshots import Snapshot, milestones_among

_SPLITS = {"train": "train(ing)?", "test": "test|val|valid|validation|eval"}
_QUANTITIES = {"accuracy": "acc|accuracy", "error": "err|error", "loss": "loss"}
_GAP = re.compile(r"((gen|generali[sz]ation)_)?gap")
_EPOCHS = "epochs"


@dataclass(frozen=True)
class TimedTable:
    quantities: dict[str, TimedColumns]
    lengths: pd.Series  # each run's epochs; NaN where they are not known
    reached: pd.DataFrame  # by milestone, the epoch at which each run reached it
    columns: list[str]  # all that speak of a snapshot

    @classmethod
    def of(cls, source: Source, options: ReportOptions) -> "TimedTable":
        runs, found = source.runs, find_timed_columns(source, options.epoch_columns)
        columns = [column for each in found.values() for column in (*each.at.values(), *each.spare)]
        counts = [name for name in found if folded(without_prefix(name)) == _EPOCHS]
        reached = {at: _epochs(runs[column]) for name in counts for at, column in found[name].at.items()}
        candidates = [_EPOCHS] if _EPOCHS in runs else variants(_EPOCHS, list(runs))
        lengths = _epochs(runs[candidates[0]]) if len(candidates) == 1 else pd.Series(np.nan, runs.index)
        return cls(
            {name: each for name, each in found.items() if name not in counts},
            lengths,
            pd.DataFrame({name: reached[name] for name in milestones_among(reached)}, runs.index),
            columns,
        )

    def applied_to(self, source: Source) -> Source:
        """With no snapshot among its measures, and final values in the empty cells of runs that had stopped."""
        filled = {}
        for each in self.quantities.values():
            for epoch, column in each.at.items():
                if each.final and isinstance(epoch, int):
                    cells = source.runs[column]
                    filled[column] = cells.mask(
                        cells.map(is_missing) & (self.lengths <= epoch), source.runs[each.final]
                    )
        runs = pd.DataFrame({**source.runs, **filled}) if filled else source.runs
        timed = set(self.columns)
        return replace(source, runs=runs, measures=[name for name in source.measures if name not in timed])

    def without_final_value(self, runs: pd.DataFrame) -> list[str]:
        """The measures that were taken at snapshots only."""
        return [
            name
            for name, each in self.quantities.items()
            if not _score(name) and (each.final is None or runs[each.final].map(is_missing).all())
        ]

    def ranked(self, chosen: Collection[str], named: Sequence[str]) -> list[str]:
        """Those of the chosen measures. A score such as test_accuracy must be named in full, in --measures."""
        if not named:  # `parameters` is an outcome of runs.csv, and a measure where it has snapshots
            wanted = {*chosen, *OUTCOMES}
            return [name for name, each in self.quantities.items() if {name, each.final} & wanted and not _score(name)]
        in_full = {find(name, list(chosen)) for name in named}
        names = {each.final: name for name, each in self.quantities.items()} | {name: name for name in self.quantities}
        return list(dict.fromkeys(names[n] for n in chosen if n in names and (n in in_full or not _score(names[n]))))

    def trajectories(
        self,
        runs: pd.DataFrame,
        ranked: list[str],
        taken: Collection[str],
        read: Callable[[pd.Series], pd.Series],
    ) -> Trajectories:
        """Of all runs. `taken` are the columns with another part to play, and `read` refuses what is no number."""

        def values(name: str, read: Callable[[pd.Series], pd.Series], skipped: Collection[str]) -> Trajectory:
            each = self.quantities[name]
            at = {snapshot: read(runs[column]) for snapshot, column in each.at.items() if column not in skipped}
            final = read(runs[each.final]) if each.final else pd.Series(np.nan, runs.index)
            return Trajectory(name, at, final, each.final)

        scores = {name: score for name in self.quantities if (score := _score(name))}
        return Trajectories(
            measures=[values(name, read, taken) for name in ranked],
            scores=[(score, values(name, _known, ())) for name, score in scores.items()],
            lengths=self.lengths,
            reached=self.reached,
        )


def of_runs(everyone: Trajectories, rows: pd.Index) -> Trajectories:
    """A group's part, without the snapshots that were taken only in other groups."""
    lengths = everyone.lengths[rows]

    def part(whole: Trajectory) -> Trajectory:
        at = {snapshot: values[rows] for snapshot, values in whole.at.items()}
        at = {snapshot: values for snapshot, values in at.items() if _was_taken(snapshot, values, lengths)}
        # With no measuring at the end, the runs that stopped before some snapshot still have a final value.
        longer = lengths > max((snapshot for snapshot in at if isinstance(snapshot, int)), default=np.inf)
        has_end = not longer.any() or whole.final[rows][longer].notna().any()
        return Trajectory(whole.name, at, whole.final[rows], whole.final_column if has_end else None)

    return Trajectories(
        measures=[each for each in map(part, everyone.measures) if each.at],
        scores=[(score, each) for score, whole in everyone.scores if (each := part(whole)).at],
        lengths=lengths,
        reached=everyone.reached.loc[rows],
    )


def _was_taken(snapshot: Snapshot, values: pd.Series, lengths: pd.Series) -> bool:
    """The final values of the quickest runs alone are no sample of an epoch."""
    has_value = ~np.isnan(values.to_numpy())
    if isinstance(snapshot, int) and (going_on := ~(lengths.to_numpy() < snapshot)).any():
        ended_there = lengths.to_numpy() == snapshot
        return bool(has_value[going_on if ended_there[going_on].all() else going_on & ~ended_there].any())
    return bool(has_value.any())


def _score(name: str) -> Score | None:
    plain = re.sub(r"[\W_]+", "_", folded(without_prefix(name)))
    for split, splits in _SPLITS.items():
        for quantity, words in _QUANTITIES.items():
            if re.fullmatch(f"({splits})_?({words})|({words})_({splits})", plain):
                return Score(quantity, is_training=split == "train")
    return Score("gap", is_training=False) if _GAP.fullmatch(plain) else None


def _known(column: pd.Series) -> pd.Series:
    """NaN for all but a number, since a column that is not scored is never a reason to refuse a table."""
    return pd.Series([cell if isinstance(cell, float) else np.nan for cell in map(level, column)], column.index, float)


def _epochs(column: pd.Series) -> pd.Series:
    return _known(column).where(lambda epochs: np.isfinite(epochs) & (epochs >= 0))


def describe_columns(timed: TimedTable, measures: Sequence[str], options: ReportOptions) -> Iterator[str]:
    """How a table's columns with an @ were read."""
    if timed.quantities:
        snapshots = sorted({at for each in timed.quantities.values() for at in each.at}, key=in_order)
        remedy = "" if options.epoch_columns else f" If those are no epochs, give --epoch-columns {NONE}."
        yield (
            f"Taken as values through training: {first_few(timed.quantities, 40)}; "
            f"at {first_few(map(str, snapshots), 20)}.{remedy}"
        )
    doubtful = [name for name in measures if re.search(r".@.*\d", name) and name not in timed.columns]
    if doubtful and not options.epoch_columns:
        yield (
            f"Taken as ordinary measures, not as values at an epoch: {first_few(doubtful, 12)}; "
            "--epoch-columns names those that are, such as margin@2."
        )


def describe_trajectories(groups: Sequence[Group]) -> Iterator[str]:
    parts = [group.trajectories for group in groups if group.trajectories.snapshots]
    ranked = {each.name for part in parts for each in part.measures}
    if drawn := dict.fromkeys(each.name for part in parts for _, each in part.scores if each.name not in ranked):
        yield f"Drawn through training, and ranked only if --measures names them: {first_few(drawn, 12)}."
    epochs = sorted({at for part in parts for at in part.snapshots if isinstance(at, int)})
    stopped = {epoch: sum(part.standing_in(epoch) for part in parts) for epoch in epochs}
    if counts := [f"{counted(count, 'run')} at epoch {epoch}" for epoch, count in stopped.items() if count]:
        yield f"Stopped earlier, and so standing with their final value: {first_few(counts, 20)}."
    if epochs and (unknown := sum(part.lengths.isna().sum() for part in parts)):
        yield (
            f"No number of epochs is known for {counted(unknown, 'run')}, so an empty cell at an epoch is missing, "
            f"and the share of training is unknown; a column {_EPOCHS!r} gives it."
        )


def describe_milestones(groups: Sequence[Group]) -> Iterator[str]:
    """For a table. A store's reader says it better, as it can tell a missed milestone from a missing snapshot."""
    for milestone in dict.fromkeys(name for group in groups for name in group.trajectories.reached):
        missed = {group.name: group.trajectories.reached[milestone].isna() for group in groups if len(group.gap)}
        some = [each for each in missed.values() if not each.all()]
        if count := sum(each.sum() for each in some):
            runs = counted(sum(map(len, some)), "run")
            yield f"Never reached {milestone}, and so without a value there: {count} of {runs}."
        if none := [name for name, each in missed.items() if each.all()]:
            runs = counted(sum(len(missed[name]) for name in none), "run")
            yield f"Never reached {milestone}, or took no snapshot there: all {runs} of {first_few(none, 8)}."
