"""A source's quantities through training: which are ranked, which are only drawn, and their values in a group."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.cells import is_missing, level
from gensweep.analysis.sources.columns import find, folded, variants
from gensweep.analysis.sources.source import REACHED, Source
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
_ROUNDING = 0.01  # two copies of a value may differ by this share


@dataclass(frozen=True)
class TimedTable:
    quantities: dict[str, TimedColumns]
    lengths: pd.Series  # each run's epochs; NaN where they are not known
    reached: pd.DataFrame  # by milestone, the epoch at which each run reached it
    missed: pd.DataFrame  # by milestone, whether each run is known never to have reached it
    columns: list[str]  # all that speak of a snapshot
    overrunning: pd.Series  # whether a run's values change after its last epoch, so that its length cannot be right

    @classmethod
    def of(cls, source: Source, options: ReportOptions) -> "TimedTable":
        runs, found = source.runs, find_timed_columns(source, options.epoch_columns)
        columns = [column for each in found.values() for column in (*each.at.values(), *each.spare)]
        counts = [name for name in found if folded(without_prefix(name)) == _EPOCHS]
        reached = {at: _epochs(runs[column]) for name in counts for at, column in found[name].at.items()}
        candidates = [_EPOCHS] if _EPOCHS in runs else variants(_EPOCHS, list(runs))
        lengths = _epochs(runs[candidates[0]]) if len(candidates) == 1 else pd.Series(np.nan, runs.index)
        quantities = {name: each for name, each in found.items() if name not in (*counts, REACHED)}
        overrunning = pd.Series(False, runs.index)
        if not source.is_store:
            for each in quantities.values():
                overrunning |= _changes_after_the_end(runs, each, lengths)
        epochs = pd.DataFrame({name: reached[name] for name in milestones_among(reached)}, runs.index)
        missed = epochs.isna()
        if REACHED in found:
            missed = missed.assign(**{str(at): _known(runs[name]) == 0 for at, name in found[REACHED].at.items()})
        return cls(quantities, lengths.mask(overrunning), epochs, missed, columns, overrunning)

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
            missed=self.missed,
        )


def _changes_after_the_end(runs: pd.DataFrame, each: TimedColumns, lengths: pd.Series) -> pd.Series:
    late = {at: _known(runs[name]).where(lengths < at) for at, name in each.at.items() if isinstance(at, int)}
    values = pd.DataFrame(late, runs.index, dtype=float)
    if each.final:
        values = values.assign(final=_known(runs[each.final]))
    return values.max(axis=1) - values.min(axis=1) > _ROUNDING * values.abs().max(axis=1)


def of_runs(everyone: Trajectories, rows: pd.Index) -> Trajectories:
    """A group's part, without the snapshots that were taken only in other groups."""
    lengths, reached = everyone.lengths[rows], everyone.reached.loc[rows]

    def part(whole: Trajectory) -> Trajectory:
        at = {snapshot: values[rows] for snapshot, values in whole.at.items()}
        at = {snapshot: values for snapshot, values in at.items() if _was_taken(snapshot, values, lengths)}
        # With no measuring at the end, the runs that stand with their final value at some snapshot still have one.
        standing = pd.Series(False, rows)
        for snapshot in at:
            standing |= lengths <= (snapshot if isinstance(snapshot, int) else reached.get(snapshot, np.nan))
        has_end = standing.all() or whole.final[rows][~standing].notna().any()
        return Trajectory(whole.name, at, whole.final[rows], whole.final_column if has_end else None)

    return Trajectories(
        measures=[each for each in map(part, everyone.measures) if each.at],
        scores=[(score, each) for score, whole in everyone.scores if (each := part(whole)).at],
        lengths=lengths,
        reached=reached,
        missed=everyone.missed.loc[rows],
    )


def without_an_end(everyone: Trajectories, part: Trajectories) -> set[str | None]:
    """The columns of final values that are not to be scored in the part's group."""
    names = {each.name for each in part.measures if each.final_column is None}
    return {each.final_column for each in everyone.measures if each.name in names}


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
    if rows := list(map(str, timed.overrunning.index[timed.overrunning])):
        yield (
            f"The values of {counted(len(rows), 'run')} go on changing after the number in {_EPOCHS!r} "
            f"(row {first_few(rows, 5)}), so it is not taken as their length; correct the one or the other."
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
    if counts := [f"{counted(count, 'run')} before epoch {epoch}" for epoch, count in stopped.items() if count]:
        yield f"A run that has stopped counts with its final value. Stopped: {first_few(counts, 20)}."
    if epochs and (unknown := sum(part.lengths.isna().sum() for part in parts)):
        yield (
            f"No number of epochs is known for {counted(unknown, 'run')}, so an empty cell at an epoch is missing, "
            f"and the share of training is unknown; a column {_EPOCHS!r} gives it."
        )


def describe_milestones(groups: Sequence[Group]) -> Iterator[str]:
    """For a table. A store's reader says it itself."""
    for milestone in dict.fromkeys(name for group in groups for name in group.trajectories.reached):
        parts = {group.name: group.trajectories for group in groups if len(group.gap)}
        missed = {name: part.missed[milestone] for name, part in parts.items()}
        if count := sum((part.reached[milestone].isna() & ~missed[name]).sum() for name, part in parts.items()):
            yield f"Without a snapshot at {milestone}, which they may have reached: {counted(count, 'run')}."
        some = [each for each in missed.values() if not each.all()]
        if count := sum(each.sum() for each in some):
            runs = counted(sum(map(len, some)), "run")
            yield f"Never reached {milestone}, and so without a value there: {count} of {runs}."
        if none := [name for name, each in missed.items() if each.all()]:
            runs = counted(sum(len(missed[name]) for name in none), "run")
            yield f"Never reached {milestone}, or took no snapshot there: all {runs} of {first_few(none, 8)}."
