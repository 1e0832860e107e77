"""The files of a store (docs/store.md), read and checked. Nothing here writes."""

import json
import re
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileType

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.location import Location
from gensweep.format import layout
from gensweep.format.checksum import verified
from gensweep.format.snapshots import FINAL
from gensweep.format.states import RESULTS, SILENCE_SECONDS
from gensweep.traits import Traits

Record = dict[str, Any]

_DATA_FILE = re.compile(rf"({layout.RUN_ID})\.parquet")
_STATUS_FILE = re.compile(rf"({layout.RUN_ID})/{layout.ATTEMPT_NAME}\.{re.escape(layout.STATUS)}")
_LOSSES_FILE = re.compile(rf"({layout.RUN_ID})/{layout.ATTEMPT_NAME}\.{re.escape(layout.LOSSES)}")
_CURVE = pa.schema(map(layout.SCHEMAS["curves"].field, ["run_id", "epoch", "loss"]))
_COLUMNS = {
    "runs": {"run_id", "group", "state", "settings", "gap"},
    "measures": {"run_id", "measure", "settings", "value"},
    "snapshots": {"run_id", "attempt", "epoch", "milestone"},
    "snapshot_measures": {"run_id", "attempt", "epoch", "measure", "settings", "value"},
}


def read_manifest(store: Location) -> Record:
    """store.json, with the parts that a report relies on checked."""
    file = store / layout.MANIFEST
    if file.kind() != FileType.File:
        raise AnalysisError(f"{store} has no store.json, so it is not a store; give a store's folder or a table file.")
    try:
        content = file.read()
        manifest = json.loads(content)
        if manifest["format"] > layout.FORMAT:
            raise AnalysisError(
                f"{store} has store format {manifest['format']}, "
                f"and this gensweep reads up to {layout.FORMAT}; upgrade it."
            )
        verified(content)
        return {
            "name": manifest.get("name", ""),
            "imported": bool(manifest.get("imported")),
            "fingerprints": dict(manifest.get("fingerprints", {})),
            "digests": dict(manifest.get("digests", {})),
            "axes": {group: list(axes) for group, axes in manifest.get("axes", {}).items()},
            "runs": [
                {
                    "run_id": str(run["run_id"]),
                    "group": str(run["group"]),
                    "settings": dict(run["settings"]),
                    "measures": list(run.get("measures", [])),
                    "measure_at": list(run.get("measure_at", [FINAL])),
                    "checkpoint": run.get("checkpoint"),
                }
                for run in manifest.get("runs", [])
            ],
        }
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise AnalysisError(f"{file} {layout.DAMAGED_MANIFEST}") from error


def read_traits(store: Location) -> dict[str, Traits]:
    """What the user's measures declare, by digest. What a later gensweep may have added is passed over."""
    file = store / layout.TRAITS
    try:
        declared = json.loads(verified(file.read()))
        declared.pop("checksum", None)
        return {
            digest: Traits(**{name: traits[name] for name in Traits._fields if name in traits})
            for digest, traits in declared.items()
        }
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError, AttributeError) as error:
        raise AnalysisError(f"{file} {layout.DAMAGED_RECORD}") from error


def read_versions(store: Location) -> tuple[dict[str, dict[str, int]], list[str]]:
    """For each of the user's measures, the turn at which each digest was last named; and those ever removed."""
    file = store / layout.VERSIONS
    try:
        versions = json.loads(verified(file.read()))
        named = {
            measure: {digest: int(turn) for digest, turn in turns.items()}
            for measure, turns in versions.get("named", {}).items()
        }
        return named, list(versions.get("removed", []))
    except FileNotFoundError:
        return {}, []
    except (ValueError, TypeError, AttributeError) as error:
        raise AnalysisError(f"{file} {layout.DAMAGED_RECORD}") from error


def read_digests(store: Location) -> dict[str, str]:
    """Empty if digests.json is missing or damaged, since store.json has a copy."""
    try:
        return dict(json.loads(verified((store / layout.DIGESTS).read())).get("digests", {}))
    except (FileNotFoundError, ValueError, TypeError, AttributeError):
        return {}


def runs_in(store: Location, data_set: str) -> set[str]:
    return {match[1] for name in (store / data_set).files() if (match := _DATA_FILE.fullmatch(name))}


def read_rows(store: Location, data_set: str, run_ids: Collection[str]) -> tuple[dict[str, list[Record]], list[str]]:
    """Each run's rows in a data set, with their JSON parsed, and the runs whose file cannot be read."""

    def read(run_id: str) -> list[Record] | None:
        try:
            data = (store / layout.table_file(data_set, run_id)).read()
            return _checked_rows(data, data_set, run_id)
        except FileNotFoundError:
            return None if data_set == "runs" else []
        except (OSError, ValueError, TypeError, pa.ArrowException):
            return None

    with _readers(store) as pool:
        found = dict(zip(run_ids, pool.map(read, run_ids), strict=True))
    readable = {run_id: rows for run_id, rows in found.items() if rows is not None}
    return readable, [run_id for run_id in found if run_id not in readable]


