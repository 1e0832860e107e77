"""The one rule for beyond chance: a p-value, corrected for the number tried, of at most 0.05."""

from typing import Any

import numpy as np

from gensweep.analysis.statistics.uncertainty import LEVEL, holm


def correct(rows: list[dict[str, Any]], statistics: tuple[str, ...], groups: int) -> None:
    """Give one group's rows a `_p_adjusted` for each statistic: Holm's over the rows, times the number of groups."""
    for name in statistics:
        adjusted = holm(np.array([row.get(f"{name}_p", np.nan) for row in rows], dtype=float))
        for row, p in zip(rows, np.minimum(1, adjusted * groups), strict=True):
            row[f"{name}_p_adjusted"] = p


def is_beyond_chance(p_adjusted: Any) -> Any:
    """For one value or a column. What could not be tested has not beaten chance."""
    return p_adjusted <= LEVEL + 1e-12
