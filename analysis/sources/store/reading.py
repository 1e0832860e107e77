"""One store or several as one table: a row for each run of each group, whether it has a result or not."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

import pandas as pd

from gensweep.analysis.sources.curves import with_unfinished
from gensweep.analysis.sources.location import Location
from gensweep.analysis.sources.roles import is_named_like_a_seed
from gensweep.analysis.sources.source import STANDARD_ERROR, Source
from gensweep.analysis.sources.store.contents import read_contents
from gensweep.analysis.sources.store.files import Record, read_losses_so_far
from gensweep.analysis.sources.store.measures import MeasureColumns, complete_columns, missing_values, noise_curves
from gensweep.analysis.sources.store.remarks import remarks, versions
from gensweep.analysis.sources.store.settings import seed_columns, setting_column, spelt_out
from gensweep.analysis.sources.store.timeline import Timeline, timeline
from gensweep.analysis.sources.store.versions import find_versions
from gensweep.analysis.wording import counted, first_few, first_line
from gensweep.format.columns import CIRCUMSTANCES, OUTCOMES
from gensweep.format.settings import SEEDS


def read_stores(stores: Sequence[Location], all_runs: bool) -> Source:
    contents = read_contents(stores, all_runs)
    manifest = contents.records.manifest
    # An axis with no effect on a group lists one run several times, and it must count once.
    listed = list({(run["group"], run["run_id"]): run for run in manifest["runs"]}.values())
    planned: dict[str, list[str]] = {}
    for run in manifest["runs"]:
        planned[run["run_id"]] = _distinct([*planned.get(run["run_id"], []), *run["measures"]])

    finished, results, progress = contents.finished, contents.results, contents.progress
    taken, snapshots, taken_early = (contents.rows[name] for name in ("measures", "snapshots", "snapshot_measures"))
    outcomes = {**results, **progress, **{run_id: {"state": "unreadable"} for run_id in contents.unreadable_runs}}

    earlier = [result for run_id, result in results.items() if run_id not in planned]
    values = {run_id: [*taken_early.get(run_id, []), *taken.get(run_id, [])] for run_id in results}
    newest = find_versions(results, values, contents.records.named)
    columns = MeasureColumns(chain(*taken.values(), *taken_early.values()), chain(*planned.values()), newest)
    measures = list(columns.settings)
    cells = {run_id: columns.cells(rows) for run_id, rows in taken.items()}
    in_time = timeline(results, snapshots, taken, taken_early, manifest["runs"], columns)
    is_imported = manifest["imported"]  # then it holds no sweep's runs
    every = spelt_out(listed + earlier, measures, is_imported)
    listed, earlier = every[: len(listed)], every[len(listed) :]
    named = _distinct(name for run in every for name in run["settings"])
    seeds = seed_columns(named)
    declared = {group: [setting_column(name, measures) for name in names] for group, names in manifest["axes"].items()}
    trained = {run_id: rows for run_id, rows in taken.items() if results[run_id]["state"] != "diverged"}
    return Source(
        runs=_table(listed + earlier, outcomes, measures, cells, in_time),
        axes=_axes(declared, listed, earlier, seeds),
        measures=columns.scored,
        heading=_heading(stores, manifest["name"], len(planned), len(earlier), is_imported),
        notes=[
            *contents.notes,
            *_coverage(len(listed) - len(planned), len(earlier if all_runs else finished - planned.keys()), all_runs),
            *_unreadable(contents.unreadable_files, is_imported),
            *_failures("Failed", progress),
            *remarks(results),
            *_hints(measures, named, seeds, is_imported),
            *newest.notes,
            *missing_values(trained, manifest["runs"], columns),
            *in_time.notes,
            *_failures("The last try at measuring failed", contents.measuring),
        ],
        is_store=True,
        provenance=_provenance(stores, manifest, list(results.values())),
        curves=with_unfinished(contents.curves, [read_losses_so_far(store, progress.keys()) for store in stores]),
        noise_curves=noise_curves(taken, columns),
        measure_settings=columns.settings,
        traits=columns.traits(contents.records.traits),
        complete=complete_columns(trained, columns),
        settings=[name for name in named if name not in seeds],
        seeds=seeds,
    )


def _provenance(stores: Sequence[Location], manifest: Record, results: list[Record]) -> dict[str, str]:
    facts = {
        "source": list(map(str, stores)),
        "sweep": [str(manifest["name"])],
        "fingerprints": [f"{dataset} {digest}" for dataset, digest in manifest["fingerprints"].items()],
        "devices": [str(result["device"]) for result in results if result.get("device")],
        "versions": [f"{library} {version}" for result in results for library, version in versions(result).items()],
    }
    return {heading: ", ".join(sorted(set(texts))) for heading, texts in facts.items() if any(texts)}


def _table(
    runs: list[Record], outcomes: dict[str, Record], measures: list[str], cells: dict[str, Record], in_time: Timeline
) -> pd.DataFrame:
    reported = [name for name in (*OUTCOMES, *CIRCUMSTANCES, "error") if name not in measures]
    rows = [
        {
            **run["settings"],
            **{name: outcomes[run["run_id"]].get(name) for name in reported},
            **cells.get(run["run_id"], {}),
            **in_time.cells.get(run["run_id"], {}),
            "run_id": run["run_id"],
            "group": run["group"],
            **({"checkpoint": run["checkpoint"]} if run.get("checkpoint") else {}),
        }
        for run in runs
    ]
    settings = [name for run in runs for name in run["settings"]]
    errors = [name + STANDARD_ERROR for name in measures if any(name + STANDARD_ERROR in row for row in rows)]
    columns = _distinct(["run_id", "group", *settings, *OUTCOMES, *measures, *errors, *reported])
    if any(run.get("checkpoint") for run in runs):
        columns = _distinct([*columns, "checkpoint"])
    columns = _distinct([*columns, *in_time.columns])
    cells_in_order = [[row.get(name) for name in columns] for row in rows]
    # As objects, whole numbers stay whole beside empty cells.
    return pd.DataFrame(cells_in_order, index=range(1, len(rows) + 1), columns=columns, dtype=object)


def _axes(
    declared: dict[str, list[str]], listed: list[Record], earlier: list[Record], seeds: list[str]
) -> dict[str, list[str]]:
    """Each group's axes, and the settings that vary in it only because earlier sweeps were added. No seed is one."""
    before, after = _varying(listed), _varying(listed + earlier)
    axes = {}
    for group, names in after.items():
        added = [name for name in names if name not in before.get(group, [])]
        axes[group] = [name for name in _distinct([*declared.get(group, []), *added]) if name not in seeds]
    return axes


