"""What a particular study, such as the thesis, adds to a report after the general sections."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from gensweep.analysis.output.figures.plot import Plot
from gensweep.analysis.output.tables.table import Cell, Table


@dataclass(frozen=True)
class Printed:
    """A passage for the terminal."""

    title: str
    tables: list[tuple[list[str], list[list[Cell]]]]  # the header and the rows of each
    names: int  # how many of their columns, from the left, hold names
    sentences: list[str]


@dataclass(frozen=True)
class Appendix:
    links: dict[str, str] = field(default_factory=dict)  # the title of each section, by its id
    template: str = ""  # the sections, in Jinja; it sees the page's variables
    parts: dict[str, Any] = field(default_factory=dict)  # for the template
    tables: list[Table] = field(default_factory=list)
    figures: list[Plot] = field(default_factory=list)
    numbers: dict[str, pd.DataFrame] = field(default_factory=dict)  # by the name of their CSV file
    printed: list[Printed] = field(default_factory=list)