def read_snapshot_rows(
    store: Location, data_set: str, results: dict[str, Record]
) -> tuple[dict[str, list[Record]], list[str]]:
    """As `read_rows`, without the rows that an attempt other than the result's has left."""
    found, unreadable = read_rows(store, data_set, sorted(runs_in(store, data_set) & results.keys()))
    return {
        run_id: [row for row in rows if row["attempt"] == results[run_id].get("attempt")]
        for run_id, rows in found.items()
    }, unreadable


def read_curves(store: Location, run_ids: Collection[str]) -> tuple[pd.DataFrame, list[str]]:
    """The runs' losses by epoch, and the runs whose file cannot be read."""

    def read(run_id: str) -> pa.Table | None:
        try:
            table = _parquet((store / layout.table_file("curves", run_id)).read()).select(_CURVE.names).cast(_CURVE)
        except FileNotFoundError:
            return _CURVE.empty_table()
        except (OSError, ValueError, LookupError, pa.ArrowException):
            return None
        return table if set(table["run_id"].unique().to_pylist()) <= {run_id} else None

    with _readers(store) as pool:
        found = dict(zip(run_ids, pool.map(read, run_ids), strict=True))
    curves = pa.concat_tables([_CURVE.empty_table(), *(table for table in found.values() if table is not None)])
    return curves.to_pandas(), [run_id for run_id, table in found.items() if table is None]


def read_losses_so_far(store: Location, run_ids: Collection[str], saved_only: bool = False) -> dict[str, list[float]]:
    """Of those runs without a result that have begun. `saved_only` leaves out the epochs that a kill would undo."""
    names = (store / layout.ATTEMPTS).files() if run_ids else []
    latest = {match[1]: name for name in names if (match := _LOSSES_FILE.fullmatch(name))}  # sorted: the last wins

    def read(run_id: str) -> list[float]:
        try:
            written = json.loads(verified((store / layout.ATTEMPTS / latest[run_id]).read()))
            return list(map(float, written["losses"][: written["saved"] if saved_only else None]))
        except (OSError, ValueError, LookupError, TypeError):
            return []  # the run has just ended, or its next beat writes the file anew

    begun = [run_id for run_id in run_ids if run_id in latest]
    with _readers(store) as pool:
        return dict(zip(begun, pool.map(read, begun), strict=True))


def read_progress(store: Location, run_ids: Collection[str]) -> dict[str, Record]:
    """Each run's `state` by its last attempt alone, and the `error` of those that failed."""
    names = (store / layout.ATTEMPTS).files() if run_ids else []
    latest = {match[1]: name for name in names if (match := _STATUS_FILE.fullmatch(name))}  # sorted: the last wins

    def read(run_id: str) -> Record:
        try:
            status = json.loads(verified((store / layout.ATTEMPTS / latest[run_id]).read()))
            if status["state"] == "failed":
                return {"state": "failed", "error": status.get("error")}
            if status["state"] == "running" and time.time() - status["updated"] < SILENCE_SECONDS:
                return {"state": "running"}
        except (OSError, ValueError, LookupError, TypeError):
            pass  # no attempt, or none that says how far it got
        return {"state": "pending"}

    with _readers(store) as pool:
        return dict(zip(run_ids, pool.map(read, run_ids), strict=True))


def _readers(store: Location) -> ThreadPoolExecutor:
    # A remote file's cost is all waiting. A local path can be NFS, so it gets a few threads too.
    return ThreadPoolExecutor(4 if store.is_local else 32)


def _parquet(data: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(verified(data)), page_checksum_verification=True).read(use_threads=False)


def _checked_rows(data: bytes, data_set: str, run_id: str) -> list[Record]:
    table = _parquet(data)
    if not _COLUMNS[data_set] <= set(table.column_names):
        raise ValueError("columns are missing")
    rows = table.to_pylist()
    if any(row["run_id"] != run_id for row in rows):
        raise ValueError("another run's rows")
    if data_set == "runs" and (len(rows) != 1 or rows[0]["state"] not in RESULTS):
        raise ValueError("not one result")
    if data_set == "snapshots":
        return rows
    for row in rows:
        row["written"], row["settings"] = row["settings"], _settings(row["settings"])
        row["curve"] = json.loads(row["curve"]) if data_set == "measures" and row.get("curve") else None
    return rows


@lru_cache(1024)  # a store may have millions of rows, with a few dozen settings among them
def _settings(written: str) -> Record:
    return dict(json.loads(written))
