"""The commands that measure networks which are trained already."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import typer

from gensweep.errors import InputError
from gensweep.full_install import require_ray
from gensweep.orchestrator.cli.flags import (
    Address,
    AllowCpu,
    Changes,
    ClusterFile,
    Device,
    DryRun,
    Log,
    Mps,
    Only,
    Patience,
    RunsPerGpu,
    Slurm,
    StoreName,
)
from gensweep.orchestrator.cluster.records import find_cluster
from gensweep.orchestrator.jobs.trackers import choose_trackers
from gensweep.orchestrator.slurm.allocation import keep_to_allocation
from gensweep.worker.config import Options


def measure(
    store: StoreName,
    names: Annotated[
        list[str],
        typer.Argument(metavar="NAME...", help="Measures, globs or families, or your own as file.py:function."),
    ],
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="WHEN,WHEN", help="Epochs, log, snapshots, loss=0.1, error=0.05, or final (the default)."),
    ] = None,
    changes: Changes = None,
    only: Only = None,
    code: Annotated[
        list[str] | None, typer.Option(metavar="FILE|MODULE", help="Where the runs' own network or other plugins are.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="PATH|URI", help="The images. Default: the last launch's.")
    ] = None,
    dry_run: DryRun = False,
    redo: Annotated[bool, typer.Option("--redo", help="Take them again, also where they have values.")] = False,
    drop: Annotated[bool, typer.Option("--drop", help="Remove their values. NAME may be a column's name.")] = False,
    no_ray: Annotated[bool, typer.Option("--no-ray", help="One run after another, in this process.")] = False,
    allow_cpu: AllowCpu = False,
    patience: Patience = Options.patience,
    device: Device = "auto",
    runs_per_gpu: RunsPerGpu = 1,
    address: Address = None,
    cluster_file: ClusterFile = None,
    mps: Mps = False,
    slurm: Slurm = False,
    log: Log = None,
) -> None:
    """Add measures to finished runs, from their saved weights, then write the report. Run it again to resume."""
    if no_ray and (address or cluster_file or device != "auto" or runs_per_gpu > 1 or mps):
        raise InputError(
            "--no-ray measures in this process; leave out --address, --cluster, --device, --runs-per-gpu and --mps."
        )
    if drop and (redo or changes):
        raise InputError("--drop goes without --redo and --set; for one setting or version, name its column.")
    if drop and log:
        raise InputError(
            "--drop goes without --log; the next `launch`, `train` or `measure` with it tells the tracker."
        )
    if slurm and (drop or redo):
        raise InputError("A requeued job would remove the values again; use --drop first, then --slurm without it.")
    if slurm:
        keep_to_allocation(address, cluster_file)
    cluster = None if no_ray or slurm else find_cluster(address, cluster_file)
    from gensweep.orchestrator.commands import remote
    from gensweep.orchestrator.commands.drop import drop_measures, make_drop_job
    from gensweep.orchestrator.commands.dry_run import show_plan
    from gensweep.orchestrator.commands.launch import launch_here
    from gensweep.orchestrator.commands.measure import make_measure_job, with_finished_runs
    from gensweep.orchestrator.commands.redo import make_room
    from gensweep.orchestrator.commands.slurm import launch_in_slurm, requeued_until_done
    from gensweep.orchestrator.commands.train import train_here

    flags: dict[str, Any] = {"patience": patience, "device": device, "runs_per_gpu": runs_per_gpu, "mps": mps}
    flags["allow_cpu"] = allow_cpu
    if drop:
        job = make_drop_job(names, store, only or [], at or [], patience=patience)
    else:
        job = make_measure_job(names, store, code or [], changes or [], only or [], at or [], data=data, **flags)
    job = replace(job, log=choose_trackers(log or [], cluster))
    if redo:
        job = replace(job, redo=True, measure_at=job.measure_at if at else ())
    if cluster and not cluster.address:
        raise typer.Exit(remote.send(job, cluster, "table" if dry_run else None))
    if drop:
        raise typer.Exit(drop_measures(job, dry_run))
    if not (no_ray or dry_run):
        require_ray()
    job = make_room(job, dry_run) if redo else with_finished_runs(job)
    if dry_run:
        raise typer.Exit(show_plan(job, "table"))
    if slurm:
        raise typer.Exit(requeued_until_done(job, partial(train_here, job)) if no_ray else launch_in_slurm(job))
    raise typer.Exit(train_here(job) if no_ray else launch_here(job, cluster))


def import_checkpoints(
    manifest: Annotated[
        str, typer.Argument(metavar="MANIFEST", help="A table with a row a network: its checkpoint and its settings.")
    ],
    store: Annotated[str, typer.Option(metavar="PATH|URI", help="A new store, or that of an earlier import.")],
    model: Annotated[str, typer.Option(metavar="FILE:FUNCTION", help="Builds a network, from the model.NAME columns.")],
    dataset: Annotated[
        str, typer.Option(metavar="FILE:FUNCTION", help="Returns the training and the test set, preprocessed.")
    ],
    data: Annotated[str | None, typer.Option(metavar="PATH|URI", help="Given to that function as `data`.")] = None,
    loss: Annotated[
        str, typer.Option(metavar="NAME|FILE:FUNCTION", help="cross_entropy, mse, or your own.")
    ] = "cross_entropy",
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="An argument for every row: model.NAME or dataset.NAME."),
    ] = None,
) -> None:
    """Make a store of networks that were trained elsewhere, to `measure` and `report`. Run it again to update it."""
    from gensweep.orchestrator.commands.import_runs import import_runs

    raise typer.Exit(import_runs(manifest, store, model, dataset, loss, data, changes or []))


def measures(markdown: Annotated[bool, typer.Option("--markdown", help="As the manual has it.")] = False) -> None:
    """List every built-in measure, with its formula, source and rough cost."""
    from gensweep.orchestrator.commands.list_measures import list_measures

    list_measures(markdown)
