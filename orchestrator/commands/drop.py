"""`gensweep measure --drop`: remove a measure's values from a store, by its name and without its code."""

import difflib
import json
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import nullcontext
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.reporting import write_report
from gensweep.errors import InputError
from gensweep.format.snapshots import FINAL, Snapshot, epochs_among
from gensweep.format.versions import BUILT_IN, CODE, NEWEST, VERSION, has_own_network, spelt
from gensweep.orchestrator.commands.measure import listed_runs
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
from gensweep.orchestrator.commands.summary import INTERRUPTED, interrupt_on_signals
from gensweep.orchestrator.jobs.job import Job, make_options, this_command
from gensweep.orchestrator.sweep.times import EVERY_SNAPSHOT, read_at
from gensweep.orchestrator.view.wording import plain_console
from gensweep.worker.measures import MEASURES
from gensweep.worker.store.lease import hold
from gensweep.worker.store.manifest import require_manifest, unlist_measures
from gensweep.worker.store.store import Row
from gensweep.worker.store.survey import RunState, survey

_NAME = re.compile(r"(?:[^\[]*:)?(?P<pattern>[^\[\]@:]+)(?:\[(?P<settings>.*)\])?")


class _Name(NamedTuple):
    """A measure, a glob or a family, and the settings that follow it in a column's name."""

    pattern: str
    settings: dict[str, str]

    @classmethod
    def read(cls, text: str) -> "_Name":
        match = _NAME.fullmatch(text)
        pairs = [pair.partition("=") for pair in re.split(r",(?=\w+=)", match["settings"] or "")] if match else []
        if not match or (match["settings"] is not None and not all(sign for _, sign, _ in pairs)):
            raise InputError(
                f"{text!r} is not a measure's name; give one such as margin, or a column such as 'mine[code=3f2a]', "
                "and any epochs with --at."
            )
        return cls(match["pattern"], {CODE if key == NEWEST else key: value for key, _, value in pairs if key})

    def fits(self, row: Row, state: RunState, own_names: Container[str]) -> bool:
        """A name among `own_names` means the user's measure, as in the report, and not a built-in one of that name."""
        settings = json.loads(row["settings"])
        built_in = None if CODE in settings else MEASURES.get(row["measure"])
        is_named = built_in and (built_in.belongs_to(self.pattern) or self.pattern == BUILT_IN + row["measure"])
        column = BUILT_IN + row["measure"] if built_in and row["measure"] in own_names else row["measure"]
        if not (is_named or fnmatchcase(column, self.pattern)):
            return False
        if built_in and VERSION in self.settings:
            version, run_settings = settings.get(VERSION, 1), json.loads(state.row.get("settings", "{}"))
            is_same = version == built_in.version and not has_own_network(run_settings)
            settings[VERSION] = built_in.own_network_version if is_same else version  # as in the report's columns
        return all(key in settings and spelt(settings[key]) == value for key, value in self.settings.items())


def make_drop_job(names: Sequence[str], store: str, only: Sequence[str], at: Sequence[str], **flags: Any) -> Job:
    # A comma in brackets is part of a name such as sharpness[draws=10,sigma=0.1].
    dropped = tuple(name.strip() for word in names for name in re.split(r",(?![^\[]*\])", word) if name.strip())
    if not [_Name.read(name) for name in dropped]:
        raise InputError("No measure is named; give the name that the report has for it.")
    options = make_options(store, may_train=False, **flags)
    return Job(options, this_command(), tuple(only), measure_at=read_at(at) if at else (), drop=dropped)


