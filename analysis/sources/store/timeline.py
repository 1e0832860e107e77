"""A store's snapshots as columns such as `margin@2`, `gap@2` and `epochs@loss=0.1`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gensweep.analysis.sources.source import REACHED, STANDARD_ERROR
from gensweep.analysis.sources.store.files import Record
from gensweep.analysis.sources.store.measures import NOT_MEASURED, MeasureColumns, sentences, why_null
from gensweep.analysis.wording import counted, first_few
from gensweep.format.snapshots import FINAL, Milestone, Snapshot, epochs_among, milestones_among

_OUTCOMES = ("train_loss", "train_accuracy", "test_loss", "test_accuracy", "gap")
Wanted = set[tuple[str, Snapshot]]  # measures by name, each with a time


class Timeline(NamedTuple):
    columns: list[str]
    cells: dict[str, Record]  # by run
    notes: list[str]


@dataclass(frozen=True)
class _Path:
    """What the store has of one run through its training."""

    result: Record
    snapshots: dict[Snapshot, Record]
    values: dict[int, dict[str, Record]]  # by epoch and column; the last epoch's are the final ones

    @property
    def last(self) -> int:
        return self.result["epochs"]

    def epoch_at(self, time: Snapshot) -> int | None:
        """The epoch that stands for it. None for a milestone that it missed, or that it has no row for."""
        return min(time, self.last) if isinstance(time, int) else self.snapshots.get(time, {}).get("epoch")

    def has_missed(self, time: Snapshot) -> bool:
        return time in self.snapshots and self.snapshots[time]["epoch"] is None

    def outcomes_at(self, time: Snapshot) -> Record | None:
        epoch = self.epoch_at(time)
        if epoch is None:
            return None
        if epoch == self.last:
            return self.result
        return next((row for row in self.snapshots.values() if row["epoch"] == epoch), None)

    def values_at(self, time: Snapshot) -> dict[str, Record]:
        epoch = self.epoch_at(time)
        return {} if epoch is None else self.values.get(epoch, {})

    def is_only_name(self, time: Snapshot) -> bool:
        """Whether values at that epoch can only have been taken for the sake of `time`."""
        epoch = self.epoch_at(time)
        return epoch != self.last and all(name == time or row["epoch"] != epoch for name, row in self.snapshots.items())


def timeline(
    results: dict[str, Record],
    snapshots: dict[str, list[Record]],
    final: dict[str, list[Record]],
    earlier: dict[str, list[Record]],
    listed: list[Record],
    columns: MeasureColumns,
) -> Timeline:
    """`final` and `earlier` are each run's measures at its end and before, and `listed` store.json's runs."""
    paths = {
        run_id: _path(result, snapshots.get(run_id, []), final.get(run_id, []), earlier.get(run_id, []), columns)
        for run_id, result in results.items()
        if result.get("epochs") and result["state"] != "diverged"
    }
    longest = max((path.last for path in paths.values()), default=0)
    plans = {(tuple(run["measures"]), tuple(run["measure_at"])) for run in listed}
    planned = {(name, time) for names, named in plans for time in _spelt_out(named, longest) for name in names}
    times = _in_order({time for _, time in planned}.union(*(path.snapshots for path in paths.values())))
    measured = _measured(list(paths.values()), times, planned, columns)
    cells = {run_id: _cells(path, measured) for run_id, path in paths.items()}

    values = [f"{column}@{time}" for column in columns.settings for time in times if column in measured[time]]
    filled = set().union(*cells.values())
    # Without this column, an empty `epochs@` says that the run never got there.
    unsure = [time for time in milestones_among(times) if any(time not in path.snapshots for path in paths.values())]
    names = [
        *(f"epochs@{time}" for time in milestones_among(times)),
        *(f"{REACHED}@{time}" for time in unsure),
        *(f"{outcome}@{time}" for outcome in _OUTCOMES for time in times),
        *values,
        *(name + STANDARD_ERROR for name in values if name + STANDARD_ERROR in filled),
    ]
    scored = {time: measured[time].intersection(columns.scored) for time in times}
    # A group that the sweep does not measure through training lacks nothing, whatever it plans for the others.
    followed = {run["run_id"] for run in listed if set(run["measure_at"]) - {FINAL}}
    exempt = {run["run_id"] for run in listed} - followed if followed else set()
    expected = [path for run_id, path in paths.items() if run_id not in exempt or path.snapshots]
    notes = [*_missing_snapshots(expected, times), *_missing_values(expected, scored)]
    return Timeline(names, cells, notes)


def _path(
    result: Record, snapshots: list[Record], final: list[Record], earlier: list[Record], columns: MeasureColumns
) -> _Path:
    values: dict[int, dict[str, Record]] = defaultdict(dict)
    for row in earlier:
        values[row["epoch"]] |= dict.fromkeys(columns.of(row), row)
    values[result["epochs"]] = {name: row for row in final for name in columns.of(row)}
    return _Path(result, {row["milestone"] or row["epoch"]: row for row in snapshots}, dict(values))


def _spelt_out(named: tuple[Snapshot, ...], longest: int) -> list[Snapshot]:
    """`log` ends with the longest run, and an epoch that is named counts even if no run lasted so long."""
    return [*epochs_among(named, longest), *(time for time in named if isinstance(time, int)), *milestones_among(named)]


def _in_order(times: set[Snapshot]) -> list[Snapshot]:
    """Epochs first, then milestones in the order in which a run passes them."""
    milestones = sorted(map(Milestone.from_name, milestones_among(times)), key=lambda m: (m.quantity, -m.value))
    return [*sorted(time for time in times if isinstance(time, int)), *(milestone.name for milestone in milestones)]


def _measured(
    paths: list[_Path], times: list[Snapshot], planned: Wanted, columns: MeasureColumns
) -> dict[Snapshot, set[str]]:
    """The measures that have a column at each time.

    A run that reached a milestone at epoch 2 has values there, but a column of such runs alone would mislead.
    """
    ever = {name for path in paths for epoch, values in path.values.items() if epoch < path.last for name in values}
    measured = {}
    for time in times:
        found = set().union(*(path.values_at(time) for path in paths if path.is_only_name(time)))
        if reached := [path.values_at(time) for path in paths if path.epoch_at(time) is not None]:
            found |= ever.intersection(*reached)
        for variants in (columns.newest[name] for name, at in planned if at == time):
            if found.isdisjoint(variants):
                found.update(variants)
        measured[time] = found
    return measured


def _cells(path: _Path, measured: dict[Snapshot, set[str]]) -> Record:
    cells: Record = {}
    for time, columns in measured.items():
        if isinstance(time, str):
            cells[f"epochs@{time}"] = path.epoch_at(time)
            if time in path.snapshots:
                cells[f"{REACHED}@{time}"] = int(not path.has_missed(time))
        if outcomes := path.outcomes_at(time):
            cells |= {f"{name}@{time}": outcomes.get(name) for name in _OUTCOMES}
        for column, row in path.values_at(time).items():
            if column in columns:
                cells[f"{column}@{time}"] = row["value"]
                if row.get("standard_error") is not None:
                    cells[f"{column}@{time}{STANDARD_ERROR}"] = row["standard_error"]
    return cells


def _missing_snapshots(paths: list[_Path], times: list[Snapshot]) -> Iterator[str]:
    missed = Counter(time for time in times for path in paths if path.has_missed(time))
    if missed:
        counts = first_few((f"{time} by {counted(count, 'run')}" for time, count in missed.items()), 5)
        yield f"Never reached, so without values there: {counts}."
    lacking = [[time for time in times if not path.has_missed(time) and not path.outcomes_at(time)] for path in paths]
    if count := sum(map(bool, lacking)):
        named = first_few(map(str, _in_order(set().union(*lacking))), 5)
        yield f"Snapshots that others have are missing for {counted(count, 'run')} (at {named})."


def _missing_values(paths: list[_Path], measured: dict[Snapshot, set[str]]) -> list[str]:
    """Leaves out nulls before training, which are expected, and what the note on final values says already."""
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for path in paths:
        final = {column: why_null(row) for column, row in path.values[path.last].items()}
        found = set()
        for time, columns in measured.items():
            if path.has_missed(time):
                continue
            rows = path.values_at(time)
            found |= {(column, NOT_MEASURED) for column in columns - rows.keys()}
            if path.epoch_at(time) != 0:
                nulls = ((column, why) for column in columns & rows.keys() if (why := why_null(rows[column])))
                found |= {(column, why) for column, why in nulls if why != final.get(column)}
        for column, why in sorted(found):
            reasons[column][why] += 1
    return sentences(dict(sorted(reasons.items())), lambda counts: "no value at some snapshots")
