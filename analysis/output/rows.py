"""Which rows of the findings a reader sees, and in what order."""

import pandas as pd

from gensweep.analysis.study import Group


def of_group(rows: pd.DataFrame, group: Group) -> pd.DataFrame:
    return rows[rows["group"] == group.name]


def best_first(statistics: pd.DataFrame) -> pd.DataFrame:
    """By |τ|, as the leaders are chosen: those that beat chance come first, and those without a τ last."""
    keyed = statistics.assign(size=statistics.tau_gap.abs())
    order = keyed.sort_values(["beats_chance", "size", "measure"], ascending=[False, False, True]).index
    return statistics.loc[order]


def marked(measure: str, is_held_out: bool) -> str:
    return f"{measure} [test]" if is_held_out else measure
