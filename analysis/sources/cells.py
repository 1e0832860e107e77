"""What a cell of a table means: a number, a label, or nothing."""

import math
import unicodedata
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gensweep.analysis.errors import AnalysisError

_NO_NUMBER = {"", "na", "n/a", "#n/a", "nan", "none", "null", "-", "–", "—"}


@dataclass(frozen=True)
class Unclear:
    """A cell that is meant as a number and cannot be read as one for certain. It is refused only if it is used."""

    text: str
    why: str  # the cause and the remedy, to follow "which"

    def __str__(self) -> str:
        return self.text


class Text(str):
    """Text from a table with types, which stays text even if it looks like a number."""


def label(cell: Any) -> str:
    return "" if cell is None or cell != cell else unicodedata.normalize("NFC", str(cell).strip())


def is_missing(cell: Any) -> bool:
    return label(cell).lower() in _NO_NUMBER


def level(cell: Any) -> float | str:
    """A hyper-parameter's value: 0.01 and 1e-2 are the same one, as are true and TRUE; empty is one of its own."""
    number = _number(cell)
    if number is not None and not math.isnan(number):
        return number
    text = label(cell)
    return text.capitalize() if text.lower() in ("true", "false") else text


def levels(column: pd.Series) -> pd.Series:
    _refuse_unclear(column)
    if holds_numbers(column):  # then n/a and NaN are other spellings of empty; among words, None is a word
        return column.map(lambda cell: "" if is_missing(cell) else level(cell))
    return column.map(level)


def numbers(column: pd.Series) -> pd.Series:
    """The column as floats, NaN where it is empty. Any other text is refused."""
    _refuse_unclear(column)
    values = [_number(cell) for cell in column]
    if None in values:
        row = column.index[values.index(None)]
        raise AnalysisError(
            f"Row {row} of column {column.name!r} holds {label(column[row])[:40]!r}, which is not a number; "
            "correct or empty the cell, or choose other columns with --gap and --measures."
        )
    return pd.Series(values, index=column.index, name=column.name, dtype=float)


def is_numeric(column: pd.Series) -> bool:
    """Whether it is meant to hold numbers. A typo must lead to an error, not to a column that is passed over."""
    words = [_number(cell) is None and not isinstance(cell, Unclear) for cell in column if not is_missing(cell)]
    return bool(words) and 2 * sum(words) <= len(words)


def holds_numbers(column: pd.Series) -> bool:
    """Whether it has a number, and nothing else but empty cells."""
    return None not in map(_number, column) and not all(map(is_missing, column))


def typed(column: pd.Series) -> pd.Series:
    """The column as integers or floats if it has only numbers, and otherwise as it is."""
    if not holds_numbers(column):
        return column.infer_objects()
    if all(label(cell).removeprefix("-").isdecimal() for cell in column):
        return column.map(int)  # a 63-bit seed does not fit a float
    return numbers(column)


def _refuse_unclear(column: pd.Series) -> None:
    for row, cell in column.items():
        if isinstance(cell, Unclear):
            raise AnalysisError(f"Row {row} of column {column.name!r} holds {cell.text[:40]!r}, which {cell.why}.")


def _number(cell: Any) -> float | None:
    if isinstance(cell, bool | Unclear) or (isinstance(cell, Text) and not is_missing(cell)):
        return None
    text = label(cell)
    if text.lower() in _NO_NUMBER:
        return math.nan
    try:
        return None if "_" in text else float(text)  # Python reads 64_64 as 6464
    except ValueError:
        return None
