"""The values that a run keeps from the finished run that it went on from.

Only built-in measures' values are kept. A user's may read `max_epochs` or `milestone` in `run.settings`.
"""

import json

from gensweep.worker.execution.starting import rows_of
from gensweep.worker.store.attempt import Attempt
from gensweep.worker.store.manifest import reusable
from gensweep.worker.store.store import Result, Row, Store


def final_measures(store: Store, origin: Row) -> list[Row]:
    return _built_in(store, rows_of(store, origin, "measures")["measures"])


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
    for data_set, carried in {"snapshots": snapshots, "snapshot_measures": _built_in(attempt.store, values)}.items():
        if carried:
            attempt.commit_snapshot_rows(data_set, carried, result)


def _built_in(store: Store, values: list[Row]) -> list[Row]:
    return [row for row in reusable(store, values) if "code" not in json.loads(row["settings"])]
