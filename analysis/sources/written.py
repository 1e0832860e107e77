"""Where the table is among the rows of a file: below a title, above a footer, between empty rows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.cells import label
from gensweep.analysis.sources.notation import looks_like_number
from gensweep.analysis.wording import counted, first_few

NumberedRows = dict[int, Sequence[Any]]  # by their numbers in the file

_SAMPLE_ROWS = 100
_BLANK = re.compile(r"|:?-{3,}:?")  # or the rule below a Markdown header
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average|avg|median|std|stdev|min|max|count):?", re.IGNORECASE)


@dataclass(frozen=True)
class WrittenTable:
    header: list[str]
    rows: NumberedRows  # each as long as the header
    notes: list[str] = field(default_factory=list)
    semicolons: bool = False  # such a file comes from where 1.234 may be a thousand and more


def find_table(lines: Mapping[int, Sequence[Any]], name: str, semicolons: bool = False) -> WrittenTable:
    rows: NumberedRows = {
        number: row for number, row in lines.items() if not all(map(_BLANK.fullmatch, map(label, row)))
    }
    if len(rows) < 2:
        return WrittenTable([], {})
    top = _header_row(rows, name)
    header = [label(cell) for cell in rows[top]]
    skipped = {number: "above the header" for number in rows if number < top}
    body = {number: row for number, row in rows.items() if number > top}
    skipped |= {number: "the header again" for number, row in body.items() if row == rows[top]}
    body = {number: row for number, row in body.items() if number not in skipped}
    skipped |= _between_runs(body, len(_filled(header)), name)
    body = {number: row for number, row in body.items() if number not in skipped}
    listed = first_few((f"row {number} ({what})" for number, what in sorted(skipped.items())), 8)
    header = _fitted(header, body, name)
    return WrittenTable(header, body, [f"Not read as runs: {listed}."] if skipped else [], semicolons)


def _filled(row: Sequence[Any]) -> list[str]:
    return [text for text in map(label, row) if text]


def _header_row(rows: NumberedRows, name: str) -> int:
    """The first wide row of words, or a fuller one between it and the first wide row with a number."""
    sample = {number: _filled(row) for number, row in islice(rows.items(), _SAMPLE_ROWS)}
    width = max(map(len, sample.values()))
    top = None
    for number, cells in sample.items():
        figures = sum(map(looks_like_number, cells))
        if top is None:
            if len(cells) >= max(min(2, width), width / 2) and 2 * figures < len(cells):
                top = number
        elif figures and 2 * len(cells) > width:
            break
        elif not figures and len(cells) > len(sample[top]):
            top = number
    if top is None:
        raise AnalysisError(f"{name} has no header; put the columns' names in a row above the runs.")
    return top


def _between_runs(body: NumberedRows, width: int, name: str) -> dict[int, str]:
    """The headings, which are rows of one text, and the rows that close each part of the table."""
    skipped: dict[int, str] = {}
    parts: list[NumberedRows] = [{}]
    last = max(body, default=0)
    for number, row in body.items():
        cells = _filled(row)
        if width > 2 and len(cells) == 1 and not looks_like_number(cells[0]) and number != last:
            skipped[number] = f"a heading, {cells[0][:40]!r}"
            parts.append({})
        else:
            parts[-1][number] = row
    above: NumberedRows = {}
    for part in parts:
        above |= part
        while part and len(above) > 1 and (what := _footer(above, name)):
            skipped[above.popitem()[0]] = what
            part.popitem()
    return skipped


def _footer(body: NumberedRows, name: str) -> str:
    """What the last row is, if it is not a run. A row of means would pass for one, and move every statistic."""
    *runs, last = body.values()
    cells = _filled(last)
    if len(cells) == 1 and not looks_like_number(cells[0]) and len(_filled(runs[0])) > 1:
        return "a remark"
    if not _SUMMARY.fullmatch(cells[0]):
        return ""
    texts = [label(cell) for cell in last]
    runs = [row for row in runs if len(row) == len(last) and not _SUMMARY.fullmatch(_filled(row)[0])] or runs
    place = texts.index(cells[0])
    above = [label(row[place]) for row in list(body.values())[:-1] if len(row) > place]
    if cells[0] in above or all(map(_SUMMARY.fullmatch, above)):
        return ""  # a value, as of a column `pooling`
    among_numbers = all(looks_like_number(text) or not text or _SUMMARY.fullmatch(text) for text in above)
    if among_numbers or len(cells) < min(len(_filled(row)) for row in runs):
        return f"a summary, {cells[0]!r}"
    raise AnalysisError(
        f"Row {max(body)} of {name} begins with {cells[0]!r}, so it may be a summary of the others; "
        "delete it, or if it is a run, move it up."
    )


def _fitted(header: list[str], body: NumberedRows, name: str) -> list[str]:
    """The header at the rows' length. Only a delimiter that ends every row, or the header, may make them differ."""
    lengths = {len(row) for row in body.values()}
    if len(lengths) == 1:
        (length,) = lengths
        if not any(header[length:]) and not any(_filled(row[len(header) :]) for row in body.values()):
            return (header + [""] * length)[:length]
    for number, row in body.items():
        if len(row) != len(header):
            raise AnalysisError(
                f"Row {number} of {name} has {counted(len(row), 'cell')} and its header has {len(header)}; "
                "give every row a cell for each column, with quotes around a cell that holds the delimiter."
            )
    return header
