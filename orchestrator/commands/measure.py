"""`gensweep measure`: the job that adds measures to a store's finished runs.

The user's code is read where the command was typed, and the store where it can be seen, which may be a cluster's head.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gensweep.errors import InputError
from gensweep.orchestrator.jobs.job import Job, make_options, this_command
from gensweep.orchestrator.plugins import find_code
from gensweep.orchestrator.plugins.adoption import StoredDigests, renamed_measures
from gensweep.orchestrator.plugins.digest import digest
from gensweep.orchestrator.sweep import Sweep, select
from gensweep.orchestrator.sweep.grid import measure_requests
from gensweep.orchestrator.sweep.loading import measure_grid
from gensweep.orchestrator.sweep.settings import read_measure
from gensweep.orchestrator.view.wording import counted
from gensweep.worker.config import MEASURING_SLOTS, Run, RunConfig
from gensweep.worker.plugins import Code, Plugin
from gensweep.worker.store import layout
from gensweep.worker.store.manifest import require_manifest
from gensweep.worker.store.survey import survey


def make_measure_job(
    names: Sequence[str],
    store: str,
    code: Sequence[str] = (),
    changes: Sequence[str] = (),
    only: Sequence[str] = (),
    **flags: Any,
) -> Job:
    """The job as it is typed, without runs yet. `flags` are fields of `Options`."""
    measures = tuple(read_measure(name, Path()) for word in names for name in word.split(",") if name)
    if not measures:
        raise InputError("No measure is named; `gensweep measures` lists them.")
    own = tuple(plugin for plugin in measures if isinstance(plugin, Plugin))
    named = (*(plugin.code for plugin in own), *(find_code(place.partition(":")[0], Path()) for place in code))
    options = make_options(store, plugins=own, may_train=False, allow_cpu=True, **flags)
    requests = measure_requests(measure_grid(measures, changes))
    return Job(options, this_command(), tuple(only), measures=requests, code=named)


def with_finished_runs(job: Job) -> Job:
    """The job with the store's runs. Call it where the store can be seen."""
    store = job.store
    manifest = require_manifest(store)
    options = replace(job.options, data=job.options.data or manifest.get("data"))
    stored = StoredDigests(options)
    own_measures = stored.name_all(options.plugins)
    measures = renamed_measures(job.measures, stored.chosen)
    runs = tuple(Run(RunConfig.from_settings(run["settings"]), run["group"], measures) for run in manifest["runs"])
    sweep = Sweep(manifest["name"], manifest["axes"], runs)
    chosen = select(sweep, job.only)
    states = survey(store, (run.run_id for run in chosen), whole=False)
    finished = tuple(run for run in chosen if states[run.run_id].row or states[run.run_id].damaged)
    if not finished:
        raise InputError(f"None of these runs has ended in {store.location}; launch the sweep first.")
    if not store.entries(layout.WEIGHTS):
        raise InputError(
            f"{store.location} has no weights; if it is a copy from `fetch`, name the store that was trained into, "
            "and if they were deleted, launch the sweep again, which trains the runs anew."
        )
    options = replace(options, plugins=(*own_measures, *_plugins_of(finished, job.code, stored)))
    if left := sum(not (state.row or state.damaged) for state in states.values()):
        print(f"Left out: {counted(left, 'run')} without a result yet.", file=sys.stderr)
    return replace(job, options=options, sweep=sweep, selected=finished, digests=stored.chosen)


def _plugins_of(runs: Iterable[Run], named: Sequence[Code], stored: StoredDigests) -> Iterator[Plugin]:
    """The runs' own networks and data sets. What a store mentions is only ever matched with code that was named."""
    needed = {
        (slot, getattr(run.config, slot), arguments["code"])
        for run in runs
        for slot in MEASURING_SLOTS
        if (arguments := run.config.arguments(slot))
    }
    for slot, name, wanted in sorted(needed):
        place, _, function = name.rpartition(":")
        plugins = (Plugin(name, digest(code, function), code, slot) for code in named)
        candidates = (stored.name(plugin) for plugin in plugins if stored.may_be(plugin, wanted))
        if not (found := next((plugin for plugin in candidates if plugin.digest == wanted), None)):
            raise InputError(
                f"The runs' {slot} is {name!r}, and no code that you named has it as it was when they were trained; "
                f"give that version of {place!r} with --code."
            )
        yield found
