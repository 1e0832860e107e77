"""The report in a terminal: what it covers, a table a group, and then the findings, which so stay on the screen."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd
from rich.console import Console
from rich.text import Text

from gensweep.analysis.findings import Findings
from gensweep.analysis.findings.onsets import earliest_first
from gensweep.analysis.output import chance
from gensweep.analysis.output.appendix import Appendix, Printed
from gensweep.analysis.output.plain_text import laid_out, wrapped
from gensweep.analysis.output.rows import of_group
from gensweep.analysis.output.tables.compact import (
    HELD_OUT,
    MOST_MEASURES,
    UNTESTED,
    compact_table,
    copies_left_out,
    shown_in,
)
from gensweep.analysis.output.tables.runs import describe_group
from gensweep.analysis.output.tables.scores import HEADINGS, INTERVAL, KEY, footnotes, interval, taken_beyond
from gensweep.analysis.output.tables.table import Cell, Table, cell
from gensweep.analysis.output.tables.trajectories import share, some_runs
from gensweep.analysis.sources.location import Location
from gensweep.analysis.study import Group, Study
from gensweep.analysis.wording import counted, first_few, printable

_BEST_FEW = 8  # of a group's measures are shown, if they are too many to show all
_MOST_FOOTNOTES = 2  # a group


def spaced_names(study: Study) -> set[str]:
    """The names in which a line must not be broken."""
    names = [*study.runs.columns, *(group.name for group in study.groups)]
    names += [each.name for group in study.groups for each in group.trajectories.measures]
    return {str(name) for name in names if " " in str(name)}


class _Screen:
    """Prints `Text`, since rich would read a name as markup, and breaks lines itself, since rich would break a name."""

    def __init__(self, console: Console, study: Study) -> None:
        self.console = console
        self.spaced_names = spaced_names(study)

    def print(self, line: Text) -> None:
        self.console.print(line, soft_wrap=True)

    def say(self, sentences: Iterable[str], indent: str = "") -> None:
        for sentence in sentences:
            for line in wrapped(sentence, self.console.width, self.spaced_names, indent):
                self.print(Text(line))

    def heading(self, title: str, rest: str = "") -> None:
        text = Text("\n".join(["", *wrapped(title + rest, self.console.width, {title, *self.spaced_names})]))
        text.stylize("bold", 1, 1 + len(printable(title)))
        self.print(text)

    def table(self, table: Table) -> None:
        for line in laid_out(table, self.console.width):
            self.print(line)


def show_notes(study: Study, console: Console) -> None:
    """What a sweep's last screen has no room for, and must not be read without."""
    warnings = [f"Warning: {warning}" for warning in study.warnings]
    _Screen(console, study).say([study.heading, *study.notes, *warnings])


def show(study: Study, findings: Findings, appendix: Appendix, folder: Location, console: Console) -> None:
    screen = _Screen(console, study)
    screen.say([study.heading, *study.notes])
    for group in study.groups:
        screen.heading(group.name, f": {describe_group(study, group)}")
        if len(group.gap):
            _show_scores(study, group, findings, screen)
        _show_onsets(group, of_group(findings.onsets, group), screen)
    if findings.statistics["tau_gap"].notna().any():
        key = f"τ is against the gap. {KEY} {chance.RULE}"
        if findings.baselines["tau_hparams"].notna().any() or findings.ceilings["ceiling"].notna().any():
            key += f" {UNTESTED}"
        if findings.statistics["partial_rho"].notna().any():
            key += f" Partial ρ is a rank correlation with the gap beyond {taken_beyond(findings.statistics)}."
        if findings.statistics["measure"].isin(study.held_out).any():
            key += f" {HELD_OUT}"
        screen.say(["", key])
    for passage in appendix.printed:
        _show_passage(passage, screen)
    if findings.summary:
        screen.heading("Findings")
        screen.say([f"- {sentence}" for sentence in findings.summary], indent="  ")
    screen.print(Text("\n" + printable(f"Wrote {folder / 'report.html'}")))  # unbroken, so that it can be copied
    in_time = " trajectories.csv, onsets.csv," if len(findings.trajectories) else ""
    screen.say([f"Beside it are runs.csv, statistics.csv,{in_time} and its tables and figures."])


def _show_scores(study: Study, group: Group, findings: Findings, screen: _Screen) -> None:
    statistics = of_group(findings.statistics, group)
    has_tse_ema = study.shows_tse_ema(group)
    most = MOST_MEASURES if len(statistics) <= MOST_MEASURES else _BEST_FEW
    if table := compact_table("terminal", study, group, findings, most):
        shown = shown_in(table, statistics)
        screen.table(_with_tse_ema(table, shown) if has_tse_ema else table)
        if rest := len(statistics) - len(shown):
            copies = copies_left_out(statistics, shown, study)
            screen.say([f"And {counted(rest, 'more measure')}{copies}, in report.html and statistics.csv."])
        statistics = shown
    notes = list(footnotes(statistics, [] if has_tse_ema else ["tau_tse_ema"], is_compact=True))
    if len(notes) > _MOST_FOOTNOTES + 1:
        notes[_MOST_FOOTNOTES:] = [f"And {len(notes) - _MOST_FOOTNOTES} more notes, in report.html."]
    screen.say(notes)


def _with_tse_ema(table: Table, shown: pd.DataFrame) -> Table:
    return replace(
        table,
        header=[*table.header, HEADINGS["tau_tse_ema"]],
        rows=[[*row, cell(tau, ".2f")] for row, tau in zip(table.rows, shown.tau_tse_ema, strict=True)],
        foot=[[*row, Cell("")] for row in table.foot],
    )


def _show_onsets(group: Group, onsets: pd.DataFrame, screen: _Screen) -> None:
    found = earliest_first(onsets.dropna(subset="epoch"))
    rows = [
        [
            cell(row.measure),
            cell(row.epoch),
            share(row),
            cell(row.tau_gap, ".2f"),
            interval(row, "tau_gap"),
            some_runs(row, group),
        ]
        for row in found[:MOST_MEASURES].itertuples()
    ]
    if rows:
        header = ["beyond chance", "from epoch", "of training", "τ there", INTERVAL]
        if any(row[-1].text for row in rows):
            header.append("runs")
        screen.say([""])
        screen.table(Table("onsets", "", "", found, header, [row[: len(header)] for row in rows]))
    if rest := len(found) - len(rows):
        screen.say([f"And {counted(rest, 'more measure')}, in report.html and onsets.csv."])
    if others := list(onsets.measure[onsets.epoch.isna() & (onsets.epochs_looked_at > 0)]):
        screen.say([f"Not beyond chance from any epoch on: {first_few(others, MOST_MEASURES)}."])


def _show_passage(passage: Printed, screen: _Screen) -> None:
    screen.heading(passage.title)
    for header, rows in passage.tables:
        header = [", ".join(header[: passage.names]), *header[passage.names :]]
        rows = [[Cell(" ".join(name.text for name in row[: passage.names])), *row[passage.names :]] for row in rows]
        screen.table(Table("passage", "", "", pd.DataFrame(), header, rows))
    screen.say(passage.sentences)
