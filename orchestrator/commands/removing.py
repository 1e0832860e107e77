"""What `measure --drop` and `measure --redo` share: find a store's values, and move some of them to `replaced/`."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

from gensweep.format import layout
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.view.wording import counted
from gensweep.worker.store import Store
from gensweep.worker.store.heartbeat import retry
from gensweep.worker.store.manifest import record_removed
from gensweep.worker.store.removal import remove_values, stored_values
from gensweep.worker.store.store import Row

Values = dict[str, list[Row]]  # by run; a row has an `epoch` unless it is a final value


def every_run(store: Store) -> set[str]:
    """Also those of earlier sweeps, and those whose result is only sealed."""
    files = [*store.entries("runs"), *store.entries(layout.ATTEMPTS)]
    return {match[1] for name in files if (match := re.fullmatch(rf"({layout.RUN_ID})(\.parquet)?", name))}


def values_of(store: Store, run_ids: Iterable[str]) -> Values:
    ids = list(dict.fromkeys(run_ids))
    with ThreadPoolExecutor(1 if store.is_local else 32) as threads:
        return dict(zip(ids, threads.map(partial(stored_values, store), ids), strict=True))


def among(values: Values, is_chosen: Callable[[str, Row], bool]) -> Values:
    """Without the runs that have none."""
    chosen = {run_id: [row for row in rows if is_chosen(run_id, row)] for run_id, rows in values.items()}
    return {run_id: rows for run_id, rows in chosen.items() if rows}


def without(values: Values, others: Values) -> Values:
    keys = {run_id: set(map(_key, rows)) for run_id, rows in others.items()}
    return among(values, lambda run_id, row: _key(row) not in keys.get(run_id, ()))


def names_in(values: Values) -> list[str]:
    return sorted({row["measure"] for rows in values.values() for row in rows})


def in_words(values: Values) -> str:
    rows = [row for each in values.values() for row in each]
    early = sum("epoch" in row for row in rows)
    at_snapshots = f" ({early:,} at snapshots)" if early else ""
    return (
        f"{counted(len(rows), 'value')}{at_snapshots} of {', '.join(names_in(values))} in {counted(len(values), 'run')}"
    )


def remove(job: Job, values: Values) -> str:
    """Returns where they are kept. The caller holds the store."""
    store, options = job.store, job.options
    folder = f"{layout.REPLACED}/{datetime.now(UTC):%Y-%m-%dT%H%M%S}-{options.launch[:4]}"
    archive = Store(store.location_of(folder))
    archive.create()
    retry(partial(record_removed, store, names_in(values)), options.patience)
    for run_id, rows in values.items():
        is_chosen = partial(_is_among, set(map(_key, rows)))
        retry(partial(remove_values, store, run_id, is_chosen, options.launch, archive), options.patience)
    return f"{folder}/"


def _key(row: Row) -> tuple[str, str, int | None]:
    return row["measure"], row["settings"], row.get("epoch")


def _is_among(keys: set[tuple[str, str, int | None]], row: Row) -> bool:
    return _key(row) in keys
