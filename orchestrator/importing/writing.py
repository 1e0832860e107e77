"""Put imported runs into a store. Each step can be repeated, so after a kill the same command does the rest."""

import json
import socket
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import torch

from gensweep.errors import InputError
from gensweep.format import layout
from gensweep.format.states import IMPORTED
from gensweep.orchestrator.importing.checking import CheckedRun, Weights, digest_of, files_of, load_network, run_id
from gensweep.worker.config import Options
from gensweep.worker.data.loading import Data, load_data
from gensweep.worker.device import device_name, prepare_device
from gensweep.worker.imported import config_of, imported_run
from gensweep.worker.networks import count_parameters
from gensweep.worker.results import final_scores, library_versions, with_measures
from gensweep.worker.store import Store
from gensweep.worker.store.attempt import Attempt
from gensweep.worker.store.manifest import reusable
from gensweep.worker.store.store import Damaged, Result, Row, parse_rows_of
from gensweep.worker.store.survey import RunState
from gensweep.worker.store.tensors import dump_tensors


def is_stored(store: Store, checked: CheckedRun, state: RunState) -> bool:
    if not state.row or state.damaged:
        return False
    folder = layout.weights_folder(checked.run.run_id, state.row["attempt"])
    return all(store.exists(layout.weights_file(folder, moment)) for moment in checked.digests)


def write_run(checked: CheckedRun, folder: Path, earlier: Mapping[str, Row], options: Options) -> None:
    """`earlier` are the rows of its versions under other settings. A result that has lost a file is mended."""
    store, run = Store(options.store), checked.run
    data = load_data(run.config, options, prepare_device(), as_is=True)
    weights: dict[str, Weights] = {}
    for moment, address in files_of(checked.row).items():
        weights[moment] = load_network(run.config, data.info, address, folder).state_dict()
        if digest_of(weights[moment]) != checked.digests[moment]:
            raise InputError(f"{address} has changed during the import; once it is complete, import again.")
    attempt = Attempt(store, run.run_id, options.launch)
    if not (result := attempt.earlier_result()):
        result = _evaluate(checked, weights, data, attempt.name)
        result = with_measures(result, _measures_that_hold(store, run.settings, earlier))
    target = layout.weights_folder(run.run_id, result["runs"][0]["attempt"])
    for moment, state in weights.items():
        store.write(layout.weights_file(target, moment), dump_tensors(state))
    attempt.commit(result)
    attempt.write_status(state="done")


def unlisted_rows(store: Store, listed: set[str]) -> dict[str, Row]:
    """The results of earlier imports that this manifest does not have, with their settings parsed."""
    names = {name.removesuffix(".parquet") for name in store.entries("runs") if name.endswith(".parquet")}
    rows = (row for name in sorted(names - listed) for row in _rows(store, "runs", name))
    return {row["run_id"]: row | {"settings": json.loads(row["settings"])} for row in rows}


def earlier_versions(checked: CheckedRun, unlisted: Mapping[str, Row]) -> dict[str, Row]:
    """The same network on the same data, with other hyper-parameters, or from before it had its initial weights."""
    weights = (checked.digests, {"final": checked.digests["final"]})
    return {
        name: row
        for name, row in unlisted.items()
        if any(run_id(digests, row["settings"]) == name for digests in weights)
        and config_of(row["settings"]).own == checked.run.config.own
        and ("loss.code" in row["settings"] or row["settings"]["loss"] == checked.run.config.loss)
    }


def retire(store: Store, row: Row) -> None:
    """So that --all-runs does not count a network twice. Its successor has the same weights."""
    for moment in layout.MOMENTS:
        store.delete(layout.weights_file(layout.weights_folder(row["run_id"], row["attempt"]), moment))
    for data_set in layout.SCHEMAS:  # its row last, by which it is found again after a kill
        store.set_aside(layout.table_file(data_set, row["run_id"]), layout.REPLACED)


def _evaluate(checked: CheckedRun, weights: Mapping[str, Weights], data: Data, attempt: str) -> Result:
    run, config = checked.run, checked.run.config
    trained = imported_run(run.settings, weights.__getitem__, "initial" in weights, data)
    row = {
        **final_scores(trained, IMPORTED),
        "group": run.group,
        "dataset": config.dataset_spec.key,
        "model": config.model,
        "seed": config.seed,
        "settings": json.dumps(run.settings),
        "epochs": None,
        "parameters": count_parameters(config, data.info),
        "train_examples": len(data.train),
        "test_examples": len(data.test),
        "fingerprint": data.fingerprint,
        "attempt": attempt,
        "weights": layout.weights_folder(run.run_id, attempt),
        "device": device_name(data.train.device),
        "threads": torch.get_num_threads(),
        "host": socket.gethostname(),
        "versions": library_versions(),
        "finished_at": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    return with_measures({"runs": [row], "curves": [], "measures": []}, [], trained.notes)


def _measures_that_hold(store: Store, settings: Mapping[str, object], earlier: Mapping[str, Row]) -> list[Row]:
    """Built-in measures read only the seed and the batch size. A user's may read any setting; a null may change."""
    values = {}
    for name, row in earlier.items():
        before = row["settings"]
        if before["seed"] == settings["seed"] and before.get("batch_size") in (None, settings.get("batch_size")):
            for value in _rows(store, "measures", name):
                if value["value"] is not None and "code" not in json.loads(value["settings"]):
                    values[value["measure"], value["settings"]] = value
    return reusable(store, values.values())


def _rows(store: Store, data_set: str, name: str) -> list[Row]:
    with suppress(Damaged):
        return store.load(layout.table_file(data_set, name), partial(parse_rows_of, name)) or []
    return []
