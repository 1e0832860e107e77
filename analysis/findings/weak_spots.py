"""Where a measure has the wrong sign, and which measures say nothing new."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from gensweep.analysis.findings.corrections import is_beyond_chance
from gensweep.analysis.findings.leaders import ranking
from gensweep.analysis.statistics.near_copies import near_copies

Row = dict[str, Any]


def mark_wrong_signs(statistics: list[Row], by_hparam: list[Row]) -> None:
    """Fill in one group's `wrong_sign_along`. Both signs must be beyond chance, or there is nothing to contradict."""
    taus = {row["measure"]: row["tau_gap"] for row in statistics if row["beats_chance"]}
    along = defaultdict(list)
    for part in by_hparam:
        if part["measure"] in taus and _contradicts(part, taus[part["measure"]]):
            along[part["measure"]].append(part["hparam"])
    for row in statistics:
        row["wrong_sign_along"] = ",".join(along[row["measure"]])


def _contradicts(part: Row | pd.Series, tau: float) -> bool:
    """Pairs that are matched by bins cannot say which of the hyper-parameters has the wrong sign."""
    if part["matched_by_bins"]:
        return False
    return bool(is_beyond_chance(part["granulated_tau_p_adjusted"]) and part["granulated_tau"] * tau < 0)


def mark_near_copies(statistics: list[Row], measures: dict[str, np.ndarray]) -> None:
    """Fill in one group's `near_copy_of`."""
    names = ranking(statistics)
    found = near_copies(np.array([measures[name] for name in names])) if names else {}
    originals = {names[copy]: names[original] for copy, original in found.items()}
    for row in statistics:
        row["near_copy_of"] = originals.get(row["measure"], "")


def describe_wrong_sign(row: pd.Series, by_hparam: pd.DataFrame) -> str:
    """The plainest wrong sign of a row of the statistics that has some."""
    parts = by_hparam[(by_hparam.group == row.group) & (by_hparam.measure == row.measure)]
    wrong = [part for _, part in parts.iterrows() if _contradicts(part, row.tau_gap)]
    worst = max(wrong, key=lambda part: abs(part.granulated_tau))
    where = f"In {row.group}, " if by_hparam.group.nunique() > 1 else ""
    return (
        f"{where}{row.measure} has the wrong sign along {worst.hparam}: its τ is {row.tau_gap:.2f} overall, "
        f"but {worst.granulated_tau:.2f} between runs that differ only in {worst.hparam}."
    )
