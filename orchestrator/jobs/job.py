"""What one `launch`, `train` or `measure` has been asked to do."""

import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from gensweep.errors import InputError
from gensweep.format.snapshots import FINAL, Snapshot
from gensweep.orchestrator.cluster.records import Cluster
from gensweep.orchestrator.jobs.trackers import Logging
from gensweep.orchestrator.plugins.adoption import StoredDigests, renamed
from gensweep.orchestrator.sweep import Sweep, load_sweep, select
from gensweep.worker.config import MeasureRequest, Options, Run
from gensweep.worker.files import absolute
from gensweep.worker.imported import ImportedRun
from gensweep.worker.plugins import Code, admit
from gensweep.worker.store import Store
from gensweep.worker.store.lease import new_launch
from gensweep.worker.store.manifest import check_kind

MOST_MPS_CLIENTS = 48  # NVIDIA's limit for one GPU


@dataclass(frozen=True)
class Job:
    """Plain data: it is made where the command is typed, and travels to a cluster's head and to the driver."""

    options: Options
    command: str  # as it was typed
    only: tuple[str, ...] = ()  # as they were typed
    # For `measure`, these two are empty until they are read from the store.
    sweep: Sweep = field(default_factory=lambda: Sweep("", {}, ()))
    selected: tuple[ImportedRun | Run, ...] = ()
    shard: str = ""  # as I/N, if `selected` is only that part of what was asked for
    measures: tuple[MeasureRequest, ...] = ()  # that `measure` adds
    measure_at: tuple[Snapshot, ...] = (FINAL,)  # its --at, in which `snapshots` is not spelt out yet
    redo: bool = False  # for this and `drop`, an empty `measure_at` is every time at which there is a value
    drop: tuple[str, ...] = ()  # the measures to remove, as they were typed
    code: tuple[Code, ...] = ()  # named to `measure`; the runs' own plugins are looked for in it
    digests: dict[str, str] = field(default_factory=dict)  # each plugin's own -> the store's, once the store is read
    cluster: Cluster | None = None  # that the driver joins; None starts a Ray of its own
    log: Logging = field(default_factory=Logging)  # the trackers of --log
    terminal_width: int = 80  # for the report's tables, which the driver prints
    is_terminal: bool = False
    is_built_in_thesis: bool = False

    def __post_init__(self) -> None:
        admit(self.options.plugins)  # in whichever process the job has been sent to

    @property
    def is_imported(self) -> bool:
        """Whether it measures imported runs. Those are never trained, so their costs are never estimated."""
        return bool(self.selected) and isinstance(self.selected[0], ImportedRun)

    @cached_property
    def store(self) -> Store:
        return Store(self.options.store)

    @cached_property
    def runs(self) -> dict[str, Run]:
        """The selected runs by id. One that several groups share is trained once, with all their measures."""
        merged: dict[str, Run] = {}
        for run in self.selected:
            merged[run.run_id] = _merged(merged[run.run_id], run) if run.run_id in merged else run
        return merged


def _merged(first: Run, second: Run) -> Run:
    return replace(
        first,
        measures=tuple(dict.fromkeys(first.measures + second.measures)),
        snapshots=tuple(dict.fromkeys(first.snapshots + second.snapshots)),
        measure_at=tuple(dict.fromkeys(first.measure_at + second.measure_at)),
    )


def make_job(
    source: str,
    store: str | None = None,
    changes: Sequence[str] = (),
    only: Sequence[str] = (),
    cluster: Cluster | None = None,
    **flags: Any,
) -> Job:
    """The job of `launch` or `train` for a sweep file or a built-in sweep. `flags` are fields of `Options`."""
    sweep = load_sweep(source, changes)
    for note in sweep.notes:
        print(note, file=sys.stderr)
    default = (cluster and cluster.store_for(sweep.name)) or f"runs/{sweep.name}"
    options = make_options(default if store is None else store, plugins=sweep.plugins, **flags)
    options = replace(options, allow_cpu=options.allow_cpu or bool(only))
    by_digest = [each for each in only if sweep.plugins and re.match(r"\s*(run_id|\w+\.code)\s*=", each)]
    selected = select(sweep, [each for each in only if each not in by_digest])  # those wait for `for_store`
    return Job(options, this_command(), tuple(only), sweep, selected, is_built_in_thesis=source == "thesis")


def for_store(job: Job) -> Job:
    """The job with its plugins under the store's digests. Call it where the store can be seen, which may be a head."""
    if not job.sweep.plugins:
        return job
    check_kind(job.store, imported=False)
    stored = StoredDigests(job.options, job.sweep.runs)
    plugins = stored.name_all(job.sweep.plugins)
    sweep = replace(job.sweep, runs=tuple(renamed(run, stored.chosen) for run in job.sweep.runs), plugins=plugins)
    options = replace(job.options, plugins=plugins)
    return replace(job, sweep=sweep, selected=select(sweep, job.only), options=options, digests=stored.chosen)


def make_options(store: str, data: str | None = None, **flags: Any) -> Options:
    """The options of a new launch, with its flags checked and its paths absolute."""
    for name, value in {"store": store, "data": data}.items():
        if value == "":  # an unset shell variable, most likely
            raise InputError(f"--{name} is empty; give a path or URI, or leave it out.")
    options = Options(absolute(store), new_launch(), data and absolute(data), **flags)
    if options.mps and (options.device == "cpu" or not 2 <= options.runs_per_gpu <= MOST_MPS_CLIENTS):
        raise InputError(
            f"--mps is for runs that share a GPU; give it with --runs-per-gpu from 2 to {MOST_MPS_CLIENTS}, "
            "and without --device cpu."
        )
    return options


def this_command() -> str:
    return shlex.join(sys.orig_argv if sys.argv[0].endswith(".py") else sys.argv)
