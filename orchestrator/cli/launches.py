"""The commands that look after a launch."""

import typer

from gensweep.orchestrator.cli.flags import ClusterFile, Json, StoreName
from gensweep.orchestrator.cluster.remote import head_that_has


def status(store: StoreName, json: Json = False, cluster_file: ClusterFile = None) -> None:
    """Show how far each run is, and the errors of those that failed."""
    from gensweep.orchestrator.commands.status import show_status

    if head := head_that_has(store, cluster_file):
        raise typer.Exit(head.run(["status", *(["--json"] if json else []), "--", store]))
    show_status(store, json)


def stop(store: StoreName, cluster_file: ClusterFile = None) -> None:
    """Stop the launch that is using a store. Its runs save their last epoch first."""
    from gensweep.orchestrator.commands.stop import stop_launch

    head = head_that_has(store, cluster_file)
    raise typer.Exit(head.run(["stop", "--", store]) if head else stop_launch(store))
