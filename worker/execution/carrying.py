"""The values that a run keeps from the finished run that it went on from.

Only built-in measures' values are kept. A user's may read `max_epochs` or `milestone` in `run.settings`. Those built-in
ones that need the milestone are kept only if it is the same.
"""

import json

from gensweep.worker.execution.starting import rows_of
from gensweep.worker.measures import MEASURES
from gensweep.worker.store.attempt import Attempt
from gensweep.worker.store.manifest import reusable
from gensweep.worker.store.store import Result, Row, Store


def final_measures(store: Store, result: Result, origin: Row) -> list[Row]:
    rows = rows_of(store, origin, "measures")
    return _still_right(store, rows["measures"], rows, result)


def carry_snapshots(attempt: Attempt, result: Result, origin: Row, kept: set[int]) -> None:
    """`kept` are the epochs before its last whose weights the run has."""
    (own,) = result["runs"]
    if own["state"] == "diverged":
        return
    rows = rows_of(attempt.store, origin, "snapshots", "snapshot_measures", "measures")
    if own["epochs"] == origin["epoch"]:
        snapshots, values = rows["snapshots"], rows["snapshot_measures"]
    else:
        snapshots = [row for row in rows["snapshots"] if row["epoch"] in kept]
        epochs = {row["epoch"] for row in snapshots}
        values = rows["snapshot_measures"] + [row | {"epoch": origin["epoch"]} for row in rows["measures"]]
        values = [row for row in values if row["epoch"] in epochs]
    values = _still_right(attempt.store, values, rows, result)
    for data_set, carried in {"snapshots": snapshots, "snapshot_measures": values}.items():
        if carried:
            attempt.commit_snapshot_rows(data_set, carried, result)


def _still_right(store: Store, values: list[Row], earlier: Result, own: Result) -> list[Row]:
    built_in = [row for row in reusable(store, values) if "code" not in json.loads(row["settings"])]
    if not built_in or _milestone(earlier) == _milestone(own):
        return built_in
    outdated = {name for name, measure in MEASURES.items() if "milestone" in measure.needs}
    return [row for row in built_in if row["measure"] not in outdated]


def _milestone(result: Result) -> tuple[object, object]:
    settings = json.loads(result["runs"][0]["settings"])
    return settings.get("stop_on"), settings.get("milestone")
