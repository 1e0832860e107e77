"""What a sweep ends with: its finding on one screen."""

import shlex

import pandas as pd

from gensweep.analysis.findings import Findings
from gensweep.analysis.findings.headline import Headline, headline
from gensweep.analysis.output.plain_text import laid_out, wrapped
from gensweep.analysis.output.rows import of_group
from gensweep.analysis.output.tables.compact import ALL_HPARAMS
from gensweep.analysis.output.tables.scores import interval
from gensweep.analysis.output.tables.table import Cell, Table, cell
from gensweep.analysis.output.terminal import spaced_names
from gensweep.analysis.sources.location import Location
from gensweep.analysis.study import Study
from gensweep.analysis.wording import counted, printable

# What gives way when room is short, from first to last. The finding, the warnings and the report's place never do.
_SPARED = ("space", "command", "key", "when", "small groups", "more", "table", "capacity")


def last_screens(study: Study, findings: Findings, store: Location, folder: Location, width: int) -> list[str]:
    """The screen in ever shorter forms, since only the caller knows what else must fit on it."""
    found, names = headline(findings, study), spaced_names(study)

    def lines(sentence: str) -> list[str]:
        return wrapped(sentence, width, names) if sentence else []

    table = _table(found, findings, study)
    warnings = f"First read the {counted(len(study.warnings), 'warning')} above." if study.warnings else ""
    parts = [
        ("finding", ["", *lines(found.finding), *lines(warnings)]),
        ("capacity", lines(found.capacity)),
        ("space", [""] if table else []),
        ("table", [line.plain for line in laid_out(table, width)] if table else []),
        ("key", lines(table.sentence) if table else []),
        ("space", [""] if table else []),
        ("more", lines(found.more)),
        ("when", lines(found.when)),
        ("small groups", lines(found.small_groups)),
        # These two are unbroken, so that they can be copied.
        ("report", [printable(f"The report: {folder / 'report.html'}")]),
        ("command", [printable(f"Every table: gensweep report {shlex.quote(str(store))}")]),
    ]
    return [
        "\n".join(line for name, part in parts if name not in _SPARED[:count] for line in part)
        for count in range(len(_SPARED) + 1)
    ]


def _table(found: Headline, findings: Findings, study: Study) -> Table | None:
    if found.best.empty:
        return None
    sizes = {group.name: len(group.gap) for group in study.groups}
    rows = []
    for row in found.best.itertuples():
        name = row.measure if found.group else f"{row.group}: {row.measure}"
        name += f" [n = {row.runs}]" if row.runs < sizes[row.group] else ""
        rows.append([cell(name), cell(row.tau_gap, ".2f"), interval(row, "tau_gap")])
    key = "Kendall's τ is 1 or -1 if a measure orders all runs as the gap does, or in reverse. Intervals are 95%."
    foot = _all_hparams(of_group(findings.baselines, found.group)) if found.group else []
    if foot:
        key += " The last row is fitted to the other runs' gaps."
    title = "best measures" if found.group else "strongest groups, and their best"
    return Table("last-screen", "", key, found.best, [title, "τ", "interval"], rows, foot)


def _all_hparams(baselines: pd.DataFrame) -> list[list[Cell]]:
    rows = baselines.dropna(subset="tau_hparams").itertuples()
    return [[Cell(ALL_HPARAMS), cell(row.tau_hparams, ".2f"), interval(row, "tau_hparams")] for row in rows]
