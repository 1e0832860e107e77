"""Train a run to its end, put its weights into the store, and commit its result."""

import warnings
from dataclasses import replace
from functools import partial

from gensweep.format import layout
from gensweep.worker.config import Run
from gensweep.worker.data.loading import Data
from gensweep.worker.execution.carrying import carry_snapshots, final_measures
from gensweep.worker.execution.starting import Start, own_start, rows_of, start_from_origins, whole
from gensweep.worker.execution.watch import SnapshotWatch
from gensweep.worker.results import is_repeated, now, setting_columns, training_note, training_result, with_measures
from gensweep.worker.store.heartbeat import Heartbeat, retry
from gensweep.worker.store.store import Result, Row, Store
from gensweep.worker.store.tensors import dump_tensors, parse_tensors
from gensweep.worker.sweep_run import sweep_run
from gensweep.worker.training.stopping import STOPPING_SETTINGS
from gensweep.worker.training.trainer import Trainer, Weights

NOT_REPEATED = (
    "its weights were lost, and training again gave other numbers, as another device or count of threads does; "
    f"so all its values are new, and the earlier ones are in {layout.REPLACED}/"
)


def train(run: Run, heartbeat: Heartbeat, data: Data, earlier: Result | None) -> tuple[Result, dict[str, Weights]]:
    """The result, and the weights by moment. An `earlier` result that has lost those stands if training repeats it."""
    attempt, patience = heartbeat.attempt, heartbeat.patience
    own = retry(partial(own_start, attempt), patience)
    other = retry(partial(start_from_origins, run, attempt, data, beyond=own.epoch if own else 0), patience)
    if other:  # told at once, since the run may end before the next beat
        retry(partial(attempt.write_status, reused=other.epoch), patience)
    elif run.origins and not own:
        retry(partial(attempt.write_status, starts_over=True), patience)
    start = other or own
    taken_over = retry(partial(_taken_over, run, start, attempt.store), patience) if start else None
    if start and taken_over:
        end, result = _watched_at_end(run, start, data), taken_over
    else:
        end, result = _train_from(start, run, heartbeat, data)
    result["runs"][0] |= {"attempt": attempt.name, "weights": layout.weights_folder(run.run_id, attempt.name)}
    if earlier and is_repeated(earlier, result):
        result = earlier
    elif earlier:
        result = with_measures(result, [], [NOT_REPEATED])
    elif end.origin and end.origin["epoch"] == end.epoch:
        result = with_measures(result, retry(partial(final_measures, attempt.store, result, end.origin), patience))
    folder = layout.weights_folder(run.run_id, result["runs"][0]["attempt"])
    retry(partial(_write_weights, attempt.store, folder, end), patience)
    retry(partial(attempt.commit, result), patience)
    if end.origin and not earlier:
        retry(partial(carry_snapshots, attempt, result, end.origin, {0, 1, *end.snapshot_files}), patience)
    return result, end.trainer["weights"]


def _taken_over(run: Run, start: Start, store: Store) -> Result | None:
    """The result of a finished run that stopped where this one does."""
    if not start.origin or start.origin["epoch"] != start.epoch or start.trainer["state"] == "running":
        return None
    rows = rows_of(store, start.origin, "curves")
    if not all(rows.values()):
        return None
    (row,) = rows["runs"]
    state = "diverged" if row["state"] == "diverged" else start.trainer["state"]
    row |= setting_columns(run) | {"state": state, "measure_seconds": 0.0, "finished_at": now()}
    return {"runs": [row], "curves": rows["curves"], "measures": []}


def _watched_at_end(run: Run, start: Start, data: Data) -> Start:
    watch = SnapshotWatch(run.config, run.snapshots, data, start.epoch, start.course)
    watch.is_snapshot(start.epoch, start.trainer["weights"]["final"])
    return replace(start, milestones=watch.milestones)


def _train_from(start: Start | None, run: Run, heartbeat: Heartbeat, data: Data) -> tuple[Start, Result]:
    trainer = Trainer(run.config, data.train, data.info)
    if trainer.why_eager:
        warnings.warn(f"Run {run.run_id} takes eager steps, which are slower: {trainer.why_eager}.", stacklevel=1)
    if start and "optimizer" in start.trainer:
        trainer.resume(start.trainer)
        if "reused" not in heartbeat.attempt.status:
            retry(partial(heartbeat.attempt.write_status, resumed_at=len(trainer.losses)), heartbeat.patience)
    else:
        start = Start(trainer.progress())
    watch = SnapshotWatch(run.config, run.snapshots, data, max(1, len(trainer.losses)), start.course)
    files, folder = dict(start.snapshot_files), layout.weights_folder(run.run_id, heartbeat.attempt.name)

    def after_epoch() -> Start:
        epoch, weights = len(trainer.losses), trainer.weights["final"]
        # The first and the last epoch's weights are kept in any case.
        if watch.is_snapshot(epoch, weights) and epoch > 1 and trainer.state == "running":
            files[epoch] = layout.weights_file(folder, layout.moment_of(epoch))
            heartbeat.write_soon(files[epoch], partial(dump_tensors, weights))
        checkpoint = trainer.checkpoint()
        reached = Start(checkpoint or trainer.progress(), dict(watch.milestones), dict(files), start.origin)
        dump = partial(dump_tensors, reached.as_checkpoint()) if checkpoint else None
        heartbeat.report(dump, reached.trainer["losses"], **_status(trainer, reached))
        return reached

    if trainer.losses:
        trainer.require_rebuildable()  # it may end here, where the run that it comes from did not
        end = after_epoch()
    else:
        heartbeat.report(**_status(trainer, start))
    while trainer.state == "running":
        trainer.train_epoch()
        end = after_epoch()
    heartbeat.report(measuring=True)
    retry(heartbeat.save, heartbeat.patience)

    weights_at = trainer.weights.__getitem__
    trained = sweep_run(run.config, trainer.losses, weights_at, data.train, data.test, trainer.state, data.info)
    result = training_result(run, trainer, trained, fingerprint=data.fingerprint)
    if start.origin and start.origin["device"] != result["runs"][0]["device"]:
        trained.notes.add(f"it went on from a run that was trained on another device, {start.origin['device']}")
    return end, with_measures(result, [], trained.notes)


def _status(trainer: Trainer, reached: Start) -> Row:
    """With all that a plan needs to know of this run's checkpoint."""
    return {
        "epoch": reached.epoch,
        "loss": trainer.losses[-1] if trainer.losses else None,
        "seconds": sum(trainer.seconds),
        "note": training_note(trainer),
        "stopping": {name: getattr(trainer.config, name) for name in STOPPING_SETTINGS},
        "snapshot_epochs": sorted(reached.snapshot_files),
        "course": reached.course.as_json(),
    }


def _write_weights(store: Store, folder: str, end: Start) -> None:
    """All of a result's files lie in one folder, so that it can be kept or deleted by itself."""
    for moment, weights in end.trainer["weights"].items():
        store.write(layout.weights_file(folder, moment), dump_tensors(weights))
    for epoch, source in end.snapshot_files.items():
        target = layout.weights_file(folder, layout.moment_of(epoch))
        # One that is lost or damaged is made by training again, if it is needed.
        if epoch < end.epoch and source != target and (weights := whole(store, source, parse_tensors)):
            store.write(target, dump_tensors(weights))
    store.write_json(layout.course_file(folder), end.course.as_json())
    if "optimizer" in end.trainer and not end.course.obstacle:
        rest = {key: end.trainer[key] for key in ("optimizer", "unsaved") if key in end.trainer}
        store.write(layout.optimizer_file(folder), dump_tensors(rest))
