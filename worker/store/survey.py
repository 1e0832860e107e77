"""The state of each run, read from the store."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

from gensweep.format import layout
from gensweep.format.snapshots import FINAL, Snapshot
from gensweep.format.states import SILENCE_SECONDS
from gensweep.worker.config import MeasureRequest, Run
from gensweep.worker.store.lacking import Holdings, measures_by_epoch, snapshot_epochs
from gensweep.worker.store.lease import leases
from gensweep.worker.store.store import Damaged, Row, Store, is_imported, parse_rows_of

_COLUMNS = {
    "runs": [
        *["state", "epochs", "parameters", "train_loss", "test_accuracy", "dataset", "fingerprint"],
        *["attempt", "device", "host", "note", "train_seconds", "measure_seconds", "settings"],
    ],
    "measures": ["measure", "settings"],
    "curves": ["epoch"],
    "snapshots": ["attempt", "epoch", "milestone"],
    "snapshot_measures": ["attempt", "epoch", "measure", "settings"],
}


@dataclass
class RunState:
    row: Row = field(default_factory=dict)  # part of its row in `runs`, if it has a result
    attempt: Row = field(default_factory=dict)  # the status of its latest attempt
    measures: frozenset[MeasureRequest] = frozenset()
    snapshots: dict[Snapshot, int | None] = field(default_factory=dict)  # as in Holdings
    snapshot_measures: dict[Snapshot, frozenset[MeasureRequest]] = field(default_factory=dict)  # by epoch
    weights: frozenset[str] = frozenset()  # the files in its folder of weights
    has_curve: bool = False
    is_active: bool = False
    lacks_weights: bool = False
    damaged: list[str] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        return self.attempt.get("state") == "failed"

    @property
    def failed_measures(self) -> dict[str, str]:
        """The traceback of each measure that raised in the latest attempt."""
        return self.attempt.get("failed_measures", {})

    @property
    def is_trained(self) -> bool:
        return bool(self.row or self.attempt.get("measuring"))

    @property
    def state(self) -> str:
        return self.row.get("state") or ("running" if self.is_active else "failed" if self.has_failed else "pending")

    @property
    def epoch(self) -> int:
        return self.row.get("epochs") or self.attempt.get("epoch") or 0

    @property
    def holdings(self) -> Holdings:
        """Of a run with a result."""
        last, measures = self.row["epochs"], self.snapshot_measures | {FINAL: self.measures}
        kept = {epoch for name in self.weights if (epoch := layout.epoch_of(name, last)) is not None}
        return Holdings(last, self.row["state"] == "diverged", kept, self.snapshots, measures)

    def completes(self, run: Run) -> bool:
        is_whole = bool(self.row) and (self.has_curve or is_imported(self.row)) and not self.damaged
        return is_whole and not ((held := self.holdings).lacking_snapshots(run) or held.lacking_measures(run))

    def to_train_again(self) -> "RunState":
        """As a launch sees a run that lacks its weights: without the result, or the progress that led to it."""
        forgotten = ("measuring", "epoch", "seconds") if self.attempt.get("measuring") and not self.is_active else ()
        attempt = {key: value for key, value in self.attempt.items() if key not in forgotten}
        return replace(self, row={}, attempt=attempt, measures=frozenset(), snapshots={}, snapshot_measures={})


def survey(store: Store, run_ids: Iterable[str], whole: bool = True) -> dict[str, RunState]:
    """Each run's state. Unless `whole`, only the files in `runs` and `attempts` are read."""
    published, tried = store.entries("runs"), store.entries(layout.ATTEMPTS)
    live = {lease.launch for lease in leases(store) if lease.is_live}

    def read(run_id: str) -> RunState:
        state = RunState()
        if run_id in tried and (attempts := store.attempts(run_id)):
            status = state.attempt = store.status(run_id, max(attempts))
            is_fresh = time.time() - status.get("updated", 0) < SILENCE_SECONDS
            state.is_active = status.get("state") == "running" and is_fresh and status.get("launch") in live
        if f"{run_id}.parquet" in published or state.attempt.get("state") == "done":  # it may have ended just now
            state.row = next(iter(_rows(store, "runs", run_id, state.damaged)), {})
            if state.row:
                state.weights = frozenset(store.entries(layout.weights_folder(run_id, state.row["attempt"])))
                state.lacks_weights = _lacks_weights(state)
            if whole:
                measures = _rows(store, "measures", run_id, state.damaged)
                state.measures = frozenset(MeasureRequest(row["measure"], row["settings"]) for row in measures)
                state.has_curve = bool(_rows(store, "curves", run_id, state.damaged))
                state.snapshots = snapshot_epochs(_snapshot_rows(store, "snapshots", run_id, state))
                state.snapshot_measures = measures_by_epoch(_snapshot_rows(store, "snapshot_measures", run_id, state))
        return state

    ids = list(dict.fromkeys(run_ids))
    with ThreadPoolExecutor(1 if store.is_local else 32) as threads:
        return dict(zip(ids, threads.map(read, ids), strict=True))


def _lacks_weights(state: RunState) -> bool:
    if state.row["state"] == "diverged":  # no measure reads those
        return False
    moments = ["final"] if is_imported(state.row) else layout.MOMENTS
    return any(f"{moment}.pt" not in state.weights for moment in moments)


def _snapshot_rows(store: Store, data_set: str, run_id: str, state: RunState) -> list[Row]:
    return [row for row in _rows(store, data_set, run_id, state.damaged) if row["attempt"] == state.row.get("attempt")]


def _rows(store: Store, data_set: str, run_id: str, damaged: list[str]) -> list[Row]:
    path = layout.table_file(data_set, run_id)
    try:
        return store.load(path, partial(parse_rows_of, run_id, columns=_COLUMNS[data_set])) or []
    except Damaged:
        damaged.append(path)
        return []
