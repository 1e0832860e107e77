"""What a run with a result still lacks of its snapshots and measures. A plan and a worker go by the same answer."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from gensweep.format.snapshots import FINAL, LOG, Snapshot, epochs_among, milestones_among
from gensweep.worker.config import MeasureRequest, Run
from gensweep.worker.store.store import Row


@dataclass(frozen=True)
class Holdings:
    """What the store has of such a run."""

    epochs: int | None  # that it was trained for; None if it is imported
    has_diverged: bool
    weights: Collection[int]  # the epochs whose weights are there
    snapshots: Mapping[Snapshot, int | None]  # those with a row, and their epochs: None for a milestone never reached
    measures: Mapping[Snapshot, Collection[MeasureRequest]]  # by epoch, and under FINAL

    def lacking_snapshots(self, run: Run) -> list[Snapshot]:
        """Those without a row, or without weights. A run that diverged has no gap, and so needs none."""
        if not self.epochs or self.has_diverged or not run.snapshots:
            return []
        wanted = _snapshots_up_to(run.snapshots, self.epochs)
        return [name for name in wanted if name not in self.snapshots or not self._has_weights(self.snapshots[name])]

    def epochs_to_repeat(self, run: Run) -> int:
        """How far it must be trained again for those, at most: a milestone's epoch may not be known yet."""
        last = self.epochs or 0
        epochs = (name if isinstance(name, int) else self.snapshots.get(name) for name in self.lacking_snapshots(run))
        return max((last if epoch is None else epoch for epoch in epochs if epoch not in self.weights), default=0)

    def lacking_measures(self, run: Run) -> dict[Snapshot, list[MeasureRequest]]:
        """By time: FINAL, an epoch, or a milestone whose epoch is not known yet."""
        held = {time: frozenset(self.measures.get(time, ())) for time in self._times(run)}
        # Most times have the same measures, so each set is compared once.
        lacking = {taken: [each for each in run.measures if each not in taken] for taken in set(held.values())}
        return {time: list(lacking[taken]) for time, taken in held.items() if lacking[taken]}

    def _times(self, run: Run) -> tuple[Snapshot, ...]:
        if not self.epochs or self.has_diverged or run.measure_at == (FINAL,):
            return (FINAL,)
        reached = tuple(self.snapshots.get(name, name) for name in milestones_among(run.measure_at))
        return _times_up_to(run.measure_at, reached, self.epochs)

    def _has_weights(self, epoch: int | None) -> bool:
        return epoch is None or epoch in self.weights


# These two are cached because a plan asks for every run, and most runs have the same answer.
@lru_cache(maxsize=4096)
def _snapshots_up_to(snapshots: tuple[Snapshot, ...], last: int) -> tuple[Snapshot, ...]:
    return (*epochs_among(snapshots, last), *milestones_among(snapshots))


@lru_cache(maxsize=4096)
def _times_up_to(
    measure_at: tuple[Snapshot, ...], reached: tuple[Snapshot | None, ...], last: int
) -> tuple[Snapshot, ...]:
    """A run stands with its final value at its last epoch, and at every later one.

    `reached` has each milestone's epoch: None if it was never reached, and its name if that is not known yet.
    """
    named = [*measure_at, *(time for time in reached if time is not None)]
    times: tuple[Snapshot, ...] = (*epochs_among(named, last - 1), *(time for time in reached if isinstance(time, str)))
    has_final = any(time in (FINAL, LOG) or (isinstance(time, int) and time >= last) for time in named)
    return (FINAL, *times) if has_final else times


def snapshot_epochs(rows: Iterable[Row]) -> dict[Snapshot, int | None]:
    """From a run's rows in `snapshots`."""
    return {row["milestone"] or row["epoch"]: row["epoch"] for row in rows}


def measures_by_epoch(rows: Iterable[Row]) -> dict[Snapshot, frozenset[MeasureRequest]]:
    """From a run's rows in `snapshot_measures`."""
    taken: dict[Snapshot, set[MeasureRequest]] = defaultdict(set)
    for row in rows:
        taken[row["epoch"]].add(MeasureRequest(row["measure"], row["settings"]))
    return {epoch: frozenset(requests) for epoch, requests in taken.items()}
