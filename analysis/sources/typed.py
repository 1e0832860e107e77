"""The cells of a table whose columns have types: a DataFrame, a Parquet file or JSON."""

import re
from typing import Any

import numpy as np
import pandas as pd

from gensweep.analysis.sources.cells import Text
from gensweep.analysis.sources.notation import looks_like_number

# As a program prints a number. MLflow keeps every parameter as such text.
_PRINTED_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)?(\.\d*)?([eE][-+]?\d+)?")


def with_plain_header(frame: pd.DataFrame) -> pd.DataFrame:
    """A named index as columns, and a header of several levels as one."""
    frame = frame.copy(deep=False)
    frame.attrs = {}  # pandas would copy them at each step
    frame.columns = [".".join(filter(None, map(str, name))) if isinstance(name, tuple) else name for name in frame]
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named) if named else frame


def python_cells(column: pd.Series) -> list[Any]:
    """None for a missing value, and a list for an array."""
    cells = column.astype(object).where(column.notna(), None)
    return [cell.tolist() if isinstance(cell, np.ndarray | np.number | np.bool_) else cell for cell in cells]


def keep_text(column: pd.Series) -> pd.Series:
    """The column with its text marked, if reading it as numbers would lose something: 001, 1,000, or 1.1 and 1.10."""
    texts = {cell.strip() for cell in column if isinstance(cell, str)}
    is_formatted = any(looks_like_number(text) and not _PRINTED_NUMBER.fullmatch(text) for text in texts)
    would_merge = any(re.fullmatch(r"\d+\.\d*[1-9]0+", text) and text.rstrip("0") in texts for text in texts)
    if not is_formatted and not would_merge:
        return column
    return pd.Series([Text(cell) if isinstance(cell, str) else cell for cell in column], column.index, object)
