"""A finished run's weights at any epoch: those that the store has, and those that training again gives."""

from collections.abc import Iterable
from functools import partial

from gensweep.format import layout
from gensweep.format.snapshots import Snapshot, milestones_among
from gensweep.worker.config import RunConfig
from gensweep.worker.data.loading import Data
from gensweep.worker.execution.repeating import Repetition
from gensweep.worker.execution.watch import SnapshotWatch
from gensweep.worker.store.heartbeat import Heartbeat, retry
from gensweep.worker.store.store import Result, remedy_for
from gensweep.worker.store.tensors import dump_tensors, parse_tensors
from gensweep.worker.training.trainer import Weights


class WeightsLost(Exception):
    """A measure needs weights that the store no longer has."""


class StoredWeights:
    """`loaded` are those of layout.MOMENTS that are whole. Only a launch makes those again, with the result."""

    def __init__(
        self, config: RunConfig, result: Result, loaded: dict[str, Weights], data: Data, heartbeat: Heartbeat
    ) -> None:
        self.config, self.data, self.heartbeat, self._loaded = config, data, heartbeat, loaded
        self._store = heartbeat.attempt.store
        self._folder = layout.weights_folder(heartbeat.attempt.run_id, result["runs"][0]["attempt"])
        self.last: int = result["runs"][0]["epochs"] or 0
        self._is_imported = not self.last
        self.repetition = Repetition(config, result, data, heartbeat)

    def at(self, moment: str) -> Weights:
        if moment in self._loaded:
            return self._loaded[moment]
        if moment in layout.MOMENTS:
            raise WeightsLost(f"its {moment}.pt is missing or damaged; {remedy_for(self._is_imported)}")
        return self.after(int(moment.removeprefix("epoch")))

    def after(self, epoch: int) -> Weights:
        if (moment := layout.moment_of(epoch, self.last)) in layout.MOMENTS:
            return self.at(moment)
        if not (weights := retry(partial(self._read, moment), self.heartbeat.patience)):
            weights = self.repetition.weights(epoch)
            self._keep(epoch, weights)
        return weights

    def epochs_kept(self) -> set[int]:
        names = retry(partial(self._store.entries, self._folder), self.heartbeat.patience)
        return {epoch for name in names if (epoch := layout.epoch_of(name, self.last)) is not None}

    def make(self, snapshots: Iterable[Snapshot], known: dict[Snapshot, int | None]) -> dict[Snapshot, int | None]:
        """See that their weights are there, by training again at most once, and return their epochs.

        `known` are the epochs of the milestones that have been found before.
        """
        names, course = list(snapshots), self.repetition.course
        at_end = SnapshotWatch(self.config, tuple(milestones_among(names)), self.data, self.last, course)
        at_end.is_snapshot(self.last, self.at("final"))
        found = {name: name for name in names if isinstance(name, int)} | at_end.milestones | known
        lacking = {epoch for name in names if (epoch := found.get(name))} - self.epochs_kept() - {1, self.last}
        watch = SnapshotWatch(self.config, (*lacking, *(name for name in names if name not in found)), self.data)
        for epoch in range(1, self.last + 1):
            if epoch > max(lacking, default=0) and None not in watch.milestones.values():
                break
            is_kept = layout.moment_of(epoch, self.last) in layout.MOMENTS
            weights = self.after(epoch) if is_kept else self.repetition.weights(epoch)
            if watch.is_snapshot(epoch, weights) and not is_kept:
                self._keep(epoch, weights)
        self.repetition.close()
        return {name: (found | watch.milestones)[name] for name in names}

    def _read(self, moment: str) -> Weights | None:
        weights = self._store.salvage(layout.weights_file(self._folder, moment), parse_tensors)
        self.heartbeat.attempt.check_ownership()  # a store that is away has not lost them
        return weights

    def _keep(self, epoch: int, weights: Weights) -> None:
        path = layout.weights_file(self._folder, layout.moment_of(epoch))
        retry(partial(self._store.write, path, dump_tensors(weights)), self.heartbeat.patience)
