"""What a store holds, read and checked; and what several hold together, by the rules of `gensweep merge`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.location import Location
from gensweep.analysis.sources.store.files import (
    Record,
    read_curves,
    read_digests,
    read_manifest,
    read_progress,
    read_rows,
    read_snapshot_rows,
    read_traits,
    read_versions,
    runs_in,
)
from gensweep.errors import InputError
from gensweep.format.joining.records import Records, join_records
from gensweep.format.joining.results import JOINED_ROW_BY_ROW, Copy, Overlap, check_results, join_result
from gensweep.format.layout import table_file

_FURTHEST_FIRST = ("running", "failed", "pending")


@dataclass(frozen=True, eq=False)
class Contents:
    records: Records
    finished: set[str]  # the runs that have a file in `runs`, whether it was read or not
    results: dict[str, Record]  # the rows of those that were
    rows: dict[str, dict[str, list[Record]]]  # by data set and run: measures, snapshots and snapshot_measures
    curves: pd.DataFrame
    progress: dict[str, Record]  # of each listed run without a result
    measuring: dict[str, Record]  # how the last attempt at each result ended
    unreadable_runs: set[str]
    unreadable_files: list[str]
    notes: list[str] = field(default_factory=list)  # on the joining


def read_contents(stores: Sequence[Location], all_runs: bool) -> Contents:
    records = [_read_records(store, is_alone=len(stores) == 1) for store in stores]
    listed = dict.fromkeys(run["run_id"] for each in records for run in each.manifest["runs"])
    if len(stores) == 1:
        return _read_one(stores[0], records[0], listed, all_runs)
    try:
        joined, notes = join_records(records)
        parts = [_read_one(store, each, listed, all_runs) for store, each in zip(stores, records, strict=True)]
        check_results(records, [part.results for part in parts])
    except InputError as error:
        raise AnalysisError(str(error)) from error
    return _join(parts, joined, notes)


def _read_records(store: Location, is_alone: bool) -> Records:
    manifest = read_manifest(store)
    digests = {} if is_alone else manifest["digests"] | read_digests(store)
    return Records(str(store), manifest, digests, read_traits(store), *read_versions(store))


def _read_one(store: Location, records: Records, listed: Collection[str], all_runs: bool) -> Contents:
    finished = runs_in(store, "runs")
    rows: dict[str, dict[str, list[Record]]] = {}
    damaged: dict[str, list[str]] = {}
    found, damaged["runs"] = read_rows(store, "runs", sorted(finished if all_runs else finished.intersection(listed)))
    results = {run_id: each[0] for run_id, each in found.items()}
    rows["measures"], damaged["measures"] = read_rows(store, "measures", results.keys())
    curves, damaged["curves"] = read_curves(store, results.keys())
    for data_set in ("snapshots", "snapshot_measures"):
        rows[data_set], damaged[data_set] = read_snapshot_rows(store, data_set, results)
    return Contents(
        records,
        finished,
        results,
        rows,
        curves,
        progress=read_progress(store, [run_id for run_id in listed if run_id not in finished]),
        measuring=read_progress(store, results.keys()),
        unreadable_runs=set(damaged["runs"]),
        unreadable_files=[table_file(data_set, run_id) for data_set, run_ids in damaged.items() for run_id in run_ids],
    )


def _join(parts: list[Contents], records: Records, notes: list[str]) -> Contents:
    finished = set().union(*(part.finished for part in parts))
    losses = {part.records: part.curves.groupby("run_id")["loss"].agg(list).to_dict() for part in parts}
    results, measuring, overlap = {}, {}, Overlap()
    rows: dict[str, dict[str, list[Record]]] = {data_set: {} for data_set in JOINED_ROW_BY_ROW}
    part_of, curve_from = {part.records: part for part in parts}, {}
    for run_id in sorted(set().union(*(part.results for part in parts))):
        holders = (part for part in parts if run_id in part.results)
        joined = join_result([_copy(part, run_id, losses[part.records].get(run_id, [])) for part in holders])
        overlap.add(joined)
        results[run_id], measuring[run_id] = joined.row, part_of[joined.kept[0].store].measuring[run_id]
        for data_set, found in joined.rows.items():
            rows[data_set][run_id] = found
        curve_from[run_id] = next((parts.index(part_of[each.store]) for each in joined.kept if each.losses), None)
    curves = [part.curves[part.curves["run_id"].map(curve_from) == number] for number, part in enumerate(parts)]
    return Contents(
        records,
        finished,
        results,
        rows,
        pd.concat(curves).sort_values("run_id", kind="stable", ignore_index=True),
        progress={
            run_id: min(
                (part.progress[run_id] for part in parts), key=lambda each: _FURTHEST_FIRST.index(each["state"])
            )
            for run_id in parts[0].progress
            if run_id not in finished
        },
        measuring=measuring,
        unreadable_runs=set().union(*(part.unreadable_runs for part in parts)) - results.keys(),
        unreadable_files=[f"{part.records.store}/{path}" for part in parts for path in part.unreadable_files],
        notes=[*notes, *overlap.notes()],
    )


def _copy(part: Contents, run_id: str, losses: list[float]) -> Copy:
    rows = {data_set: found[run_id] for data_set, found in part.rows.items() if run_id in found}
    return Copy(part.records, part.results[run_id], losses, rows)
