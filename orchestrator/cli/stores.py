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


def pack(store: str) -> None:
    """The head's side of a `fetch`."""
    from gensweep.orchestrator.commands.fetch import write_archive

    write_archive(store)
