"""The command line. Each command imports what it needs when it runs, so `--help` and `status` load no torch or Ray."""

import sys

import typer

from gensweep.analysis.cli import report
from gensweep.errors import InputError, StoreError
from gensweep.full_install import explain_missing_library
from gensweep.orchestrator.cli import launches, measures, stores, sweeps
from gensweep.worker.debugger import quit_as_interrupt

app = typer.Typer(
    help="Which quantity predicts how well a neural network generalises, and when?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(sweeps.launch)
app.command()(sweeps.train)
app.command()(measures.measure)
app.command("import")(measures.import_checkpoints)
app.command()(measures.measures)
app.command()(launches.status)
app.command()(launches.stop)
app.command()(stores.fetch)
app.command()(stores.merge)
app.command()(stores.clean)
app.command()(report)
app.command(hidden=True)(sweeps.receive)
app.command(hidden=True)(stores.pack)


def main(arguments: list[str] | None = None) -> None:
    try:
        # The debugger may be quit in the user's code, as that is imported or checked.
        with quit_as_interrupt(), explain_missing_library():
            app(arguments, prog_name="gensweep")
    except KeyboardInterrupt:
        sys.exit(130)
    except (InputError, StoreError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status)
