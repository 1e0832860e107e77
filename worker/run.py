"""One run from start to finish: resume or begin, train, measure, commit."""

import traceback
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

from gensweep.errors import StoreError
from gensweep.worker import plugins
from gensweep.worker.config import MeasureRequest, Options, Run
from gensweep.worker.data.loading import Data, load_data
from gensweep.worker.debugger import is_quit, quit_as_interrupt
from gensweep.worker.device import prepare_device
from gensweep.worker.imported import ImportedRun, imported_run
from gensweep.worker.measures import TrainedRun, compute_measure, free_passes
from gensweep.worker.results import is_repeated, training_note, training_result, with_measures
from gensweep.worker.store import Store, layout
from gensweep.worker.store.attempt import Attempt, Superseded
from gensweep.worker.store.heartbeat import Heartbeat, Stopped, retry
from gensweep.worker.store.lease import stop_requested
from gensweep.worker.store.manifest import check_fingerprints
from gensweep.worker.store.store import Result, remedy_for
from gensweep.worker.store.tensors import dump_tensors, parse_tensors
from gensweep.worker.sweep_run import sweep_run
from gensweep.worker.tracebacks import describe_error
from gensweep.worker.training.trainer import Trainer, Weights

NOT_REPEATED = (
    "its weights were lost, and training again gave other numbers, as another device or count of threads does; "
    f"so all its values are new, and the earlier ones are in {layout.REPLACED}/"
)


class MeasureFailed(Exception):
    """Its cause holds every failed measure's traceback."""


class WeightsLost(Exception):
    """A measure needs weights that the store no longer has."""


def execute(run: Run, options: Options) -> None:
    """Do what is still missing of `run`. An error is recorded in the store, then raised."""
    store = retry(partial(Store, options.store), options.patience)
    plugins.admit(options.plugins)
    if retry(partial(stop_requested, store, options.launch), options.patience):
        return
    attempt = retry(partial(Attempt, store, run.run_id, options.launch), options.patience)
    heartbeat = Heartbeat(attempt, options.checkpoint_every, options.patience)
    with suppress(Stopped, Superseded), heartbeat, quit_as_interrupt():
        data = retry(partial(_data, run, options, heartbeat), options.patience)
        result = retry(attempt.earlier_result, options.patience)
        weights = retry(partial(_saved_weights, attempt, result), options.patience) if result else {}
        may_train = options.may_train and not isinstance(run, ImportedRun)
        if result and not (may_train and _lacks_weights(result, weights)):
            trained = _reopen(run, result, weights, data)
        elif may_train:
            trained, result = _train(run, heartbeat, data, earlier=result)
        else:
            raise FileNotFoundError(f"its result is damaged; {remedy_for(isinstance(run, ImportedRun))}")
        _measure_and_commit(run, trained, result, heartbeat)


def _data(run: Run, options: Options, heartbeat: Heartbeat) -> Data:
    heartbeat.report()  # a stop ends the wait for the images
    heartbeat.attempt.check_ownership()  # a store that is away must not pass for one without images
    data = load_data(run.config, options, prepare_device(), as_is=isinstance(run, ImportedRun))
    found = {run.config.dataset_spec.key: data.fingerprint}
    check_fingerprints(heartbeat.attempt.store, options.fingerprints.items(), found)
    return data


