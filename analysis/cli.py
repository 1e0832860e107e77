"""The `report` command. Importing it loads no numerical library, so that `--help` is quick."""

import re
from typing import Annotated

import typer
from rich.console import Console

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.wording import printable


def report(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="One store or several; a CSV, TSV, xlsx, Parquet or JSON table; or 'thesis' for the published runs.",
        ),
    ],
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Where to write. Default: STORE/report for one store, or ./report."),
    ] = None,
    gap: Annotated[
        str, typer.Option(metavar="COL|A-B", help="What measures should predict: a column, or one minus another.")
    ] = "gap",
    hparams: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="The hyper-parameters. Default: each group's axes.")
    ] = None,
    measures: Annotated[
        list[str] | None, typer.Option(metavar="NAME|GLOB,...", help="The measures to score. Default: all.")
    ] = None,
    group: Annotated[str | None, typer.Option(metavar="COL", help="One table for each value of this column.")] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="CONDITION", help="Use only the runs that meet it, such as 'train_accuracy>0.95'."),
    ] = None,
    as_published: Annotated[
        bool, typer.Option("--as-published", help="NCMI as the thesis computed it, which depends on row order.")
    ] = False,
    converged_only: Annotated[
        bool, typer.Option("--converged-only", help="Leave out runs that missed their milestone.")
    ] = False,
    all_runs: Annotated[bool, typer.Option("--all-runs", help="Add a store's results of earlier sweeps.")] = False,
    older_versions: Annotated[
        bool, typer.Option("--older-versions", help="Also score the older versions of edited measures.")
    ] = False,
    test_size: Annotated[
        int | None, typer.Option(metavar="N", help="A table's number of test examples, for the robust sign error.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="thesis", help="Set each run beside the published run that it repeats.")
    ] = None,
    epoch_columns: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME|GLOB,...", help="Which NAME@K columns hold a value at epoch K, or 'none'."),
    ] = None,
    beyond: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Columns that partial_rho allows for too, such as train_loss."),
    ] = None,
    thesis_tables: Annotated[
        bool, typer.Option("--thesis-tables", help="Show the thesis's verdicts and tables for any study.")
    ] = False,
) -> None:
    """Score each measure against the gap, by NCMI and Kendall's tau."""
    from gensweep.analysis.reporting import write_report

    try:
        options = ReportOptions(
            gap=gap,
            hparams=_names("--hparams", hparams),
            measures=_names("--measures", measures),
            group=group,
            as_published=as_published,
            converged_only=converged_only,
            all_runs=all_runs,
            older_versions=older_versions,
            test_size=test_size,
            against=against,
            epoch_columns=_names("--epoch-columns", epoch_columns),
            where=tuple(where or ()),
            beyond=_names("--beyond", beyond),
            thesis_tables=thesis_tables,
        )
        write_report(sources, out, Console(), options)
    except AnalysisError as error:
        typer.echo(f"Error: {printable(str(error))}", err=True)
        raise typer.Exit(2) from None


def _names(flag: str, lists: list[str] | None) -> tuple[str, ...]:
    # A comma in brackets is part of a name such as sharpness[draws=10,sigma=0.1].
    names = [name.strip() for text in lists or [] for name in re.split(r",(?![^\[]*\])", text) if name.strip()]
    if lists and not names:
        raise AnalysisError(f"{flag} is empty; give it names with commas between them, or leave it out.")
    return tuple(names)