def _varying(runs: list[Record]) -> dict[str, list[str]]:
    groups: dict[str, list[Record]] = defaultdict(list)
    for run in runs:
        groups[run["group"]].append(run["settings"])
    return {
        group: [
            name
            for name in _distinct(name for settings in members for name in settings)
            if any(settings.get(name) != members[0].get(name) for settings in members)
        ]
        for group, members in groups.items()
    }


def _heading(stores: Sequence[Location], sweep: str, planned: int, earlier: int, is_imported: bool) -> str:
    store = f"{'Store' if len(stores) == 1 else 'Stores'} {', '.join(map(str, stores))}"
    if is_imported:
        return f"{store}: {counted(planned + earlier, 'imported network')}."
    launched = f"sweep {sweep!r}, as last launched"
    if earlier:
        return f"{store}: {planned + earlier:,} runs, {planned:,} of {launched}, and {earlier:,} of earlier ones."
    return f"{store}: the {counted(planned, 'run')} of {launched}."


def _hints(measures: list[str], settings: list[str], seeds: list[str], is_imported: bool) -> Iterable[str]:
    if is_imported and not measures:
        yield "No measure has been taken yet; `gensweep measure` takes them."
    if is_imported and (doubtful := [name for name in settings if name not in seeds and is_named_like_a_seed(name)]):
        yield (
            f"Taken as hyper-parameters, though named like seeds: {first_few(doubtful, 8)}. Repeats then count as "
            f"separate evidence; only columns named {', '.join(SEEDS)} are seeds."
        )


def _unreadable(files: list[str], is_imported: bool) -> Iterable[str]:
    if files:
        remedy = "Importing and measuring" if is_imported else "Launching the sweep"
        yield f"Unreadable, and left out: {', '.join(files)}. {remedy} again mends damaged files."


def _coverage(repeats: int, earlier: int, all_runs: bool) -> Iterable[str]:
    if repeats:
        yield f"A run that groups share stands in each of them, which adds {counted(repeats, 'row')}."
    if earlier and all_runs:
        yield f"Added: {counted(earlier, 'result')} of earlier sweeps, each in the group it was first trained for."
    elif earlier:
        yield f"Not covered: {counted(earlier, 'result')} of earlier sweeps; --all-runs adds them."


def _failures(heading: str, progress: dict[str, Record]) -> Iterable[str]:
    failed: dict[str, list[str]] = defaultdict(list)
    for run_id, status in progress.items():
        if status["state"] == "failed":
            failed[first_line(status["error"] or "no error recorded")].append(run_id)
    if failed:
        causes = (f"{first_few(ids, 3)} ({error})" for error, ids in failed.items())
        yield f"{heading}: {first_few(causes, 5, '; ')}."


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