def _train(run: Run, heartbeat: Heartbeat, data: Data, earlier: Result | None) -> tuple[TrainedRun, Result]:
    """An `earlier` result that has lost its weights stands, with all its measures, if training repeats it."""
    attempt, patience = heartbeat.attempt, heartbeat.patience
    trainer = Trainer(run.config, data.train, data.info)
    if trainer.why_eager:
        warnings.warn(f"Run {run.run_id} takes eager steps, which are slower: {trainer.why_eager}.", stacklevel=1)
    if checkpoint := retry(partial(attempt.latest_checkpoint, parse_tensors), patience):
        trainer.resume(checkpoint)
        # At once, since the run may end before the next beat.
        retry(partial(attempt.write_status, resumed_at=len(trainer.losses)), patience)
    heartbeat.report(note=training_note(trainer), **_progress(trainer))
    while trainer.state == "running":
        trainer.train_epoch()
        dump = partial(dump_tensors, checkpoint) if (checkpoint := trainer.checkpoint()) else None
        heartbeat.report(dump, note=training_note(trainer), **_progress(trainer))
    heartbeat.report(measuring=True)
    retry(heartbeat.save, patience)

    folder = layout.weights_folder(run.run_id, attempt.name)
    weights_at = trainer.weights.__getitem__
    trained = sweep_run(run.config, trainer.losses, weights_at, data.train, data.test, trainer.state, data.info)
    origin = {"fingerprint": data.fingerprint, "attempt": attempt.name, "weights": folder}
    result = training_result(run, trainer, trained, **origin)
    if earlier and is_repeated(earlier, result):
        result, folder = earlier, layout.weights_folder(run.run_id, earlier["runs"][0]["attempt"])
    elif earlier:
        trained.notes.add(NOT_REPEATED)
    for moment, weights in trainer.weights.items():
        retry(partial(attempt.store.write, layout.weights_file(folder, moment), dump_tensors(weights)), patience)
    return trained, result


def _progress(trainer: Trainer) -> dict[str, Any]:
    loss = trainer.losses[-1] if trainer.losses else None
    return {"epoch": len(trainer.losses), "loss": loss, "seconds": sum(trainer.seconds)}


def _saved_weights(attempt: Attempt, result: Result) -> dict[str, Weights]:
    """By moment, those that are there and whole."""
    folder = layout.weights_folder(attempt.run_id, result["runs"][0]["attempt"])
    read = {m: attempt.store.salvage(layout.weights_file(folder, m), parse_tensors) for m in layout.MOMENTS}
    attempt.check_ownership()  # a store that is away has not lost them
    return {moment: weights for moment, weights in read.items() if weights}


def _lacks_weights(result: Result, weights: dict[str, Weights]) -> bool:
    return len(weights) < len(layout.MOMENTS) and result["runs"][0]["state"] != "diverged"


def _reopen(run: Run, result: Result, weights: dict[str, Weights], data: Data) -> TrainedRun:
    def weights_at(moment: str) -> Weights:
        if moment not in weights:
            raise WeightsLost(f"its {moment}.pt is missing or damaged; {remedy_for(isinstance(run, ImportedRun))}")
        return weights[moment]

    if isinstance(run, ImportedRun):
        return imported_run(run.settings, weights_at, bool(run.initial), data)
    losses = [epoch["loss"] for epoch in result["curves"]]
    return sweep_run(run.config, losses, weights_at, data.train, data.test, result["runs"][0]["state"], data.info)


def _measure_and_commit(run: Run, trained: TrainedRun, result: Result, heartbeat: Heartbeat) -> None:
    """A measure that raises is left out and tried again later; the others are committed first."""
    taken = {MeasureRequest(row["measure"], row["settings"]) for row in result["measures"]}
    rows, errors, lost = [], {}, None
    waiting = [request for request in run.measures if request not in taken]
    while waiting:
        request = waiting.pop(0)
        heartbeat.report(measuring=True)
        try:
            rows.append(compute_measure(request, trained))
        except WeightsLost as error:
            lost = error
        except (Exception, SystemExit) as error:
            if is_quit(error) or isinstance(error, StoreError):
                raise
            errors[request.name] = error
        free_passes(trained, waiting)
    retry(partial(heartbeat.attempt.commit, with_measures(result, rows, trained.notes)), heartbeat.patience)
    if errors:
        heartbeat.report(failed_measures={name: _traceback(error) for name, error in errors.items()})
        name, first = next(iter(errors.items()))
        others = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        cause = BaseExceptionGroup(", ".join(errors), list(errors.values()))
        raise MeasureFailed(f"the measure {name}{others} raised {describe_error(first)}") from cause
    if lost:
        raise lost


def _traceback(error: BaseException) -> str:
    """From the first call that is not gensweep's, if there is one."""
    calls = error.__traceback__
    while calls and calls.tb_frame.f_globals.get("__name__", "").startswith("gensweep."):
        calls = calls.tb_next
    return "".join(traceback.format_exception(type(error), error, calls or error.__traceback__))
