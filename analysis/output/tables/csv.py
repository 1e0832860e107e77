"""A table as CSV in which no cell is a spreadsheet's formula."""

import re
from typing import Any

import pandas as pd

from gensweep.analysis.sources.cells import Unclear

_NUMBER = re.compile(r"\s*[+-]((\d+\.?\d*|\.\d+)(e[+-]?\d+)?%?|inf|infinity)\s*", re.IGNORECASE)
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\n]")


def to_csv(values: pd.DataFrame) -> str:
    safe = values.copy()
    for position, dtype in enumerate(values.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            column = [_as_text(value) for value in values.iloc[:, position]]
            safe.isetitem(position, pd.Series(column, values.index, object))
    return safe.to_csv(index=False, header=[_as_text(str(name)) for name in values.columns], lineterminator="\n")


def _as_text(value: Any) -> Any:
    if not isinstance(value, str | Unclear):
        return value
    text = str(value).replace("\r\n", "\n").replace("\r", "\n")  # a bare return would go unquoted, and begin a row
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
