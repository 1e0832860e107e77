"""Take values of measures out of a store for good, and keep them in `replaced/`."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from gensweep.format import layout
from gensweep.worker.store.attempt import Attempt
from gensweep.worker.store.store import Damaged, Result, Row, Store, parse_object, parse_rows_of

Choice = Callable[[Row], bool]  # of a value's row, which has an `epoch` unless it is a final value


def stored_values(store: Store, run_id: str) -> list[Row]:
    """A run's values at all times, each once, from wherever they could come back. It changes nothing."""
    published = _rows(store, "runs", run_id)
    attempts = {row["attempt"] for row in published}
    values = _rows(store, "measures", run_id)
    for _, sealed in _seals(store, run_id):
        attempts.add(sealed["runs"][0]["attempt"])
        values += sealed["measures"]
    values += [row for row in _rows(store, "snapshot_measures", run_id) if row["attempt"] in attempts]
    return list({(row["measure"], row["settings"], row.get("epoch")): row for row in values}.values())


def remove_values(store: Store, run_id: str, is_chosen: Choice, launch: str, archive: Store) -> None:
    """The caller holds the store. A final value leaves `measures/` last, so once it is gone no seal can restore it."""
    removed = list(filter(is_chosen, stored_values(store, run_id)))
    final, early = ([row for row in removed if ("epoch" in row) == is_early] for is_early in (False, True))
    for data_set, rows in {"measures": final, "snapshot_measures": early}.items():
        if rows:
            archive.write_rows(data_set, run_id, rows)
    status = store.status(run_id, max(attempts)) if (attempts := store.attempts(run_id)) else {}
    attempt = Attempt(store, run_id, launch)  # so that a copy of the run that lives on somewhere commits no more
    if result := attempt.earlier_result():
        if early:
            kept = [row for row in attempt.snapshot_rows("snapshot_measures", result) if not is_chosen(row)]
            attempt.commit_snapshot_rows("snapshot_measures", kept, result)
        for path, sealed in _seals(store, run_id):
            store.write_json(path, _without(sealed, is_chosen))
        attempt.commit(_without(result, is_chosen))
    # Another measure's failure is still to be seen.
    has_failed = status.get("failed_measures", {}).keys() - {row["measure"] for row in removed}
    failure = {key: status.get(key) for key in ("state", "error", "traceback", "failed_measures")}
    attempt.write_status(**failure if has_failed and status["state"] == "failed" else {"state": "done"})


def _without(result: Result, is_chosen: Choice) -> Result:
    kept = [row for row in result["measures"] if not is_chosen(row)]
    row = result["runs"][0] | {"measure_seconds": math.fsum(value["seconds"] for value in kept)}
    return result | {"runs": [row], "measures": kept}


def _seals(store: Store, run_id: str) -> Iterator[tuple[str, Result]]:
    for name, kinds in store.attempts(run_id).items():
        path = layout.attempt_file(run_id, name, layout.SEAL)
        with suppress(Damaged):
            if layout.SEAL in kinds and (sealed := store.load(path, parse_object)):
                yield path, sealed


def _rows(store: Store, data_set: str, run_id: str) -> list[Row]:
    with suppress(Damaged):
        return store.load(layout.table_file(data_set, run_id), partial(parse_rows_of, run_id)) or []
    return []
