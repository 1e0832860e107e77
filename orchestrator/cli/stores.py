"""The commands that work on a store's files."""

from typing import Annotated

import typer

from gensweep.orchestrator.cli.flags import ClusterFile, StoreName
from gensweep.orchestrator.cluster.remote import head_that_has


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


def merge(
    sources: Annotated[
        list[str], typer.Argument(metavar="STORE...", help="The stores to join. Where they disagree, the first wins.")
    ],
    into: Annotated[str, typer.Option(metavar="PATH|URI", help="A new store, or one to add to.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what it would do, and write nothing.")] = False,
) -> None:
    """Join stores into one, and leave them as they are."""
    from gensweep.orchestrator.commands.merge import merge_stores

    raise typer.Exit(merge_stores(sources, into, dry_run))


def clean(
    store: StoreName,
    old_sweeps: Annotated[
        bool, typer.Option("--old-sweeps", help="Also the weights and checkpoints of runs that the last sweep lacks.")
    ] = False,
    snapshots: Annotated[bool, typer.Option("--snapshots", help="Also the weights of snapshots.")] = False,
    optimizer_state: Annotated[
        bool, typer.Option("--optimizer-state", help="Also the state from which longer runs go on.")
    ] = False,
    images: Annotated[bool, typer.Option("--images", help="Also the store's copies of downloaded data sets.")] = False,
    set_aside: Annotated[bool, typer.Option("--set-aside", help="Also what is in damaged/ and replaced/.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what and how much, and remove nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Remove without asking.")] = False,
) -> None:
    """Show what a store no longer needs, ask, and remove it. Results always stay."""
    from gensweep.orchestrator.commands.clean import clean_store

    flags = {
        "--old-sweeps": old_sweeps,
        "--snapshots": snapshots,
        "--optimizer-state": optimizer_state,
        "--images": images,
        "--set-aside": set_aside,
    }
    clean_store(store, [flag for flag, is_given in flags.items() if is_given], dry_run, yes)


def pack(store: str) -> None:
    """The head's side of a `fetch`."""
    from gensweep.orchestrator.commands.fetch import write_archive

    write_archive(store)
