"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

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
Log = Annotated[
    list[str] | None,
    typer.Option(metavar="TRACKER", help="Also send the runs to tensorboard, wandb or mlflow. May be repeated."),
]
Address = Annotated[
    str | None, typer.Option(metavar="HOST:PORT|local", help="A Ray that this machine is part of, or `local`.")
]
ClusterFile = Annotated[
    Path | None, typer.Option("--cluster", metavar="FILE", help="Go through the head of this cluster file's cluster.")
]
Slurm = Annotated[
    bool, typer.Option("--slurm", help="In a Slurm job: use what it was given, and requeue it until all is done.")
]