def drop_measures(job: Job, is_dry_run: bool) -> int:
    """Returns the exit status. Call it where the store can be seen."""
    say = plain_console().print
    require_manifest(job.store)
    interrupt_on_signals()
    with nullcontext() if is_dry_run else hold(job.store, job.options.launch):
        manifest = require_manifest(job.store)
        stored, dropped = _find(job, manifest)
        left = without(stored, dropped)
        if is_dry_run:
            say(f"Would drop {in_words(dropped)}.", *_remarks(manifest, dropped, left), sep="\n")
            return 0
        try:
            folder = remove(job, dropped)
        except KeyboardInterrupt:
            say(f"Stopped. To drop the rest:\n  {job.command}")
            return INTERRUPTED
        names = set(names_in(dropped))
        gone = {run_id: names - {row["measure"] for row in left.get(run_id, ())} for run_id in stored}
        unlist_measures(job.store, gone)
        try:
            write_report(job.store.location, None, plain_console(soft_wrap=False))
        except AnalysisError as error:
            say(f"The report could not be written anew, and may still show them: {error}")
    say(f"Dropped {in_words(dropped)}. They are kept in {folder}.", *_remarks(manifest, dropped, left), sep="\n")
    return 0


def _find(job: Job, manifest: Row) -> tuple[Values, Values]:
    """All values of the chosen runs, and those to drop. Without --only, the runs of earlier sweeps are chosen too."""
    run_ids = [run.run_id for run in listed_runs(manifest, (), job.only)[1]]
    if not job.only:
        run_ids += sorted(every_run(job.store))
    stored, states = values_of(job.store, run_ids), survey(job.store, run_ids)
    own_names = set(names_in(among(stored, lambda _, row: _is_own(row))))
    names = {text: _Name.read(text) for text in job.drop}

    def is_named(name: _Name, run_id: str, row: Row) -> bool:
        return name.fits(row, states[run_id], own_names) and _is_at(job.measure_at, row, states[run_id])

    for text, name in names.items():
        if not any(is_named(name, run_id, row) for run_id, rows in stored.items() for row in rows):
            raise InputError(f"{job.store.location} has no value of {text}{_why_none(job, name, stored)}.")
    return stored, among(stored, lambda run_id, row: any(is_named(name, run_id, row) for name in names.values()))


def _is_own(row: Row) -> bool:
    return CODE in json.loads(row["settings"])


def _is_at(times: tuple[Snapshot, ...], row: Row, state: RunState) -> bool:
    """A final value goes only with `final`, though it stands for the epochs after its run's last too."""
    if not times or "epoch" not in row:
        return not times or FINAL in times
    reached = [state.snapshots.get(time) for time in times]
    return EVERY_SNAPSHOT in times or row["epoch"] in (*epochs_among(times, row["epoch"]), *reached)


def _why_none(job: Job, name: _Name, stored: Values) -> str:
    where = " there" if job.only or job.measure_at else ""
    if name.pattern not in (known := names_in(stored)):
        nearest = difflib.get_close_matches(name.pattern, known, n=1)
        return f"{where}; did you mean {nearest[0]}?" if nearest else f"{where}; it has {', '.join(known) or 'none'}"
    if name.settings:
        return f"{where}; give the name of one of its columns in runs.csv, or {name.pattern} for all of them"
    return f"{where}; leave out --at"


def _remarks(manifest: Row, dropped: Values, left: Values) -> Iterator[str]:
    measures = {(row["measure"], _is_own(row)) for rows in dropped.values() for row in rows}
    if others := among(left, lambda _, row: (row["measure"], _is_own(row)) in measures):
        yield f"Left with other settings or versions, or at other times: {in_words(others)}."
    kept = {(run_id, row["measure"], row.get("epoch")) for run_id, rows in left.items() for row in rows}
    lacking = among(dropped, lambda run_id, row: (run_id, row["measure"], row.get("epoch")) not in kept)
    listed = {name for run in manifest["runs"] if run["run_id"] in lacking for name in run.get("measures", ())}
    if still := [name for name in names_in(lacking) if name in listed]:
        yield (
            f"The sweep lists {', '.join(still)}, so its next launch takes what it asks for again; "
            "to be rid of a measure, take it out of the sweep's `measures` too."
        )
