"""One stored run, for `gensweep.load_run`. Nothing here writes to the store, not even to set a damaged file aside."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from gensweep.errors import InputError, Undefined
from gensweep.format import layout
from gensweep.orchestrator.jobs.stored_code import plugins_of
from gensweep.orchestrator.plugins import find_code
from gensweep.orchestrator.plugins.adoption import StoredDigests
from gensweep.worker.config import Options, RunConfig
from gensweep.worker.data.cache import cached_download, unpack
from gensweep.worker.data.loading import Data, load_data
from gensweep.worker.data.stored import is_downloaded
from gensweep.worker.files import absolute
from gensweep.worker.imported import config_of, imported_run
from gensweep.worker.measures import TrainedRun
from gensweep.worker.plugins import admit, keeping_modules
from gensweep.worker.precision import keeping_switches
from gensweep.worker.seeds import seeded
from gensweep.worker.store import Store
from gensweep.worker.store.manifest import require_manifest
from gensweep.worker.store.store import Damaged, Row, is_imported, parse_rows_of, remedy_for
from gensweep.worker.store.tensors import parse_tensors
from gensweep.worker.sweep_run import sweep_run

T = TypeVar("T")


def open_run(
    location: str, run_id: str, code: Sequence[str], data: str | None, device: str | torch.device | None
) -> TrainedRun:
    store = Store(absolute(location))
    manifest = require_manifest(store)
    row = _result_of(store, run_id, manifest)
    settings, remedy = json.loads(row["settings"]), remedy_for(is_imported(row))
    weights = _weights_of(store, row)
    options = Options(absolute(location), "", absolute(data) if data else manifest.get("data"))
    config = config_of(settings) if is_imported(row) else RunConfig.from_settings(settings)

    def weights_at(moment: str) -> dict[str, Tensor]:
        if moment not in layout.MOMENTS:
            return _snapshot_of(store, row, moment)
        if moment not in weights:
            raise InputError(f"The {moment} weights of run {run_id} are not in {store.location}; {remedy}.")
        return weights[moment]

    with _leaving_no_trace():
        named = [find_code(place.partition(":")[0], Path()) for place in code]
        admit(list(plugins_of([config], named, StoredDigests(options), "`code=`")))
        examples = _data_of(store, row, config, options, _usable(device))
        if is_imported(row):
            has_initial = any(run["run_id"] == run_id and run["initial"] for run in manifest["runs"])
            losses, run = None, imported_run(settings, weights_at, has_initial or "initial" in weights, examples)
        else:
            losses = _losses_of(store, run_id)
            run = sweep_run(config, losses, weights_at, examples.train, examples.test, row["state"], examples.info)
    return _for_a_notebook(run, losses, has_diverged=row["state"] == "diverged")


def _result_of(store: Store, run_id: str, manifest: Row) -> Row:
    is_id = isinstance(run_id, str) and re.fullmatch(layout.RUN_ID, run_id)
    if is_id and (rows := _load(store, layout.table_file("runs", run_id), partial(parse_rows_of, run_id))):
        return rows[0]
    if is_id and any(run["run_id"] == run_id for run in manifest["runs"]):
        raise InputError(f"Run {run_id} has no result in {store.location} yet; `gensweep status` shows how far it is.")
    finished = [name.removesuffix(".parquet") for name in store.entries("runs")]
    nearest = "".join(f" (did you mean {name!r}?)" for name in get_close_matches(str(run_id), finished, n=1))
    raise InputError(f"{store.location} has no run {run_id!r}{nearest}; give one of `gensweep.load(store).run_id`.")


def _weights_of(store: Store, row: Row) -> dict[str, dict[str, Tensor]]:
    """All at once, since a launch may replace them later."""
    folder = layout.weights_folder(row["run_id"], row["attempt"])
    read = {moment: _load(store, layout.weights_file(folder, moment), parse_tensors) for moment in layout.MOMENTS}
    if not read["final"] and row["state"] != "diverged":
        raise InputError(
            f"{store.location} lacks the weights of run {row['run_id']}; if it is a copy from `fetch`, name the store "
            f"itself, and otherwise {remedy_for(is_imported(row))}."
        )
    return {moment: weights for moment, weights in read.items() if weights}


def _snapshot_of(store: Store, row: Row, moment: str) -> dict[str, Tensor]:
    path = layout.weights_file(layout.weights_folder(row["run_id"], row["attempt"]), moment)
    if not (weights := _load(store, path, parse_tensors)):
        epoch = moment.removeprefix("epoch")
        raise Undefined(
            f"the run has no snapshot of epoch {epoch}; `gensweep measure STORE sotl --at {epoch}` makes it"
        )
    return weights


def _losses_of(store: Store, run_id: str) -> list[float]:
    if not (curve := _load(store, layout.table_file("curves", run_id), partial(parse_rows_of, run_id))):
        raise InputError(f"The losses of run {run_id} are not in {store.location}; launch its sweep again.")
    return [epoch["loss"] for epoch in curve]


def _data_of(store: Store, row: Row, config: RunConfig, options: Options, device: torch.device) -> Data:
    dataset = config.dataset_spec
    if is_downloaded(dataset, options.data) and not cached_download(dataset):
        _load(store, layout.images_file(dataset.name), lambda content: unpack(BytesIO(content)))  # see that it is whole
    data = load_data(config, options, device, as_is=is_imported(row))
    if data.fingerprint != row["fingerprint"]:
        raise InputError(
            f"Run {row['run_id']} had other {dataset.name} examples (fingerprint {row['fingerprint']}, and these have "
            f"{data.fingerprint}); give its own as `data=`."
        )
    return data


def _load(store: Store, path: str, parse: Callable[[bytes], T]) -> T | None:
    try:
        return store.load(path, parse)
    except Damaged as error:
        raise InputError(f"{store.location_of(path)} is damaged; launch its sweep, or import it, again.") from error


def _usable(device: str | torch.device | None) -> torch.device:
    try:
        return torch.empty(0, device=device or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, TypeError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f'The device {device!r} cannot be used ({cause}); give "cpu", or a GPU of yours.') from error


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """Loading data and building networks seeds every generator, sets torch's switches, and imports the plugins."""
    all_gpus = range(torch.cuda.device_count())
    with keeping_modules(), keeping_switches(), torch.random.fork_rng(all_gpus), seeded(0, torch.device("cpu")):
        yield


def _for_a_notebook(run: TrainedRun, losses: list[float] | None, has_diverged: bool) -> TrainedRun:
    """The same run, but its loss and its networks, which are built when they are asked for, leave no trace either."""

    def network_at(moment: str) -> nn.Module:
        with _leaving_no_trace():
            return run.network(moment)

    task = run.train.task
    if not task.has_built_in_loss:
        task = replace(task, loss=keeping_modules()(task.loss))
    return TrainedRun(
        network_at,
        replace(run.train, task=task),
        replace(run.test, task=task),
        losses=losses,
        settings=run.settings,
        seed=run.seed,
        has_diverged=has_diverged,
        reasons=run.reasons,
    )
