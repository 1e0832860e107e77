"""The command line. Each command imports what it needs when it runs, so `--help` and `status` load no torch or Ray."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gensweep.analysis.cli import report
from gensweep.errors import InputError, StoreError
from gensweep.orchestrator.cluster.records import find_cluster
from gensweep.orchestrator.cluster.remote import head_that_has
from gensweep.worker.config import Options
from gensweep.worker.debugger import quit_as_interrupt

app = typer.Typer(
    help="Which quantity predicts how well a neural network generalises, and when?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

BUILT_IN = "thesis, demo, random-labels, confusion, hidden-units"
SweepName = Annotated[str, typer.Argument(metavar="SWEEP", help=f"A YAML file, or a built-in sweep: {BUILT_IN}.")]
StoreName = Annotated[str, typer.Argument(metavar="STORE", help="A store's path or URI.")]
StoreFlag = Annotated[str | None, typer.Option(metavar="PATH|URI", help="Where results go. Default: runs/SWEEP.")]
Data = Annotated[str | None, typer.Option(metavar="PATH|URI", help="The images, when not torchvision's download.")]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; a list makes it an axis.")
]
Only = Annotated[list[str] | None, typer.Option(metavar="KEY=V,V", help="Only the runs with these values.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the plan, and train nothing.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, with an object a run.")]
Probe = Annotated[bool, typer.Option("--probe", help="With --dry-run: time a few steps here, to estimate the hours.")]
AllowCpu = Annotated[bool, typer.Option("--allow-cpu", help="Start a sweep that takes weeks without a GPU.")]
CheckpointEvery = Annotated[float, typer.Option(metavar="SECONDS", min=0, help="Time between a run's checkpoints.")]
Patience = Annotated[float, typer.Option(metavar="SECONDS", min=0, help="How long to wait for a failing store.")]
Device = Annotated[Literal["auto", "cpu", "gpu"], typer.Option(help="auto: GPUs, if there are any.")]
RunsPerGpu = Annotated[int, typer.Option(metavar="N", min=1, max=64, help="Runs that share a GPU.")]
Mps = Annotated[bool, typer.Option("--mps", help="Let the runs on a GPU compute at once, under NVIDIA's MPS.")]
Address = Annotated[
    str | None, typer.Option(metavar="HOST:PORT|local", help="A Ray that this machine is part of, or `local`.")
]
ClusterFile = Annotated[
    Path | None, typer.Option("--cluster", metavar="FILE", help="Go through the head of this cluster file's cluster.")
]


@app.command()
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
) -> None:
    """Train what is missing through Ray Tune, then write the report. Run it again to resume, or to attach."""
    output, cluster = _plan_output(dry_run, json, probe), find_cluster(address, cluster_file)
    with _importing_torch():
        from gensweep.orchestrator.commands.dry_run import show_plan
        from gensweep.orchestrator.commands.launch import launch_here
        from gensweep.orchestrator.jobs.job import for_store, make_job

    flags: dict[str, Any] = {"checkpoint_every": checkpoint_every, "patience": patience, "allow_cpu": allow_cpu}
    flags |= {"device": device, "runs_per_gpu": runs_per_gpu, "mps": mps}
    job = make_job(sweep, store, changes or [], only or [], cluster, data=data, **flags)
    if cluster and not cluster.address:
        from gensweep.orchestrator.commands import remote

        raise typer.Exit(remote.send(job, cluster, output))
    job = for_store(job)
    raise typer.Exit(show_plan(job, output) if output else launch_here(job, cluster))


@app.command()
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
) -> None:
    """As `launch`, but one run after another in this process, with no Ray."""
    output = _plan_output(dry_run, json, probe)
    with _importing_torch():
        from gensweep.orchestrator.commands.dry_run import show_plan
        from gensweep.orchestrator.commands.train import train_here
        from gensweep.orchestrator.jobs.job import for_store, make_job

    flags: dict[str, Any] = {"checkpoint_every": checkpoint_every, "patience": patience, "allow_cpu": allow_cpu}
    job = for_store(make_job(sweep, store, changes or [], only or [], data=data, **flags))
    raise typer.Exit(show_plan(job, output) if output else train_here(job))


@app.command()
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
) -> None:
    """Add measures to finished runs, from their saved weights, then write the report. Run it again to resume."""
    if no_ray and (address or cluster_file or device != "auto" or runs_per_gpu > 1 or mps):
        raise InputError(
            "--no-ray measures in this process; leave out --address, --cluster, --device, --runs-per-gpu and --mps."
        )
    if drop and (redo or changes):
        raise InputError("--drop goes without --redo and --set; for one setting or version, name its column.")
    cluster = None if no_ray else find_cluster(address, cluster_file)
    from gensweep.orchestrator.commands import remote
    from gensweep.orchestrator.commands.drop import drop_measures, make_drop_job
    from gensweep.orchestrator.commands.dry_run import show_plan
    from gensweep.orchestrator.commands.launch import launch_here
    from gensweep.orchestrator.commands.measure import make_measure_job, with_finished_runs
    from gensweep.orchestrator.commands.redo import make_room
    from gensweep.orchestrator.commands.train import train_here

    flags: dict[str, Any] = {"patience": patience, "device": device, "runs_per_gpu": runs_per_gpu, "mps": mps}
    flags["allow_cpu"] = allow_cpu
    if drop:
        job = make_drop_job(names, store, only or [], at or [], patience=patience)
    else:
        job = make_measure_job(names, store, code or [], changes or [], only or [], at or [], data=data, **flags)
    if redo:
        job = replace(job, redo=True, measure_at=job.measure_at if at else ())
    if cluster and not cluster.address:
        raise typer.Exit(remote.send(job, cluster, "table" if dry_run else None))
    if drop:
        raise typer.Exit(drop_measures(job, dry_run))
    job = make_room(job, dry_run) if redo else with_finished_runs(job)
    if dry_run:
        raise typer.Exit(show_plan(job, "table"))
    raise typer.Exit(train_here(job) if no_ray else launch_here(job, cluster))


@app.command("import")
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


@app.command()
def measures(markdown: Annotated[bool, typer.Option("--markdown", help="As the manual has it.")] = False) -> None:
    """List every built-in measure, with its formula, source and rough cost."""
    from gensweep.orchestrator.commands.list_measures import list_measures

    list_measures(markdown)


@app.command()
def status(store: StoreName, json: Json = False, cluster_file: ClusterFile = None) -> None:
    """Show how far each run is, and the errors of those that failed."""
    from gensweep.orchestrator.commands.status import show_status

    if head := head_that_has(store, cluster_file):
        raise typer.Exit(head.run(["status", *(["--json"] if json else []), "--", store]))
    show_status(store, json)


@app.command()
def stop(store: StoreName, cluster_file: ClusterFile = None) -> None:
    """Stop the launch that is using a store. Its runs save their last epoch first."""
    from gensweep.orchestrator.commands.stop import stop_launch

    head = head_that_has(store, cluster_file)
    raise typer.Exit(head.run(["stop", "--", store]) if head else stop_launch(store))


@app.command()
def fetch(
    store: StoreName,
    destination: Annotated[str, typer.Argument(metavar="DIR", help="A new folder, or an earlier copy to update.")],
    cluster_file: ClusterFile = None,
) -> None:
    """Copy a store's Parquet files, without weights, for analysis offline."""
    from gensweep.orchestrator.commands.fetch import analysis_files, announce, save, unpack

    if head := head_that_has(store, cluster_file):
        with head.output_of(["pack", "--", store]) as stream:
            runs = save(unpack(stream), destination)
    else:
        runs = save(analysis_files(store), destination)
    announce(runs, destination)


app.command()(report)


@app.command(hidden=True)
def receive() -> None:
    """The head's side of a `launch` that was typed elsewhere."""
    from gensweep.orchestrator.commands import remote

    raise typer.Exit(remote.receive())


@app.command(hidden=True)
def pack(store: str) -> None:
    """The head's side of a `fetch`."""
    from gensweep.orchestrator.commands.fetch import write_archive

    write_archive(store)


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


def main(arguments: list[str] | None = None) -> None:
    try:
        with quit_as_interrupt():  # in the user's code, as it is imported or checked
            app(arguments, prog_name="gensweep")
    except KeyboardInterrupt:
        sys.exit(130)
    except (InputError, StoreError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status)
