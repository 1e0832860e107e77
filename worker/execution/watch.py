"""Which of a run's epochs are snapshots."""

from gensweep.format.snapshots import Milestone, Snapshot, epochs_among, milestones_among
from gensweep.worker.config import RunConfig
from gensweep.worker.data.loading import Data
from gensweep.worker.store.course import Course
from gensweep.worker.training.stopping import Checker, was_missed_before
from gensweep.worker.training.trainer import Weights


class SnapshotWatch:
    """It must be asked about every epoch in turn, from `first`. `course` is that of the run up to there."""

    def __init__(
        self, config: RunConfig, wanted: tuple[Snapshot, ...], data: Data, first: int = 1, course: Course | None = None
    ) -> None:
        course = course or Course()
        self._epochs, self._checker = (
            set(epochs_among(wanted, config.max_epochs)),
            Checker(config, data.train, data.info),
        )
        self.milestones: dict[str, int | None] = {name: epoch for name, epoch in course.milestones.items() if epoch}
        # A milestone that may have been passed unseen cannot be watched for: that takes training again.
        for name in milestones_among(wanted):
            if name in course.milestones or was_missed_before(first, Milestone.from_name(name), config, course.floors):
                self.milestones.setdefault(name, None)

    def is_snapshot(self, epoch: int, weights: Weights) -> bool:
        for name in [name for name, reached in self.milestones.items() if reached is None]:
            if self._checker.has_reached(Milestone.from_name(name), weights, epoch):
                self.milestones[name] = epoch
        return epoch in self._epochs or epoch in self.milestones.values()
