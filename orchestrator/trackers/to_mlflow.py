"""MLflow, which is asked what it has, so that nothing is sent twice."""

import json
import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from filelock import FileLock
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from gensweep.analysis.sources import logged
from gensweep.analysis.sources.location import Location
from gensweep.analysis.sources.logged import CURVE, mlflow_name
from gensweep.format.states import RESULTS
from gensweep.orchestrator.trackers.entries import Entry, digest_of
from gensweep.worker.files import Folder

CURVE_DIGEST = "gensweep.curve"  # a tag, which spares fetching a curve that is all there
MOST_METRICS, MOST_PARAMS = 1000, 100  # in a request
STATUSES = {"running": "RUNNING", "pending": "KILLED", "failed": "FAILED", "diverged": "FAILED"}


@dataclass
class _Logged:
    """What MLflow has of a run."""

    id: str
    status: str
    tags: dict[str, str]
    params: set[str] = field(default_factory=set)
    metrics: dict[str, float] = field(default_factory=dict)
    losses: dict[int, float] | None = None  # by epoch, once they are fetched

    @classmethod
    def of(cls, run: Run) -> "_Logged":
        metrics = {name: value for name, value in run.data.metrics.items() if not math.isnan(value)}
        return cls(run.info.run_id, run.info.status, dict(run.data.tags), set(run.data.params), metrics)


