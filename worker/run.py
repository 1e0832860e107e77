"""One run from start to finish: resume or begin, train, measure, commit."""

import warnings
from contextlib import suppress
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple

import torch

from worker import parts
from worker.config import MeasureRequest, Options, Run, RunConfig
from worker.data.cache import describe
from worker.data.examples import Examples, to_device
from worker.data.sources import Facts
from worker.data.stored import images_for
from worker.data.training_set import training_set
from worker.device import prepare_device
from worker.errors import StoreError, describe_error
from worker.measures import TrainedRun, take
from worker.results import training_note, training_result, with_measures
from worker.store import Store, layout
from worker.store.attempt import Attempt, Superseded
from worker.store.heartbeat import Heartbeat, Stopped, patiently
from worker.store.lease import stop_requested
from worker.store.manifest import check_fingerprints
from worker.store.store import Result
from worker.training.trainer import Trainer

_on_device: dict[str, tuple[Examples, Examples]] = {}  # the last run's data, for the next one in this process


class Data(NamedTuple):
    train: Examples
    test: Examples
    facts: Facts
    fingerprint: str


class MeasureFailed(Exception):
    """Its cause holds every failed measure's traceback."""


def execute(run: Run, options: Options) -> None:
    """Do what is still missing of `run`. An error is recorded in the store, then raised."""
    store = patiently(partial(Store, options.store), options.patience)
    parts.admit(options.parts)
    if patiently(partial(stop_requested, store, options.launch), options.patience):
        return
    attempt = patiently(partial(Attempt, store, run.run_id, options.launch), options.patience)
    with suppress(Stopped, Superseded), Heartbeat(attempt, options.checkpoint_every, options.patience) as heartbeat:
        data = patiently(partial(_data, run.config, options, heartbeat), options.patience)
        if result := patiently(attempt.earlier_result, options.patience):
            trained = _reopen(run, result, heartbeat, data)
        elif options.may_train:
            trained, result = _train(run, heartbeat, data)
        else:
            raise FileNotFoundError("its result is damaged; launch its sweep again, which trains it anew")
        _measure_and_commit(run, trained, result, heartbeat)


def _data(config: RunConfig, options: Options, heartbeat: Heartbeat) -> Data:
    heartbeat.report()  # a stop ends the wait for the images
    heartbeat.attempt.check_ownership()  # a store that is away must not pass for one without images
    (images, fingerprint), facts = images_for(config.images, options), describe(config.images, options.data)
    check_fingerprints(heartbeat.attempt.store, options.fingerprints.items(), {config.images.key: fingerprint})
    if fingerprint not in _on_device:
        _on_device.clear()
        _on_device[fingerprint] = to_device(images, prepare_device())
    train, test = _on_device[fingerprint]
    return Data(training_set(config, train, facts.classes), test, facts, fingerprint)


def _train(run: Run, heartbeat: Heartbeat, data: Data) -> tuple[TrainedRun, Result]:
    attempt, patience = heartbeat.attempt, heartbeat.patience
    trainer = Trainer(run.config, data.train, data.facts)
    if trainer.why_eager:
        warnings.warn(f"Run {run.run_id} takes eager steps, which are slower: {trainer.why_eager}.", stacklevel=1)
    if checkpoint := patiently(partial(attempt.latest_checkpoint, _load), patience):
        trainer.resume(checkpoint)
    heartbeat.report(resumed_at=len(trainer.losses), note=training_note(trainer), **_progress(trainer))
    while trainer.state == "running":
        trainer.train_epoch()
        heartbeat.report(partial(_dump, trainer.checkpoint()), **_progress(trainer))
    heartbeat.report(measuring=True)
    patiently(heartbeat.save, patience)

    folder = layout.weights_folder(run.run_id, attempt.name)
    for moment, weights in trainer.weights.items():
        patiently(partial(attempt.store.write, layout.weights_file(folder, moment), _dump(weights)), patience)
    weights_at = trainer.weights.__getitem__
    trained = TrainedRun(run.config, trainer.losses, weights_at, data.train, data.test, trainer.state, data.facts)
    origin = {"fingerprint": data.fingerprint, "attempt": attempt.name, "weights": folder}
    return trained, training_result(run, trainer, trained, **origin)


def _progress(trainer: Trainer) -> dict[str, Any]:
    loss = trainer.losses[-1] if trainer.losses else None
    return {"epoch": len(trainer.losses), "loss": loss, "seconds": sum(trainer.seconds)}


def _reopen(run: Run, result: Result, heartbeat: Heartbeat, data: Data) -> TrainedRun:
    row, store = result["runs"][0], heartbeat.attempt.store

    def read_weights(moment: str) -> Any:
        path = layout.weights_file(layout.weights_folder(run.run_id, row["attempt"]), moment)
        if weights := store.salvage(path, _load):
            return weights
        heartbeat.attempt.check_ownership()  # a store that is away has not lost them
        raise FileNotFoundError(f"{store.location_of(path)} is missing or damaged, and a new measure needs it")

    def saved_weights(moment: str) -> Any:
        return patiently(partial(read_weights, moment), heartbeat.patience)

    losses = [epoch["loss"] for epoch in result["curves"]]
    return TrainedRun(run.config, losses, saved_weights, data.train, data.test, row["state"], data.facts)


def _measure_and_commit(run: Run, trained: TrainedRun, result: Result, heartbeat: Heartbeat) -> None:
    """A measure that raises is left out and tried again later; the others are committed first."""
    taken = {MeasureRequest(row["measure"], row["settings"]) for row in result["measures"]}
    rows, errors = [], {}
    for request in run.measures:
        if request not in taken:
            heartbeat.report(measuring=True)
            try:
                rows.append(take(request, trained))
            except StoreError:
                raise
            except (Exception, SystemExit) as error:
                errors[request.name] = error
    trained.shared.clear()  # its networks refer back to the run, and would hold a GPU's memory until collected
    patiently(partial(heartbeat.attempt.commit, with_measures(result, rows, trained.notes)), heartbeat.patience)
    if errors:
        name, first = next(iter(errors.items()))
        others = f" (and {len(errors) - 1} more)" * (len(errors) > 1)
        cause = BaseExceptionGroup(", ".join(errors), list(errors.values()))
        raise MeasureFailed(f"the measure {name}{others} raised {describe_error(first)}") from cause


def _dump(value: object) -> bytes:
    buffer = BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def _load(content: bytes) -> Any:
    return torch.load(BytesIO(content), map_location="cpu", weights_only=True)
