"""`gensweep measure --redo`: remove a measure's values, so that the usual `measure` takes them again."""

import json
import shlex
from collections import defaultdict
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace

from gensweep.errors import InputError
from gensweep.format.snapshots import FINAL, Snapshot
from gensweep.format.versions import CODE, VERSION, spelt
from gensweep.orchestrator.commands.measure import with_finished_runs
from gensweep.orchestrator.commands.removing import (
    Values,
    among,
    every_run,
    in_words,
    names_in,
    remove,
    values_of,
    without,
)
from gensweep.orchestrator.commands.summary import interrupt_on_signals
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.jobs.plan import make_plan
from gensweep.orchestrator.sweep.times import EVERY_SNAPSHOT, in_order
from gensweep.orchestrator.view.wording import counted, plain_console
from gensweep.worker.config import MeasureRequest, Run
from gensweep.worker.store.lease import hold
from gensweep.worker.store.store import Row, remedy_for
from gensweep.worker.store.survey import RunState


def make_room(job: Job, is_dry_run: bool) -> Job:
    """The job with the store's runs, once their values are gone. Call it where the store can be seen.

    Without --at it covers every time at which they have a value, so that no old one is left beside the new.
    """
    say, is_everywhere = plain_console().print, not job.measure_at
    job = with_finished_runs(replace(job, measure_at=job.measure_at or (FINAL,)))
    interrupt_on_signals()
    with nullcontext() if is_dry_run else hold(job.store, job.options.launch):
        states = make_plan(job).states  # and what it would refuse is refused while the values are still there
        _require_weights(job, states)
        stored = values_of(job.store, job.runs)
        taken = among(stored, lambda run_id, row: _request(row) in job.runs[run_id].measures)
        _refuse_other_settings(job, stored, taken)
        resumed_at: tuple[Snapshot, ...] = ()
        if is_everywhere and any("epoch" in row for rows in taken.values() for row in rows):
            job, resumed_at = _at_their_times(job, taken, states)
        times = {run_id: _times(run, states[run_id]) for run_id, run in job.runs.items()}
        redone = among(taken, lambda run_id, row: is_everywhere or row.get("epoch", FINAL) in times[run_id])
        job = replace(job, command=_to_resume(job.command, resumed_at))
        if not redone:
            say("There is no value to take again, so this only adds what is missing.")
        elif is_dry_run:
            say(f"Would take again {in_words(redone)}.")
        else:
            try:
                folder = remove(job, redone)
            except KeyboardInterrupt:
                say("Stopped before all old values were removed; run the same command again, with --redo.")
                raise
            say(f"Taking again {in_words(redone)}. The old ones are kept in {folder}.")
            say(f"If this is cut short, go on without --redo:\n  {job.command}")
    if left := without(taken, redone):
        say(f"Left at other times: {in_words(left)}. Without --at, those are taken again too.")
    if not job.only:
        earlier, requests = values_of(job.store, every_run(job.store) - job.runs.keys()), _requests(job)
        if left := among(earlier, lambda _, row: _request(row) in requests):
            say(f"Left in earlier sweeps: {in_words(left)}. `report --all-runs` would mix those in.")
    return replace(job, redo=is_dry_run)


def _requests(job: Job) -> set[MeasureRequest]:
    return {request for run in job.runs.values() for request in run.measures}


def _request(row: Row) -> MeasureRequest:
    return MeasureRequest(row["measure"], row["settings"])


def _require_weights(job: Job, states: Mapping[str, RunState]) -> None:
    if lost := sum(state.lacks_weights for state in states.values()):
        raise InputError(
            f"{counted(lost, 'run')} cannot be measured again, for lack of weights; {remedy_for(job.is_imported)}, "
            "or leave them out with --only."
        )


def _refuse_other_settings(job: Job, stored: Values, taken: Values) -> None:
    """It would add a column beside the one that was to be redone."""
    asked = {(each.name, json.loads(each.settings).get(CODE)) for each in _requests(job)}
    unversioned = {(each.name, _shown(each.settings)) for each in _requests(job)}
    found = {_request(row) for rows in stored.values() for row in rows}
    matched = {*names_in(taken), *(each.name for each in found if (each.name, _shown(each.settings)) in unversioned)}
    unmatched: dict[str, list[str]] = {}  # each one's --set
    for each in sorted(found, key=lambda each: (each.name, each.settings)):
        code = json.loads(each.settings).get(CODE)
        if each.name not in matched and (each.name, code) in asked:
            prefix = f"{each.name}." if code else ""
            unmatched.setdefault(each.name, [prefix + pair for pair in _shown(each.settings)])
    if unmatched:
        pairs = dict.fromkeys(pair for pairs in unmatched.values() for pair in pairs)
        flags = shlex.join(word for pair in pairs for word in ("--set", pair))
        were, that = ("was", "that") if len(unmatched) == 1 else ("were", "those")
        raise InputError(
            f"{', '.join(unmatched)} {were} taken with other settings; to take {that} again, give {flags}."
        )


def _shown(settings: str) -> tuple[str, ...]:
    values = json.loads(settings)
    values.pop(CODE if CODE in values else VERSION, None)
    return tuple(f"{key}={spelt(value)}" for key, value in values.items())


def _times(run: Run, state: RunState) -> set[Snapshot]:
    """The epochs at which it is to be measured, and FINAL."""
    return set(replace(state.holdings, measures={}).lacking_measures(run)) if state.row else {FINAL}


def _at_their_times(job: Job, taken: Values, states: Mapping[str, RunState]) -> tuple[Job, tuple[Snapshot, ...]]:
    """The job at the times at which each group has values, and the --at that comes nearest to that."""
    early = names_in(among(taken, lambda _, row: "epoch" in row))
    if others := sorted({request.name for request in job.measures} - set(early)):
        raise InputError(
            f"There are values at snapshots for {', '.join(early)}, and none for {', '.join(others)}; "
            "redo them in two commands, or give --at."
        )
    by_group: dict[str, set[Snapshot]] = defaultdict(set)
    for run in job.selected:
        epochs = {row.get("epoch", FINAL) for row in taken.get(run.run_id, ())}
        by_group[run.group] |= {name for name, epoch in states[run.run_id].snapshots.items() if epoch in epochs}
        by_group[run.group] |= epochs & {FINAL}

    def at_times(run: Run, times: set[Snapshot]) -> Run:
        return replace(run, snapshots=in_order(times - {FINAL}), measure_at=in_order(times) or (FINAL,))

    # Only snapshots that a run has, so that none is trained again.
    runs = tuple(at_times(run, by_group[run.group] & {FINAL, *states[run.run_id].snapshots}) for run in job.selected)
    every = set().union(*by_group.values())
    is_alike = all(times == every for times in by_group.values())
    return replace(job, selected=runs), in_order(every) if is_alike else (EVERY_SNAPSHOT,)


def _to_resume(command: str, at: tuple[Snapshot, ...]) -> str:
    instead = ["--at", ",".join(map(str, at))] if at else []
    return shlex.join(new for word in shlex.split(command) for new in (instead if word == "--redo" else [word]))
