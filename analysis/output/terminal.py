"""The report in a terminal: the findings, what they cover, then a table a group."""

from collections.abc import Iterable

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from gensweep.analysis.findings import Findings
from gensweep.analysis.findings.onsets import earliest_first
from gensweep.analysis.output.appendix import Appendix, Printed
from gensweep.analysis.output.contents import of_group
from gensweep.analysis.output.tables.runs import describe_group
from gensweep.analysis.output.tables.scores import estimate, footnotes, interval
from gensweep.analysis.output.tables.table import Cell, cell
from gensweep.analysis.output.tables.trajectories import share, some_runs
from gensweep.analysis.sources.location import Location
from gensweep.analysis.study import Group, Study
from gensweep.analysis.wording import first_few, printable

_KEY = "In parentheses: within chance at 5% (for tau_gap, corrected for the number tried)."


def show(study: Study, findings: Findings, appendix: Appendix, folder: Location, console: Console) -> None:
    if findings.summary:
        _say(console, [*findings.summary, ""])
    _say(console, [study.heading, *study.notes])
    for group in study.groups:
        console.print()
        console.print(_text(group.name, "bold") + _text(f": {describe_group(study, group)}", "not bold"))
        statistics = of_group(findings.statistics, group)
        if len(statistics) and len(group.gap):
            _show_scores(study, group, statistics, console)
            _say(console, of_group(findings.leaders, group)["sentence"])
        _show_onsets(group, of_group(findings.onsets, group), console)
    if findings.statistics["tau_gap"].notna().any():
        _say(console, ["", _KEY])
    for passage in appendix.printed:
        _show_passage(passage, console)
    console.print()
    console.print(_text(f"Wrote {folder / 'report.html'}"), soft_wrap=True)  # unbroken, so that it can be copied
    in_time = " trajectories.csv, onsets.csv," if len(findings.trajectories) else ""
    _say(console, [f"Beside it are runs.csv, statistics.csv,{in_time} and its tables and figures."])


def _show_scores(study: Study, group: Group, statistics: pd.DataFrame, console: Console) -> None:
    header = ["measure", "runs", "ncmi_min", "ncmi_mean", "tau_gap", "95% interval", "tau_tse_ema"]
    hidden = ["granulated_tau", "sign_error"]
    if not study.shows_tse_ema(group):
        hidden.append(header.pop())
    rows = [
        [cell(row.measure), cell(row.runs)]
        + [_aligned(estimate(row, statistic)) for statistic in ("ncmi_min", "ncmi_mean", "tau_gap")]
        + [_narrow(interval(row, "tau_gap")), cell(row.tau_tse_ema)]
        for row in statistics.itertuples()
    ]
    console.print(_laid_out(header, [row[: len(header)] for row in rows], names=1))
    _say(console, footnotes(statistics, hidden))


def _show_onsets(group: Group, onsets: pd.DataFrame, console: Console) -> None:
    rows = [
        [
            cell(row.measure),
            cell(row.epoch),
            share(row),
            cell(row.tau_gap),
            _narrow(interval(row, "tau_gap")),
            some_runs(row, group),
        ]
        for row in earliest_first(onsets.dropna(subset="epoch")).itertuples()
    ]
    if rows:
        header = ["beyond chance", "from epoch", "of training", "tau_gap", "95% interval"]
        if any(row[-1].text for row in rows):
            header.append("runs")
        console.print()
        console.print(_laid_out(header, [row[: len(header)] for row in rows], names=1))
    if others := list(onsets.measure[onsets.epoch.isna() & (onsets.epochs_looked_at > 0)]):
        _say(console, [f"Not beyond chance from any epoch on: {first_few(others, 12)}."])


def _aligned(shown: Cell) -> Cell:
    """Digits stand above those in parentheses."""
    return shown if shown.is_number and shown.muted else shown._replace(text=f"{shown.text} ")


def _narrow(shown: Cell) -> Cell:
    return shown._replace(text=shown.text.replace(" ", ""))


def _show_passage(passage: Printed, console: Console) -> None:
    console.print()
    console.print(_text(passage.title, "bold"))
    for header, rows in passage.tables:
        console.print(_laid_out(header, rows, passage.names))
    _say(console, passage.sentences)


def _laid_out(header: list[str], rows: list[list[Cell]], names: int) -> RichTable:
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for name in header[:names]:
        table.add_column(name, overflow="fold")  # a long name wraps; it never squeezes a number
    for name in header[names:]:
        table.add_column(name, no_wrap=True)
    # Padded here, since rich drops a trailing space when it aligns to the right.
    widths = [
        max([len(name), *(len(row[k].text) for row in rows)]) if k >= names else 0 for k, name in enumerate(header)
    ]
    for column, width in zip(table.columns, widths, strict=True):
        column.header = str(column.header).rjust(width)
    for row in rows:
        table.add_row(*(_text(c.text.rjust(w), "dim" if c.muted else "") for c, w in zip(row, widths, strict=True)))
    return table


def _say(console: Console, lines: Iterable[str]) -> None:
    for line in lines:
        console.print(_text(line))


def _text(words: str, style: str = "") -> Text:
    """Names come from users' files, and rich would read a plain string as markup."""
    return Text(printable(words), style=style)
