"""One run from start to finish: resume or begin, train, measure, commit."""

import warnings
from contextlib import suppress
from functools import partial
from io import BytesIO
from typing import Any

import torch

from worker.config import MeasureRequest, Options, Run
from worker.data.cache import load_images
from worker.data.examples import Examples, to_device
from worker.device import prepare_device
from worker.errors import StoreError
from worker.measures import TrainedRun, take
from worker.results import training_result, with_measures
from worker.store import Store, layout
from worker.store.attempt import Attempt, Superseded
from worker.store.heartbeat import Heartbeat, Stopped, patiently
from worker.store.lease import stop_requested
from worker.store.manifest import check_fingerprints
from worker.store.store import Result
from worker.training.trainer import Trainer

_on_device: dict[str, tuple[Examples, Examples]] = {}  # the last run's data, for the next one in this process


def execute(run: Run, options: Options) -> None:
    """Do what is still missing of `run`. An error is recorded in the store, then raised."""
    store = Store(options.store)
    if patiently(partial(stop_requested, store, options.launch), options.patience):
        return
    attempt = patiently(partial(Attempt, store, run.run_id, options.launch), options.patience)
    with suppress(Stopped, Superseded), Heartbeat(attempt, options.checkpoint_every, options.patience) as heartbeat:
        train, test, fingerprint = _examples(run.config.dataset, options, store)
        if result := patiently(attempt.earlier_result, options.patience):
            trained = _reopen(run, result, store, train, test)
        else:
            trained, result = _train(run, heartbeat, train, test, fingerprint)
        _measure_and_commit(run, trained, result, heartbeat)


def _examples(dataset: str, options: Options, store: Store) -> tuple[Examples, Examples, str]:
    images, fingerprint = load_images(dataset, options.data)
    check_fingerprints(store, options.fingerprints.items(), {dataset: fingerprint})
    if fingerprint not in _on_device:
        _on_device.clear()
        _on_device[fingerprint] = to_device(images, prepare_device())
    return *_on_device[fingerprint], fingerprint


def _train(run: Run, heartbeat: Heartbeat, train: Examples, test: Examples, images: str) -> tuple[TrainedRun, Result]:
    attempt, patience = heartbeat.attempt, heartbeat.patience
    trainer = Trainer(run.config, train)
    if trainer.why_eager:
        warnings.warn(f"Run {run.run_id} takes eager steps, which are slower: {trainer.why_eager}.", stacklevel=1)
    if checkpoint := patiently(partial(attempt.latest_checkpoint, _load), patience):
        trainer.resume(checkpoint)
    heartbeat.report(resumed_at=len(trainer.losses), note=trainer.why_eager, **_progress(trainer))
    while trainer.state == "running":
        trainer.train_epoch()
        heartbeat.report(partial(_dump, trainer.checkpoint()), **_progress(trainer))
    heartbeat.report(measuring=True)
    patiently(heartbeat.save, patience)

    folder = layout.weights_folder(run.run_id, attempt.name)
    for moment, weights in trainer.weights.items():
        patiently(partial(attempt.store.write, layout.weights_file(folder, moment), _dump(weights)), patience)
    trained = TrainedRun(run.config, trainer.losses, trainer.weights.__getitem__, train, test, trainer.state)
    return trained, training_result(run, trainer, trained, fingerprint=images, attempt=attempt.name, weights=folder)


def _progress(trainer: Trainer) -> dict[str, Any]:
    loss = trainer.losses[-1] if trainer.losses else None
    return {"epoch": len(trainer.losses), "loss": loss, "seconds": sum(trainer.seconds)}


def _reopen(run: Run, result: Result, store: Store, train: Examples, test: Examples) -> TrainedRun:
    row = result["runs"][0]

    def saved_weights(moment: str) -> Any:
        path = layout.weights_file(layout.weights_folder(run.run_id, row["attempt"]), moment)
        if weights := store.salvage(path, _load):
            return weights
        raise FileNotFoundError(f"{store.location_of(path)} is missing or damaged, and a new measure needs it")

    losses = [epoch["loss"] for epoch in result["curves"]]
    return TrainedRun(run.config, losses, saved_weights, train, test, row["state"])


def _measure_and_commit(run: Run, trained: TrainedRun, result: Result, heartbeat: Heartbeat) -> None:
    """A measure that raises is left out and tried again later; the others are committed first."""
    taken = {MeasureRequest(row["measure"], row["settings"]) for row in result["measures"]}
    rows, errors = [], []
    for request in run.measures:
        if request not in taken:
            heartbeat.report(measuring=True)
            try:
                rows.append(take(request, trained))
            except StoreError:
                raise
            except Exception as error:
                errors.append(error)
    patiently(partial(heartbeat.attempt.commit, with_measures(result, rows)), heartbeat.patience)
    if errors:
        raise errors[0]


def _dump(value: object) -> bytes:
    buffer = BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def _load(content: bytes) -> Any:
    return torch.load(BytesIO(content), map_location="cpu", weights_only=True)
