"""The state of each run, read from the store."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

from gensweep.format import layout
from gensweep.format.states import SILENCE_SECONDS
from gensweep.worker.config import MeasureRequest, Run
from gensweep.worker.store.lease import leases
from gensweep.worker.store.store import Damaged, Row, Store, is_imported, parse_rows_of

_COLUMNS = {
    "runs": [
        *["state", "epochs", "parameters", "train_loss", "test_accuracy", "dataset", "fingerprint"],
        *["attempt", "device", "host", "note", "train_seconds", "measure_seconds"],
    ],
    "measures": ["measure", "settings"],
    "curves": ["epoch"],
}


@dataclass
class RunState:
    row: Row = field(default_factory=dict)  # part of its row in `runs`, if it has a result
    attempt: Row = field(default_factory=dict)  # the status of its latest attempt
    measures: frozenset[MeasureRequest] = frozenset()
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

    def completes(self, run: Run) -> bool:
        is_whole = bool(self.row) and (self.has_curve or is_imported(self.row)) and not self.damaged
        return is_whole and self.measures.issuperset(run.measures)

    def to_train_again(self) -> "RunState":
        """As a launch sees a run that lacks its weights: without the result, or the progress that led to it."""
        forgotten = ("measuring", "epoch", "seconds") if self.attempt.get("measuring") and not self.is_active else ()
        attempt = {key: value for key, value in self.attempt.items() if key not in forgotten}
        return replace(self, row={}, attempt=attempt, measures=frozenset())


def survey(store: Store, run_ids: Iterable[str], whole: bool = True) -> dict[str, RunState]:
    """Each run's state. Unless `whole`, the files of measures and curves are not read."""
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
            state.lacks_weights = _lacks_weights(store, run_id, state.row)
            if whole:
                measures = _rows(store, "measures", run_id, state.damaged)
                state.measures = frozenset(MeasureRequest(row["measure"], row["settings"]) for row in measures)
                state.has_curve = bool(_rows(store, "curves", run_id, state.damaged))
        return state

    ids = list(dict.fromkeys(run_ids))
    with ThreadPoolExecutor(1 if store.is_local else 32) as threads:
        return dict(zip(ids, threads.map(read, ids), strict=True))


def _lacks_weights(store: Store, run_id: str, row: Row) -> bool:
    if not row or row["state"] == "diverged":  # no measure reads those
        return False
    folder = layout.weights_folder(run_id, row["attempt"])
    present = {f"{folder}/{name}" for name in store.entries(folder)}
    moments = ["final"] if is_imported(row) else layout.MOMENTS
    return any(layout.weights_file(folder, moment) not in present for moment in moments)


def _rows(store: Store, data_set: str, run_id: str, damaged: list[str]) -> list[Row]:
    path = layout.table_file(data_set, run_id)
    try:
        return store.load(path, partial(parse_rows_of, run_id, columns=_COLUMNS[data_set])) or []
    except Damaged:
        damaged.append(path)
        return []
