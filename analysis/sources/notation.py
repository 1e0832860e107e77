"""Numbers as people write them (0,5 and 1,234.5 and 12%), respelt as Python reads them.

1,234 and 1.234 each have two readings. The other cells of the column decide, and then the rest of the table.
"""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import pandas as pd

from gensweep.analysis.sources.cells import Unclear, is_missing, label
from gensweep.analysis.wording import first_few


def _notation(mark: str, separator: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?P<by>[{separator} '’\u00a0\u202f\u2009])\d{{3}}(?:(?P=by)\d{{3}})*|\d*"
    return re.compile(
        rf"(?P<sign>[-+−]?)(?=[{mark}]?\d)(?P<whole>{whole})(?:[{mark}](?P<part>\d*))?"
        r"(?:[eE](?P<power>[-+−]?\d{1,3}))?\s*(?P<percent>%?)"
    )


_NOTATIONS = {".": _notation(".", ","), ",": _notation(",", ".")}  # by decimal mark
_PLAIN = re.compile(r"[-+]?\d*\.?\d*([eE][-+]?\d+)?")
_NO_LIST = re.compile(r"^\D?0,|[.eE%]")  # 0,5 is a number, where 64,32 may be the widths of two layers


def looks_like_number(text: str) -> bool:
    return any(notation.fullmatch(text) for notation in _NOTATIONS.values())


def respell(runs: pd.DataFrame, semicolons: bool) -> tuple[pd.DataFrame, list[str]]:
    """The table with its numbers in plain notation, or marked as unclear, and notes on what was read how."""
    written = {name: texts for name, column in runs.items() if (texts := _written_numbers(column))}
    if not semicolons and all(_PLAIN.fullmatch(text) for texts in written.values() for text in texts.values()):
        return runs, []
    marks = {name: _decimal_marks(texts) for name, texts in written.items()}
    with_commas = [name for name in written if marks[name] == {","}]
    lists = [name for name in with_commas if not any(map(_NO_LIST.search, written[name].values()))]
    points = {"."} in marks.values()
    if not semicolons and (points or lists == with_commas):
        for name in lists:
            del written[name], marks[name]
    for name in marks:
        if points and any("." in text for text in written[name].values()):
            marks[name] = marks[name] and marks[name] | {"."}  # one stray comma must not turn 1.234 into 1234
    of_table = set().union(*marks.values())
    runs, commas, thousands, percentages = runs.copy(), [], [], []
    for name, texts in written.items():
        possible = marks[name] or of_table
        if not marks[name] and not semicolons and not any("," in text for text in texts.values()):
            possible = possible if possible == {","} else {"."}
        cells = {row: _read(text, possible or set(_NOTATIONS)) for row, text in texts.items()}
        cells |= _stray_percentages(texts)
        runs.loc[list(cells), name] = pd.Series(cells, dtype=object)
        read = [text for row, text in texts.items() if not isinstance(cells[row], Unclear)]
        if possible == {","} and any("," in text for text in read):
            commas.append(name)
        if len(possible) == 1 and any(("." if possible == {","} else ",") in text for text in read):
            thousands.append(name)
        if any("%" in text for text in read):
            percentages.append(name)
    ways = {"with decimal commas": commas, "with thousands separators": thousands, "as fractions, from %": percentages}
    return runs, [f"Read {way}: {first_few(map(str, names), 6)}." for way, names in ways.items() if names]


def _written_numbers(column: pd.Series) -> dict[Any, str]:
    """The cells that are numbers written as text; none in a column of words."""
    texts = {row: label(cell) for row, cell in column.items() if isinstance(cell, str) and not is_missing(cell)}
    found = {row: text for row, text in texts.items() if looks_like_number(text)}
    return found if 2 * len(found) >= len(texts) else {}


def _decimal_marks(texts: Mapping[Any, str]) -> set[str]:
    """The marks that some cell can only be read with."""
    fitting = ([mark for mark, notation in _NOTATIONS.items() if notation.fullmatch(text)] for text in texts.values())
    return {marks[0] for marks in fitting if len(marks) == 1}


def _read(text: str, marks: set[str]) -> str | Unclear:
    readings = sorted({_plain(match) for mark in marks if (match := _NOTATIONS[mark].fullmatch(text))})
    if len(readings) > 1:
        return Unclear(text, f"may be {' or '.join(readings)}; save the table without thousands separators")
    if len(marks) > 1 and text.count(".") > 1:  # what a spreadsheet makes of 1316.887 where the mark is a comma
        return Unclear(text, "has several points, beside cells with a decimal point; correct the cell")
    return text if float(readings[0]) == _as_is(text) else readings[0]


def _as_is(text: str) -> float | None:
    return float(text) if _PLAIN.fullmatch(text) else None


def _plain(match: re.Match[str]) -> str:
    whole = re.sub(r"\D", "", match["whole"]) or "0"
    spelt = f"{match['sign']}{whole}.{match['part'] or ''}e{match['power'] or 0}".replace("−", "-")
    return str(Decimal(spelt).scaleb(-2) if match["percent"] else Decimal(spelt))  # dividing a float would round


def _stray_percentages(texts: Mapping[Any, str]) -> dict[Any, Unclear]:
    """The fewer of the cells with % and those without: beside 24%, a bare 0.5 may be a half or half a percent."""
    signed = [row for row, text in texts.items() if "%" in text]
    bare = [row for row, text in texts.items() if "%" not in text and text.strip("0.,")]
    why = "may be on another scale, as only some of the column has a % sign; write it all one way"
    return {row: Unclear(texts[row], why) for row in min(bare, signed, key=len)}