class Tracker:
    def __init__(self, sweep: str, store: Location) -> None:
        self._sweep, self._store = sweep, str(store)
        self._experiment = os.environ.get("MLFLOW_EXPERIMENT_ID", "")
        self._experiment_name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or sweep
        self._runs: dict[str, _Logged] | None = None
        uri = mlflow.get_tracking_uri()
        if file := re.fullmatch(r"sqlite:///([^?]+)", uri):
            uri = f"sqlite:///{_create_database(Path(file[1]).absolute())}"
        self._uri = uri
        without_secrets = re.sub(r"(?<=//)[^/]*@|\?.*", "", uri)
        self.place = f"experiment {self._experiment or self._experiment_name!r} at {without_secrets}"

    def update(self, entries: list[Entry], others: list[Entry]) -> Iterator[None]:
        if self._runs is None:
            self._client, self._runs = mlflow.MlflowClient(self._uri), {}
            self._experiment = self._experiment or self._find_experiment()
            yield from self._fetch_runs(self._runs)
        listed = {entry.run_id: entry for entry in entries + others}
        for run_id, run in self._runs.items():  # any run's: an export must know which the sweep has now
            self._set_tags(run, _listing_tags(listed.get(run_id), len(listed)))
            yield
        for entry in entries:
            if entry.state != "unreadable" and (entry.has_begun or entry.run_id in self._runs):
                yield from self._send(entry, self._runs, _listing_tags(entry, len(listed)))
        # A second setting of a measure renames its column for every run, and an export must not have both names.
        for entry in others:
            if entry.has_result and (sent := self._runs.get(entry.run_id)) and self._is_result_from_here(sent):
                yield from self._send_values(sent, entry)

    def _is_result_from_here(self, run: _Logged) -> bool:
        return run.tags.get(logged.STATE) in RESULTS and run.tags.get(logged.STORE) == self._store

    def _find_experiment(self) -> str:
        if not (found := self._client.get_experiment_by_name(self._experiment_name)):
            try:
                return self._client.create_experiment(self._experiment_name)
            except MlflowException:  # another shard may have been faster
                if not (found := self._client.get_experiment_by_name(self._experiment_name)):
                    raise
        if found.lifecycle_stage != "active":
            raise MlflowException(f"{found.name!r} was deleted; restore it, or set MLFLOW_EXPERIMENT_NAME to another")
        return found.experiment_id

    def _fetch_runs(self, runs: dict[str, _Logged], condition: str = "") -> Iterator[None]:
        token, doubles = None, []
        while True:
            page = self._client.search_runs(
                [self._experiment], condition, max_results=200, page_token=token, order_by=["start_time"]
            )
            for run in map(_Logged.of, page):
                if run.tags.get(logged.SWEEP) == self._sweep and logged.RUN_ID in run.tags:
                    doubles += [run.id] if runs.setdefault(run.tags[logged.RUN_ID], run).id != run.id else []
            yield
            if not (token := page.token):
                break
        for double in doubles:  # made by an overlapping shard, or by a request that was given up on and arrived late
            self._client.delete_run(double)

    def _send(self, entry: Entry, runs: dict[str, _Logged], listing_tags: dict[str, str]) -> Iterator[None]:
        run, curve = runs.get(entry.run_id), digest_of(entry.losses)
        if run and entry.losses and run.tags.get(CURVE_DIGEST) != curve and self._has_another_curve(run, entry):
            self._client.delete_run(run.id)  # MLflow cannot take a point back
            run = None
        if not run:
            tags = {logged.RUN_ID: entry.run_id, logged.SWEEP: self._sweep, logged.STATE: "pending"} | listing_tags
            run = runs[entry.run_id] = self._create(entry, tags)
        params = {mlflow_name(name): str(value) for name, value in entry.settings.items()}
        for names in _batches([name for name in params if name not in run.params], MOST_PARAMS):
            self._client.log_batch(run.id, params=[Param(name, params[name]) for name in names], synchronous=True)
            run.params.update(names)
        if run.losses is not None:
            new = [(epoch, loss) for epoch, loss in enumerate(entry.losses, 1) if epoch not in run.losses]
            yield from self._log(run, [(CURVE, loss, epoch) for epoch, loss in new])
            run.losses.update(new)
        yield from self._send_values(run, entry)
        # The state comes after the values, so that an export does not count a run that is half sent.
        self._set_tags(run, {logged.STATE: entry.state, logged.STORE: self._store, CURVE_DIGEST: curve})
        if run.status != (status := STATUSES.get(entry.state, "FINISHED")):
            (self._client.update_run if status == "RUNNING" else self._client.set_terminated)(run.id, status)
            run.status = status
        if entry.has_result:
            run.losses = None  # a sweep's curves need not all stay in memory
        yield

    def _create(self, entry: Entry, tags: dict[str, str]) -> _Logged:
        """If another shard has made this run too, the first counts."""
        created = _Logged.of(self._client.create_run(self._experiment, tags=tags, run_name=entry.name))
        found: dict[str, _Logged] = {}
        list(self._fetch_runs(found, f"tags.`{logged.RUN_ID}` = '{entry.run_id}'"))
        run = found.get(entry.run_id, created)
        run.losses = self._fetch_curve(run)
        return run

    def _fetch_curve(self, run: _Logged) -> dict[int, float]:
        return {point.step: point.value for point in self._client.get_metric_history(run.id, CURVE)}

    def _has_another_curve(self, run: _Logged, entry: Entry) -> bool:
        """As after training anew on another device. Points beyond an unfinished run's last may yet come out equal."""
        if run.losses is None:
            run.losses = self._fetch_curve(run)
        if entry.has_result and max(run.losses, default=0) > len(entry.losses):
            return True
        return any(repr(run.losses.get(epoch, loss)) != repr(loss) for epoch, loss in enumerate(entry.losses, 1))

    def _send_values(self, run: _Logged, entry: Entry) -> Iterator[None]:
        """MLflow cannot forget a metric, so one that the store has dropped or renamed becomes NaN."""
        values = {mlflow_name(name): value for name, value in entry.values.items()}
        gone = [name for name in run.metrics if name not in values and name != CURVE and not name.startswith("system/")]
        changed = {name: value for name, value in values.items() if run.metrics.get(name) != value}
        yield from self._log(
            run, [(name, value, 0) for name, value in (dict.fromkeys(gone, math.nan) | changed).items()]
        )
        run.metrics = values
        self._set_tags(run, {logged.TRAITS: json.dumps(entry.traits)})

    def _log(self, run: _Logged, points: list[tuple[str, float, int]]) -> Iterator[None]:
        now = time.time_ns() // 10**6
        for batch in _batches([Metric(name, value, now, step) for name, value, step in points], MOST_METRICS):
            self._client.log_batch(run.id, metrics=batch, synchronous=True)
            yield

    def _set_tags(self, run: _Logged, tags: dict[str, str]) -> None:
        if changed := [RunTag(name, text) for name, text in tags.items() if run.tags.get(name) != text]:
            self._client.log_batch(run.id, tags=changed, synchronous=True)
            run.tags |= tags


def _listing_tags(entry: Entry | None, sweep_size: int) -> dict[str, str]:
    """`entry` is None for a run of an earlier sweep."""
    if not entry:
        return {logged.LISTINGS: "[]"}
    return {logged.LISTINGS: json.dumps(entry.listings), logged.SWEEP_SIZE: str(sweep_size), "group": entry.groups}


def _batches(items: list, size: int) -> list[list]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _create_database(path: Path) -> Path:
    """MLflow takes seconds to make one, and a kill or a second shard in that time would leave it broken for good."""
    if not path.exists():
        with TemporaryDirectory() as folder:
            draft = Path(folder, "mlflow.db")
            mlflow.MlflowClient(f"sqlite:///{draft}").search_experiments()
            with FileLock(f"{path}.lock", timeout=60):
                if not path.exists():
                    Folder(str(path.parent)).write(path.name, draft.read_bytes())
        with suppress(FileNotFoundError):
            os.remove(f"{path}.lock")
    return path
