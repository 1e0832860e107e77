"""The state of each run, read from the store."""

import time
from collections.abc import Callable, Container, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

from gensweep.format import layout
from gensweep.format.snapshots import FINAL, Snapshot
from gensweep.format.states import SILENCE_SECONDS
from gensweep.worker.config import MeasureRequest, Run
from gensweep.worker.store.lacking import Holdings
from gensweep.worker.store.lease import leases
from gensweep.worker.store.outline import Outline
from gensweep.worker.store.store import Damaged, Row, Store, is_imported

_WEIGHTS, _IMPORTED_WEIGHTS = {f"{moment}.pt" for moment in layout.MOMENTS}, {"final.pt"}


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
        kept = _epochs_of(self.weights, last)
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
    states = {run_id: RunState() for run_id in run_ids}
    _read_attempts(store, states)  # first, so that a run that one calls done has its files when they are listed
    _read_results(store, states, whole)
    return states


def survey_unsettled(
    store: Store, run_ids: Iterable[str], is_settled: Callable[[str, RunState], bool], whole: bool = True
) -> dict[str, RunState]:
    """As `survey`, but a run whose result settles the caller's question is left without its `attempt`."""
    states = {run_id: RunState() for run_id in run_ids}
    _read_results(store, states, whole)
    _read_attempts(store, {run_id: state for run_id, state in states.items() if not is_settled(run_id, state)})
    return states


def _read_attempts(store: Store, states: dict[str, RunState]) -> None:
    live = {lease.launch for lease in leases(store) if lease.is_live}
    _read_each(
        partial(_read_attempt, live_launches=live), store, store.without_missing(layout.ATTEMPTS, states), states
    )


def _read_results(store: Store, states: dict[str, RunState], whole: bool) -> None:
    _read_each(_read_row, store, _with_a_file(store, "runs", states), states)
    if whole:
        published = [run_id for run_id, state in states.items() if state.row or state.damaged]
        _read_each(_read_measures, store, published, states)
        _read_each(_read_curve, store, published, states)
        _read_each(_read_snapshots, store, _with_a_file(store, "snapshots", published), states)
        _read_each(_read_snapshot_measures, store, _with_a_file(store, "snapshot_measures", published), states)


def _read_each(
    read: Callable[[Store, str, RunState], None], store: Store, run_ids: Iterable[str], states: dict[str, RunState]
) -> None:
    if store.is_local:
        for run_id in run_ids:
            read(store, run_id, states[run_id])
    else:
        with ThreadPoolExecutor(32) as threads:
            list(threads.map(lambda run_id: read(store, run_id, states[run_id]), run_ids))


def _with_a_file(store: Store, data_set: str, run_ids: Iterable[str]) -> set[str]:
    """The runs that may have one in this data set."""
    found = store.without_missing(data_set, [f"{run_id}.parquet" for run_id in run_ids])
    return {name.removesuffix(".parquet") for name in found}


def _read_attempt(store: Store, run_id: str, state: RunState, live_launches: Container[str]) -> None:
    if attempts := store.attempts(run_id):
        status = state.attempt = store.status(run_id, max(attempts))
        is_fresh = time.time() - status.get("updated", 0) < SILENCE_SECONDS
        state.is_active = status.get("state") == "running" and is_fresh and status.get("launch") in live_launches


def _read_row(store: Store, run_id: str, state: RunState) -> None:
    state.row = _outline(store, "runs", run_id, state) or {}
    if state.row:
        state.weights = _shared(frozenset(store.names(layout.weights_folder(run_id, state.row["attempt"]))))
        is_needed = state.row["state"] != "diverged"  # no measure reads the weights of a run that diverged
        state.lacks_weights = is_needed and not state.weights >= (
            _IMPORTED_WEIGHTS if is_imported(state.row) else _WEIGHTS
        )


def _read_measures(store: Store, run_id: str, state: RunState) -> None:
    state.measures = _requests(_outline(store, "measures", run_id, state) or ())


def _read_curve(store: Store, run_id: str, state: RunState) -> None:
    state.has_curve = bool(_outline(store, "curves", run_id, state))


def _read_snapshots(store: Store, run_id: str, state: RunState) -> None:
    listed, own = _outline(store, "snapshots", run_id, state) or (), state.row.get("attempt")
    state.snapshots = {name: epoch for attempt, name, epoch in listed if attempt == own}


def _read_snapshot_measures(store: Store, run_id: str, state: RunState) -> None:
    for attempt, requests, epochs in _outline(store, "snapshot_measures", run_id, state) or ():
        if attempt == state.row.get("attempt"):
            state.snapshot_measures |= dict.fromkeys(epochs, _requests(requests))


def _outline(store: Store, data_set: str, run_id: str, state: RunState) -> Outline | None:
    try:
        return store.outline(data_set, run_id)
    except Damaged:
        state.damaged.append(layout.table_file(data_set, run_id))
        return None


@lru_cache(maxsize=1024)
def _shared(names: frozenset[str]) -> frozenset[str]:
    """Most runs have the same files, and so share one set."""
    return names


@lru_cache(maxsize=4096)
def _epochs_of(weights: frozenset[str], last: int) -> frozenset[int]:
    return frozenset(epoch for name in weights if (epoch := layout.epoch_of(name, last)) is not None)


def _requests(pairs: Iterable[Sequence[str]]) -> frozenset[MeasureRequest]:
    return _shared_requests(tuple(map(tuple, pairs)))


@lru_cache(maxsize=1024)
def _shared_requests(pairs: tuple[tuple[str, ...], ...]) -> frozenset[MeasureRequest]:
    """Most runs have the same measures, and so share one set."""
    return frozenset(MeasureRequest(*pair) for pair in pairs)
