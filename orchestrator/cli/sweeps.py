"""The commands that train a sweep."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import typer

from gensweep.errors import InputError
from gensweep.full_install import require_ray
from gensweep.orchestrator.cli.flags import (
    Address,
    AllowCpu,
    Changes,
    CheckpointEvery,
    ClusterFile,
    Data,
    Device,
    DryRun,
    Json,
    Log,
    Mps,
    Only,
    Patience,
    Probe,
    RunsPerGpu,
    Slurm,
    StoreFlag,
    SweepName,
)
from gensweep.orchestrator.cluster.records import find_cluster
from gensweep.orchestrator.jobs.trackers import choose_trackers
from gensweep.orchestrator.slurm.allocation import keep_to_allocation
from gensweep.worker.config import Options


def launch(
    sweep: SweepName = "thesis",
    store: StoreFlag = None,
    data: Data = None,
    changes: Changes = None,
    only: Only = None,
    dry_run: DryRun = False,
    json: Json = False,
    probe: Probe = False,
    allow_cpu: AllowCpu = False,
    checkpoint_every: CheckpointEvery = Options.checkpoint_every,
    patience: Patience = Options.patience,
    device: Device = "auto",
    runs_per_gpu: RunsPerGpu = 1,
    address: Address = None,
    cluster_file: ClusterFile = None,
    mps: Mps = False,
    slurm: Slurm = False,
    log: Log = None,
) -> None:
    """Train what is missing through Ray Tune, then write the report. Run it again to resume, or to attach."""
    output = _plan_output(dry_run, json, probe)
    if slurm:
        keep_to_allocation(address, cluster_file)
    cluster = None if slurm else find_cluster(address, cluster_file)
    with _importing_torch():
        from gensweep.orchestrator.commands.dry_run import show_plan
        from gensweep.orchestrator.commands.launch import launch_here
        from gensweep.orchestrator.commands.slurm import launch_in_slurm
        from gensweep.orchestrator.jobs.job import for_store, make_job

    flags: dict[str, Any] = {"checkpoint_every": checkpoint_every, "patience": patience, "allow_cpu": allow_cpu}
    flags |= {"device": device, "runs_per_gpu": runs_per_gpu, "mps": mps}
    job = make_job(sweep, store, changes or [], only or [], cluster, data=data, **flags)
    job = replace(job, log=choose_trackers(log or [], cluster))
    if cluster and not cluster.address:
        from gensweep.orchestrator.commands import remote

        raise typer.Exit(remote.send(job, cluster, output))
    job = for_store(job)
    if output:
        raise typer.Exit(show_plan(job, output))
    require_ray()
    raise typer.Exit(launch_in_slurm(job) if slurm else launch_here(job, cluster))


def train(
    sweep: SweepName = "thesis",
    store: StoreFlag = None,
    data: Data = None,
    changes: Changes = None,
    only: Only = None,
    dry_run: DryRun = False,
    json: Json = False,
    probe: Probe = False,
    allow_cpu: AllowCpu = False,
    checkpoint_every: CheckpointEvery = Options.checkpoint_every,
    patience: Patience = Options.patience,
    shard: Annotated[
        str | None,
        typer.Option(metavar="I/N", help="Only this part of the runs, from 0. Others may run beside it."),
    ] = None,
    slurm: Slurm = False,
    log: Log = None,
) -> None:
    """As `launch`, but one run after another in this process, with no Ray."""
    output = _plan_output(dry_run, json, probe)
    if slurm:
        keep_to_allocation()
    with _importing_torch():
        from gensweep.orchestrator.commands.dry_run import show_plan
        from gensweep.orchestrator.commands.slurm import requeued_until_done
        from gensweep.orchestrator.commands.train import train_here
        from gensweep.orchestrator.jobs.job import for_store, make_job
        from gensweep.orchestrator.jobs.shards import parse_shard, shard_of

    part = None if shard is None else parse_shard(shard)
    flags: dict[str, Any] = {"checkpoint_every": checkpoint_every, "patience": patience, "allow_cpu": allow_cpu}
    job = for_store(make_job(sweep, store, changes or [], only or [], data=data, **flags))
    job = replace(job, log=choose_trackers(log or []))
    own, command = shard_of(job, part) if part else job, partial(train_here, job, part)
    if output:
        raise typer.Exit(show_plan(own, output))
    raise typer.Exit(requeued_until_done(own, command) if slurm else command())


def receive() -> None:
    """The head's side of a `launch` that was typed elsewhere."""
    from gensweep.orchestrator.commands import remote

    raise typer.Exit(remote.receive())


@contextmanager
def _importing_torch() -> Iterator[None]:
    """Its objects last as long as the process, and the garbage collector would spend a second looking through them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _plan_output(dry_run: bool, json: bool, probe: bool) -> Literal["table", "probe", "json"] | None:
    if probe and (json or not dry_run):
        raise InputError("--probe is for the estimate that --dry-run prints; give those two, without --json.")
    if json and not dry_run:
        raise InputError("--json prints the plan, so it goes with --dry-run; `gensweep status --json` shows progress.")
    return "json" if json else "probe" if probe else "table" if dry_run else None
