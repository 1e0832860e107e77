"""What one `launch`, `train` or `measure` has been asked to do."""

import re
import shlex
import sys
from dataclasses import dataclass, field, replace
from functools import cached_property

from gensweep.errors import InputError
from gensweep.orchestrator.cluster.records import Cluster
from gensweep.orchestrator.plugins.adoption import StoredDigests, renamed
from gensweep.orchestrator.sweep import Sweep, load_sweep, select
from gensweep.worker.config import Options, Run
from gensweep.worker.files import absolute
from gensweep.worker.plugins import admit
from gensweep.worker.store import Store
from gensweep.worker.store.lease import new_launch

MOST_MPS_CLIENTS = 48  # NVIDIA's limit for one GPU


@dataclass(frozen=True)
class Flags:
    sweep: str
    store: str | None
    data: str | None
    changes: list[str]
    only: list[str]
    allow_cpu: bool = False
    checkpoint_every: float = Options.checkpoint_every
    patience: float = Options.patience
    device: str = "auto"
    runs_per_gpu: int = 1
    mps: bool = False

    def __post_init__(self) -> None:
        if self.mps and (self.device == "cpu" or not 2 <= self.runs_per_gpu <= MOST_MPS_CLIENTS):
            raise InputError(
                f"--mps is for runs that share a GPU; give it with --runs-per-gpu from 2 to {MOST_MPS_CLIENTS}, "
                "and without --device cpu."
            )


@dataclass(frozen=True)
class Job:
    sweep: Sweep
    selected: tuple[Run, ...]
    options: Options
    may_take_weeks: bool
    device: str  # "auto", "cpu" or "gpu"
    runs_per_gpu: int
    command: str  # as it was typed
    mps: bool = False
    only: tuple[str, ...] = ()  # as they were typed
    digests: dict[str, str] = field(default_factory=dict)  # each part's own -> the store's, once `for_store` has run

    def __post_init__(self) -> None:
        admit(self.options.plugins)  # in whichever process the job has been sent to

    @cached_property
    def store(self) -> Store:
        return Store(self.options.store)

    @cached_property
    def runs(self) -> dict[str, Run]:
        """The selected runs by id. One that several groups share is trained once, with all their measures."""
        merged: dict[str, Run] = {}
        for run in self.selected:
            first = merged.get(run.run_id)
            measures = tuple(dict.fromkeys(first.measures + run.measures)) if first else run.measures
            merged[run.run_id] = replace(first or run, measures=measures)
        return merged


def make_job(flags: Flags, cluster: Cluster | None = None) -> Job:
    sweep = load_sweep(flags.sweep, flags.changes)
    for note in sweep.notes:
        print(note, file=sys.stderr)
    default = (cluster and cluster.store_for(sweep.name)) or f"runs/{sweep.name}"
    options = replace(make_options(flags, default), plugins=sweep.plugins)
    may_take_weeks = flags.allow_cpu or bool(flags.only)
    by_digest = [only for only in flags.only if sweep.plugins and re.match(r"\s*(run_id|\w+\.code)\s*=", only)]
    selected = select(sweep, [only for only in flags.only if only not in by_digest])  # those wait for `for_store`
    job = Job(sweep, selected, options, may_take_weeks, flags.device, flags.runs_per_gpu, this_command(), flags.mps)
    return replace(job, only=tuple(flags.only))


def for_store(job: Job) -> Job:
    """The job with its parts under the store's digests. Call it where the store can be seen, which may be a head."""
    if not job.sweep.plugins:
        return job
    stored = StoredDigests(job.options, job.sweep.runs)
    plugins = stored.name_all(job.sweep.plugins)
    sweep = replace(job.sweep, runs=tuple(renamed(run, stored.chosen) for run in job.sweep.runs), plugins=plugins)
    options = replace(job.options, plugins=plugins)
    return replace(job, sweep=sweep, selected=select(sweep, job.only), options=options, digests=stored.chosen)


def make_options(flags: Flags, default_store: str) -> Options:
    for name in ("store", "data"):
        if getattr(flags, name) == "":  # an unset shell variable, most likely
            raise InputError(f"--{name} is empty; give a path or URI, or leave it out.")
    store, data = absolute(flags.store or default_store), flags.data and absolute(flags.data)
    return Options(store, new_launch(), data, flags.checkpoint_every, flags.patience)


def this_command() -> str:
    return shlex.join(sys.orig_argv if sys.argv[0].endswith(".py") else sys.argv)
