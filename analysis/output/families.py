"""Measures by family, so that a page with many of them still reads."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd

from gensweep.analysis.output.rows import best_first
from gensweep.analysis.output.tables.compact import MOST_MEASURES
from gensweep.analysis.output.tables.scores import group_table
from gensweep.analysis.output.tables.table import Table, number
from gensweep.analysis.sources.traits import family_of_column
from gensweep.analysis.study import Study
from gensweep.analysis.wording import counted
from gensweep.format.versions import CODE

_OTHERS = "Other measures"


@dataclass(frozen=True)
class Family:
    title: str
    outline: str  # what shows while its table is folded
    table: Table


def by_family(study: Study, statistics: pd.DataFrame) -> list[Family]:
    """Of one group, the best measure's family first. Empty if the measures are few, or no two are known to be kin."""
    ranked = best_first(statistics)
    titles = _titles(study, list(ranked.measure))
    sizes = Counter(titles)
    has_kin = any(size > 1 for title, size in sizes.items() if title != _OTHERS)
    if len(ranked) <= MOST_MEASURES or len(sizes) < 2 or not has_kin:
        return []
    return [
        Family(str(title), _outline(rows), group_table("family", str(title), rows, rivals=rows[:0]))
        for title, rows in ranked.groupby(pd.Series(titles, ranked.index), sort=False)
    ]


def _titles(study: Study, columns: list[str]) -> list[str]:
    # Only a store records settings, and it names a measure's columns `measure[key=value]`.
    stored = {column: column.partition("[")[0] for column in columns if column in study.measure_settings}
    variants = Counter(stored.values())

    def title(column: str) -> str:
        is_users = CODE in study.measure_settings.get(column, {})
        if not is_users and (family := family_of_column(column)):
            return f"Built-in measures of the family “{family}”"
        if column in stored and variants[stored[column]] > 1:
            return f"Variants of {stored[column]}"
        return _OTHERS

    return list(map(title, columns))


def _outline(ranked: pd.DataFrame) -> str:
    measures, best = counted(len(ranked), "measure"), ranked.iloc[0]
    if not best.beats_chance:
        return f"{measures}, none beyond chance"
    leader = f"{best.measure}, with τ = {number(best.tau_gap, '.2f')}"
    return f"{measures}, {ranked.beats_chance.sum()} beyond chance; the best is {leader}"
