"""Where a run starts: at its own checkpoint, or at the last epoch of a run that differs only in when it stops."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from gensweep.format import layout
from gensweep.worker.config import Run, RunConfig
from gensweep.worker.data.loading import Data
from gensweep.worker.store.attempt import Attempt
from gensweep.worker.store.course import Course, read_course
from gensweep.worker.store.store import Damaged, Result, Row, Store, parse_rows_of
from gensweep.worker.store.tensors import parse_tensors
from gensweep.worker.training.going_on import converges_too, has_only_weights, old_checkpoints_obstacle, why_not_passed
from gensweep.worker.training.stopping import Checker, Floors, milestone_of, state_after

Checkpoint = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Start:
    """The state after some epoch. It is all that a checkpoint holds."""

    trainer: Checkpoint  # for `Trainer.resume`; a finished run's may lack "optimizer"
    milestones: dict[str, int | None] = field(default_factory=dict)  # as in Course
    snapshot_files: dict[int, str] = field(default_factory=dict)  # where the weights kept so far are, by epoch
    origin: Row | None = None  # the run_id, attempt, epoch and device of the finished run that it went on from

    @property
    def epoch(self) -> int:
        return len(self.trainer["losses"])

    @property
    def course(self) -> Course:
        return Course.from_json(self.trainer | {"milestones": self.milestones})

    def as_checkpoint(self) -> Checkpoint:
        return self.trainer | {
            "milestones": self.milestones,
            "snapshot_files": self.snapshot_files,
            "origin": self.origin,
        }

    @classmethod
    def from_checkpoint(cls, saved: Checkpoint) -> "Start":
        return cls(saved, saved.get("milestones", {}), saved.get("snapshot_files", {}), saved.get("origin"))


def own_start(attempt: Attempt) -> Start | None:
    checkpoint = attempt.latest_checkpoint(parse_tensors)
    return Start.from_checkpoint(checkpoint) if checkpoint else None


def start_from_origins(run: Run, attempt: Attempt, data: Data, beyond: int) -> Start | None:
    """The furthest past epoch `beyond`. The plan's word is not taken for it: a checkpoint lags behind its status."""
    for origin in (origin for origin in run.origins if origin.epoch > beyond):
        found = _finished(attempt.store, origin.config, data) or _unfinished(attempt.store, origin.config)
        attempt.check_ownership()  # a store that is away has not lost it
        if found and found.epoch > beyond and (start := _under_new_rule(found, origin.config, run.config, data)):
            return start
    return None


def rows_of(store: Store, origin: Row, *data_sets: str) -> Result:
    """A finished run's rows, and none if they are damaged, or if the run has had a new result since."""
    read = {
        data_set: whole(store, layout.table_file(data_set, origin["run_id"]), partial(parse_rows_of, origin["run_id"]))
        for data_set in (*data_sets, "runs")
    }
    is_same = any(row["attempt"] == origin["attempt"] for row in read["runs"] or [])
    return {
        data_set: [row for row in rows or [] if is_same and row.get("attempt", origin["attempt"]) == origin["attempt"]]
        for data_set, rows in read.items()
    }


def _under_new_rule(found: Start, earlier: RunConfig, config: RunConfig, data: Data) -> Start | None:
    """As a checkpoint of the new run at that epoch, if it would get there and can do the rest."""
    saved, epoch = found.trainer, found.epoch
    floors = {earlier.stop_on: math.nextafter(earlier.milestone, math.inf)} | found.course.floors
    if why_not_passed(config, earlier, epoch, floors):
        return None
    checked: Floors = {}
    if not math.isfinite(saved["losses"][-1]):
        state = "diverged"
    elif saved["state"] == "converged" and converges_too(config, earlier):
        state = "converged"  # on another device, a second check could round the other way
    else:
        checked = Checker(config, data.train, data.info).check(milestone_of(config), saved["weights"]["final"], epoch)
        state = state_after(epoch, checked, config)
    if state == "running" and (found.course.obstacle or "optimizer" not in saved):
        return None
    if state == "diverged" != saved["state"]:  # the earlier run's check stopped short of that example
        return None
    return replace(found, trainer=saved | {"state": state, "floors": floors, "checked": checked})


def _finished(store: Store, config: RunConfig, data: Data) -> Start | None:
    run_id = config.run_id
    rows = whole(store, layout.table_file("runs", run_id), partial(parse_rows_of, run_id))
    if not rows or rows[0]["fingerprint"] != data.fingerprint:
        return None
    row = rows[0]
    origin = {"run_id": run_id, "attempt": row["attempt"], "epoch": row["epochs"], "device": row["device"]}
    folder, tables = layout.weights_folder(run_id, row["attempt"]), rows_of(store, origin, "curves", "snapshots")
    weights = {moment: whole(store, layout.weights_file(folder, moment), parse_tensors) for moment in layout.MOMENTS}
    if not all(weights.values()) or not tables["curves"]:
        return None
    saved = {
        "state": row["state"],
        "losses": [epoch["loss"] for epoch in tables["curves"]],
        "seconds": [epoch["seconds"] for epoch in tables["curves"]],
        "weights": weights,
    }
    if rest := whole(store, layout.optimizer_file(folder), parse_tensors):
        saved |= rest
    elif has_only_weights(config):
        saved["optimizer"] = []
    course = read_course(store, run_id, row["attempt"]) or Course()
    added_later = {each["milestone"]: each["epoch"] for each in tables["snapshots"] if each["milestone"]}
    epochs = {layout.epoch_of(name, row["epochs"]): name for name in store.entries(folder)}
    files = {epoch: f"{folder}/{name}" for epoch, name in epochs.items() if epoch and 1 < epoch < row["epochs"]}
    saved |= {"floors": course.floors, "obstacle": course.obstacle, "threads": course.threads or [[1, row["threads"]]]}
    return Start(saved, course.milestones | added_later, files, origin)


def _unfinished(store: Store, config: RunConfig) -> Start | None:
    for name, kinds in reversed(store.attempts(config.run_id).items()):
        path = layout.attempt_file(config.run_id, name, layout.CHECKPOINT)
        if layout.CHECKPOINT in kinds and (saved := whole(store, path, parse_tensors)):
            return Start.from_checkpoint({"obstacle": old_checkpoints_obstacle(config)} | saved)
    return None


def whole(store: Store, path: str, parse: Callable[[bytes], T]) -> T | None:
    """None if the file is missing or damaged. It may be another run's, and so is not set aside."""
    with suppress(Damaged):
        return store.load(path, parse)
    return None
