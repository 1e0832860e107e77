"""What a run keeps of the way that it took, for the runs that go on from it and the snapshots that are added later."""

from contextlib import suppress
from dataclasses import dataclass, field

from gensweep.format import layout
from gensweep.worker.store.store import Damaged, Row, Store, parse_object


@dataclass(frozen=True)
class Course:
    """The default says that nothing is known, as of a run from the first release."""

    floors: dict[str, float] = field(default_factory=dict)  # under its "loss" and "error" before its last epoch
    milestones: dict[str, int | None] = field(default_factory=dict)  # those watched, and the epoch that reached each
    obstacle: str | None = None  # why training cannot go on from it exactly
    threads: list[list[int]] = field(
        default_factory=list
    )  # [epoch, count] where the count changes; it affects rounding

    def as_json(self) -> Row:
        return dict(vars(self))

    @classmethod
    def from_json(cls, saved: Row) -> "Course":
        return cls(
            saved.get("floors", {}), saved.get("milestones", {}), saved.get("obstacle"), saved.get("threads", [])
        )


def read_course(store: Store, run_id: str, attempt: str) -> Course | None:
    """None if the run has none. A damaged one may have named an obstacle, so it is one."""
    with suppress(Damaged):
        saved = store.load(layout.course_file(layout.weights_folder(run_id, attempt)), parse_object)
        return None if saved is None else Course.from_json(saved)
    return Course(obstacle="a file of the earlier run is damaged")
