"""`gensweep measure`: the job that adds measures to a store's finished runs.

The user's code is read where the command was typed, and the store where it can be seen, which may be a cluster's head.
"""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gensweep.errors import InputError
from gensweep.format.snapshots import FINAL, Snapshot
from gensweep.orchestrator.costs.measuring import trainings
from gensweep.orchestrator.importing.selection import select_imported
from gensweep.orchestrator.jobs.job import Job, make_options, this_command
from gensweep.orchestrator.jobs.stored_code import plugins_of, training_plugins_of
from gensweep.orchestrator.plugins import find_code
from gensweep.orchestrator.plugins.adoption import StoredDigests, renamed_measures
from gensweep.orchestrator.sweep import Sweep, select
from gensweep.orchestrator.sweep.grid import measure_requests
from gensweep.orchestrator.sweep.loading import measure_grid
from gensweep.orchestrator.sweep.settings import read_measure
from gensweep.orchestrator.sweep.times import EVERY_SNAPSHOT, read_at, spelt_out
from gensweep.orchestrator.view.wording import counted
from gensweep.worker.config import MeasureRequest, Run, RunConfig
from gensweep.worker.imported import ImportedRun
from gensweep.worker.measures.choosing import for_network
from gensweep.worker.plugins import Plugin
from gensweep.worker.store import layout
from gensweep.worker.store.manifest import require_manifest
from gensweep.worker.store.store import Row
from gensweep.worker.store.survey import RunState, survey


def make_measure_job(
    names: Sequence[str],
    store: str,
    code: Sequence[str] = (),
    changes: Sequence[str] = (),
    only: Sequence[str] = (),
    at: Sequence[str] = (),
    **flags: Any,
) -> Job:
    """The job as it is typed, without runs yet. `flags` are fields of `Options`."""
    measures = tuple(read_measure(name, Path()) for word in names for name in word.split(",") if name)
    if not measures:
        raise InputError("No measure is named; `gensweep measures` lists them.")
    own = tuple(plugin for plugin in measures if isinstance(plugin, Plugin))
    named = (*(plugin.code for plugin in own), *(find_code(place.partition(":")[0], Path()) for place in code))
    options = make_options(store, plugins=own, may_train=False, **flags)
    requests = measure_requests(measure_grid(measures, changes))
    may_take_weeks = (at or trainings(requests)) and not only
    options = replace(options, allow_cpu=options.allow_cpu or not may_take_weeks)
    return Job(options, this_command(), tuple(only), measures=requests, measure_at=read_at(at or [FINAL]), code=named)


def with_finished_runs(job: Job) -> Job:
    """The job with the store's runs. Call it where the store can be seen."""
    store = job.store
    manifest = require_manifest(store)
    options = replace(job.options, data=job.options.data or manifest.get("data"))
    stored = StoredDigests(options)
    own_measures = stored.name_all(options.plugins)
    measures = renamed_measures(job.measures, stored.chosen)
    sweep, chosen = listed_runs(manifest, measures, job.only)
    is_imported = bool(manifest.get("imported"))
    needs_snapshots = job.measure_at != (FINAL,)
    if is_imported and needs_snapshots:
        raise InputError(
            f"The runs of {store.location} are imported, so they have no snapshots and cannot be trained again; leave "
            "out --at. To measure earlier checkpoints, import them as rows of their own."
        )
    states = survey(store, (run.run_id for run in chosen), whole=needs_snapshots)
    if needs_snapshots:
        chosen = _at_times(job, manifest, chosen, states)
    finished = tuple(run for run in chosen if states[run.run_id].row or states[run.run_id].damaged)
    if not finished:
        first = "import its manifest again" if is_imported else "launch the sweep first"
        raise InputError(f"None of these runs has ended in {store.location}; {first}.")
    if not store.entries(layout.WEIGHTS):
        again = "import the manifest again" if is_imported else "launch the sweep again, which trains the runs anew"
        raise InputError(
            f"{store.location} has no weights; if it is a copy from `fetch`, name the store that was trained into, "
            f"and if they were deleted, {again}."
        )
    if is_imported:
        _refuse_clashes(measures, manifest)
    configs = [run.config for run in finished]
    plugins = [*own_measures, *plugins_of(configs, job.code, stored)]
    if not is_imported:
        intact = (run for run in finished if needs_snapshots and states[run.run_id].row)
        repeated = [run.config for run in intact if states[run.run_id].holdings.epochs_to_repeat(run)]
        if trainings(measures):
            repeated = configs
        plugins += training_plugins_of(configs, job.code, stored, required_by=repeated)
    options = replace(options, plugins=tuple(plugins))
    if left := sum(not (state.row or state.damaged) for state in states.values()):
        print(f"Left out: {counted(left, 'run')} without a result yet.", file=sys.stderr)
    return replace(job, options=options, sweep=sweep, selected=finished, digests=stored.chosen)


def listed_runs(
    manifest: Row, measures: tuple[MeasureRequest, ...], only: Sequence[str]
) -> tuple[Sweep, tuple[Run, ...]]:
    """What store.json lists, and the runs of it that --only picks."""
    if manifest.get("imported"):
        imported = [ImportedRun.from_entry(entry) for entry in manifest["runs"]]
        imported = [replace(run, measures=for_network(measures, run.config)) for run in imported]
        return Sweep(manifest["name"], manifest["axes"], ()), select_imported(imported, only)
    configs = ((RunConfig.from_settings(run["settings"]), run["group"]) for run in manifest["runs"])
    runs = tuple(Run(config, group, for_network(measures, config)) for config, group in configs)
    sweep = Sweep(manifest["name"], manifest["axes"], runs)
    return sweep, select(sweep, only)


def _at_times(job: Job, manifest: Row, chosen: Sequence[Run], states: Mapping[str, RunState]) -> tuple[Run, ...]:
    """The runs, with the snapshots that --at names."""
    groups = {run.group for run in chosen}
    known = _snapshots_by_group(job, manifest, groups, states) if EVERY_SNAPSHOT in job.measure_at else {}
    times = {group: spelt_out(known.get(group, ()), job.measure_at) for group in groups}
    if not any(snapshots for snapshots, _ in times.values()):
        raise InputError(
            f"These runs of {job.store.location} have no snapshots; name some, as in --at log or --at 1,2,final, and "
            "the runs are trained again that far."
        )
    return tuple(replace(run, snapshots=times[run.group][0], measure_at=times[run.group][1]) for run in chosen)


def _snapshots_by_group(
    job: Job, manifest: Row, groups: set[str], states: Mapping[str, RunState]
) -> dict[str, set[Snapshot]]:
    """Those that any of its runs has or was to have, whatever --only leaves out: a group is compared at each."""
    entries = [entry for entry in manifest["runs"] if entry["group"] in groups]
    states = {**states, **survey(job.store, {entry["run_id"] for entry in entries} - states.keys())}
    found: dict[str, set[Snapshot]] = defaultdict(set)
    for entry in entries:
        found[entry["group"]].update(entry.get("snapshots", ()), states[entry["run_id"]].snapshots)
    return found


def _refuse_clashes(measures: Sequence[MeasureRequest], manifest: Row) -> None:
    """In the report, one column would stand for both."""
    names = {name for run in manifest["runs"] for name in run["settings"]}
    if clash := next((request.name for request in measures if request.name in names), None):
        raise InputError(
            f"The runs have a hyper-parameter {clash!r}; rename the measure of that name, or leave it out."
        )
