"""A table of the report: its exact values, and the cells that a reader sees."""

import math
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gensweep.analysis.wording import printable

MISSING = "n/a"
MARK = "†"  # follows a number that is within chance


class Cell(NamedTuple):
    text: str
    is_number: bool = False
    muted: bool = False
    bold: bool = False

    @property
    def is_marked(self) -> bool:
        return self.is_number and self.text.endswith(MARK)

    @property
    def unmarked(self) -> str:
        return self.text.removesuffix(MARK) if self.is_marked else self.text

    @property
    def has_signs(self) -> bool:
        """Whether its hyphens are minus signs to be typeset. Those of 1e-05 are left as a program prints them."""
        return self.is_number and "e" not in self.text


@dataclass(frozen=True)
class Table:
    name: str  # for its files
    title: str
    sentence: str
    values: pd.DataFrame  # for CSV
    header: list[str]
    rows: list[list[Cell]]
    foot: list[list[Cell]] = field(default_factory=list)  # rows below a rule
    is_compact: bool = False  # whether LaTeX is to fit it into one column of a page

    @property
    def numeric(self) -> list[bool]:
        """Which columns stand to the right."""
        return [any(row[column].is_number for row in self.rows + self.foot) for column in range(len(self.header))]


def plain_table(
    name: str, title: str, sentence: str, values: pd.DataFrame, forms: dict[str, str] | None = None
) -> Table:
    each = [(forms or {}).get(column, ".3f") for column in values.columns]
    rows = [list(map(cell, row, each)) for row in values.itertuples(index=False, name=None)]
    return Table(name, title, sentence, values, [printable(str(column)) for column in values.columns], rows)


def is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value))


def cell(value: Any, form: str = ".3f") -> Cell:
    if isinstance(value, str):
        return Cell(value if value.isprintable() else printable(value))
    if is_missing(value):
        return Cell(MISSING, muted=True)
    if isinstance(value, bool | np.bool_):
        return Cell("yes" if value else "no")
    if isinstance(value, Real):
        return Cell(str(value) if isinstance(value, Integral) else number(value, form), True)
    return Cell(printable(str(value)))


def number(value: Any, form: str = ".3f") -> str:
    return MISSING if is_missing(value) else format(float(value), f"z{form}")
