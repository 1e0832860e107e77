"""What the runs with a result lack of all that store.json lists for them. It lists measures by name alone."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

from gensweep.format.snapshots import FINAL, Snapshot
from gensweep.worker.config import MeasureRequest, Run, RunConfig
from gensweep.worker.store.store import Row
from gensweep.worker.store.survey import RunState


class Lacking(NamedTuple):
    measures: list[str]  # named as columns: `margin`, `margin@2`
    snapshots: list[Snapshot]


def lacking_of(entry: Row, state: RunState) -> Lacking:
    """For an entry of store.json's `runs`, if that run has a result."""
    run = _run(
        tuple(entry.get("measures", ())), tuple(entry.get("snapshots", ())), tuple(entry.get("measure_at", [FINAL]))
    )
    held = state.holdings
    # A copy from `fetch` has no weights at all, which is told apart.
    weights = range((held.epochs or 0) + 1) if state.lacks_weights else held.weights
    held = replace(
        held, weights=weights, measures={time: _by_name(frozenset(taken)) for time, taken in held.measures.items()}
    )
    measures = [
        request.name if time == FINAL else f"{request.name}@{time}"
        for time, requests in held.lacking_measures(run).items()
        for request in requests
    ]
    return Lacking(measures, held.lacking_snapshots(run))


@cache
def _run(measures: tuple[str, ...], snapshots: tuple[Snapshot, ...], measure_at: tuple[Snapshot, ...]) -> Run:
    """What a run lacks does not depend on its settings."""
    return Run(RunConfig(), "", tuple(map(MeasureRequest, measures)), snapshots, measure_at)


@cache
def _by_name(requests: frozenset[MeasureRequest]) -> frozenset[MeasureRequest]:
    return frozenset(MeasureRequest(request.name) for request in requests)
