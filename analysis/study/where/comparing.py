"""What one comparison makes of each cell of its column."""

import math
import re
from decimal import Decimal
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.cells import Unclear, is_missing, label, level
from gensweep.analysis.sources.columns import folded
from gensweep.analysis.study.where.grammar import ORDERS, Comparison
from gensweep.analysis.wording import first_few

_SIGNS = {"<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}}
_TRUTHS = {"True": 1.0, "False": 0.0}


class Outcome(Enum):
    MET = auto()
    FAILED = auto()
    EMPTY = auto()
    UNREADABLE = auto()  # a word where a number is needed


def outcomes(comparison: Comparison, cells: pd.Series) -> pd.Series:
    numbers = numbers_among(cells)
    words = [label(cell) for cell in cells[numbers.isna()] if not is_missing(cell) and not isinstance(cell, Unclear)]
    has_numbers = bool(numbers.notna().any())
    is_text = bool(words) and not has_numbers
    _refuse_mismatch(comparison, cells, has_numbers, words)
    spellings = set(map(label, cells))

    def outcome(cell: Any, number: float) -> Outcome:
        if _is_empty(cell, is_text):
            return Outcome.EMPTY
        if isinstance(cell, Unclear) or (comparison.operator in ORDERS and math.isnan(number)):
            return Outcome.UNREADABLE
        if math.isnan(number):
            holds = any(_is_same_text(label(cell), value.text, spellings) for value in comparison.values)
        else:
            signs = {_sign(cell, number, value.number) for value in comparison.values if value.number is not None}
            holds = bool(signs & _SIGNS.get(comparison.operator, {0}))
        return Outcome.MET if holds != (comparison.operator == "!=") else Outcome.FAILED

    return pd.Series(list(map(outcome, cells, numbers)), cells.index, object)


def numbers_among(cells: pd.Series) -> pd.Series:
    """NaN for a word or an empty cell. True is 1 and false is 0."""
    found = [each if isinstance(each, float) else _TRUTHS.get(each, np.nan) for each in map(level, cells)]
    return pd.Series(found, cells.index, float, cells.name)


def describe_values(cells: pd.Series) -> str:
    """What the column holds, for a user whose condition missed it."""
    numbers = numbers_among(cells)
    filled = list(dict.fromkeys(label(cell) for cell in cells if not is_missing(cell)))
    if numbers.nunique() > 8:
        return f"{cells.name} ranges from {numbers.min():.6g} to {numbers.max():.6g}"
    return f"{cells.name} holds {first_few(filled, 8)}" if filled else f"{cells.name} is empty"


def _sign(cell: Any, number: float, threshold: Decimal) -> int:
    """Of the cell minus the threshold. A 0.95 that was logged as a float32 is 0.949999988, and still ties with 0.95."""
    if re.fullmatch(r"[-+]?\d+", label(cell)):  # a 63-bit seed does not fit a float
        return int(Decimal(label(cell)).compare(threshold))
    double = float(threshold)
    single = float(np.float32(double)) if 1e-37 < abs(double) < 2**24 else double
    if math.isclose(number, double, rel_tol=1e-12) or (single != double and math.isclose(number, single, rel_tol=6e-9)):
        return 0
    return 1 if number > double else -1


def _is_same_text(cell: str, wanted: str, spellings: set[str]) -> bool:
    """As with the names of columns, an exact spelling comes before one in another case."""
    return cell == label(wanted) if label(wanted) in spellings else folded(cell) == folded(wanted)


def _refuse_mismatch(comparison: Comparison, cells: pd.Series, has_numbers: bool, words: list[str]) -> None:
    start = f"--where '{comparison}'"
    for value in comparison.values:
        if _is_empty(value.text, bool(words) and not has_numbers):
            raise AnalysisError(
                f"{start} asks about empty cells, and a run with one is never chosen; compare with a value instead."
            )
        if value.number is None and (comparison.operator in ORDERS or (has_numbers and not words)):
            raise AnalysisError(
                f"{start} compares with {value.text!r}, which is not a number; write one such as 0.95, 1e-3 or 95%."
            )
        if "," in value.text and value.text not in words:
            raise AnalysisError(f"{start} has a comma in its value; for several, write '{cells.name} in (a, b)'.")
    if comparison.operator in ORDERS and words and not has_numbers:
        raise AnalysisError(f"{start} needs numbers, and {describe_values(cells)}, as text; use =, != or in.")


def _is_empty(cell: Any, among_words: bool) -> bool:
    """Among words, `none` is one."""
    return is_missing(cell) and not (among_words and folded(label(cell)) == "none")
