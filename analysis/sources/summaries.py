"""Rows of means among the runs, such as one below each configuration's seeds, which would pass for more runs."""

import re
from collections.abc import Hashable, Iterable

import pandas as pd

from gensweep.analysis.sources.cells import is_missing, label
from gensweep.analysis.sources.notation import looks_like_number
from gensweep.analysis.sources.roles import is_named_like_a_seed
from gensweep.analysis.wording import first_few

_AVERAGE = re.compile(r"(mean|average|avg|median|std|stdev|sd|sem)[.:]?", re.IGNORECASE)
_DESCRIBED = re.compile(rf"{_AVERAGE.pattern}|count|min|max|25%|50%|75%", re.IGNORECASE)  # as by DataFrame.describe


def without_summaries(runs: pd.DataFrame, row_labels: Iterable[pd.Series]) -> tuple[pd.DataFrame, list[str]]:
    """The other rows, and a note. `row_labels` are the columns without a name, such as pandas' index."""
    found: dict[Hashable, str] = {}
    for column in [*row_labels, *(runs[name] for name in runs if is_named_like_a_seed(name))]:
        found |= _words_among_numbers(column, _DESCRIBED)
    for _, column in runs.items():
        # A setting may be 1, 2 or "mean". But then its runs fill as many cells as the others do.
        if words := _words_among_numbers(column, _AVERAGE):
            filled = runs.map(label).ne("").sum(axis="columns")
            found |= {row: word for row, word in words.items() if filled[row] < filled.drop(list(words)).min()}
    listed = first_few((f"row {row} ({found[row]!r})" for row in runs.index if row in found), 8)
    return runs.drop(list(found)), [f"Not read as runs, as they are summaries: {listed}."] if found else []


def _words_among_numbers(column: pd.Series, pattern: re.Pattern[str]) -> dict[Hashable, str]:
    words = {
        row: label(cell) for row, cell in column.items() if isinstance(cell, str) and pattern.fullmatch(label(cell))
    }
    if not any(map(_AVERAGE.fullmatch, words.values())):
        return {}
    others = [label(cell) for cell in column.drop(list(words)) if not is_missing(cell)]
    return words if others and all(map(looks_like_number, others)) else {}
