"""Where a measure has the wrong sign, and which measures say nothing new."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from gensweep.analysis.findings.corrections import is_beyond_chance
from gensweep.analysis.findings.leaders import ranking
from gensweep.analysis.statistics.near_copies import NEAR_COPY, near_copies
from gensweep.analysis.wording import counted, listed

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


def _contradicts(part: Row, tau: float) -> bool:
    return bool(is_beyond_chance(part["granulated_tau_p_adjusted"]) and part["granulated_tau"] * tau < 0)


def mark_near_copies(statistics: list[Row], measures: dict[str, np.ndarray]) -> None:
    """Fill in one group's `near_copy_of`."""
    names = ranking(statistics)
    found = near_copies(np.array([measures[name] for name in names])) if names else {}
    originals = {names[copy]: names[original] for copy, original in found.items()}
    for row in statistics:
        row["near_copy_of"] = originals.get(row["measure"], "")


def describe_wrong_signs(statistics: pd.DataFrame, by_hparam: pd.DataFrame, group: str) -> str:
    """A sentence or two on the group's wrong signs, the best measure's first; empty if there are none."""
    rows = _best_first(statistics[(statistics.group == group) & (statistics.wrong_sign_along != "")])
    if rows.empty:
        return ""
    first, rest = rows.iloc[0], rows.iloc[1:]
    parts = by_hparam[(by_hparam.group == group) & (by_hparam.measure == first.measure)].to_dict("records")
    worst = min(
        (part for part in parts if _contradicts(part, first.tau_gap)),
        key=lambda part: part["granulated_tau"] * first.tau_gap,
    )
    sentence = (
        f"In {group}, {first.measure} has the wrong sign along {worst['hparam']}: its τ is {first.tau_gap:.2f} "
        f"overall, but {worst['granulated_tau']:.2f} between runs that differ only in {worst['hparam']}."
    )
    if rest.empty:
        return sentence
    others = [f"{row.measure} (along {row.wrong_sign_along.replace(',', ', ')})" for row in rest.itertuples()]
    return f"{sentence} The sign also flips for {listed(others)}."


def describe_near_copies(statistics: pd.DataFrame, group: str) -> str:
    """A sentence or two on the group's near copies, those of the best measures first; empty if there are none."""
    rows = _best_first(statistics[statistics.group == group])
    copies = rows[rows.near_copy_of != ""].groupby("near_copy_of").measure.agg(list)
    clauses = [
        f"{listed(names)} {'is a near copy' if len(names) == 1 else 'are near copies'} of {original}"
        for original in rows.measure
        if (names := copies.get(original))
    ]
    if not clauses:
        return ""
    sentence = f"In {group}, {'; '.join(clauses[:3])} (rank correlation of at least {NEAR_COPY}, with either sign)."
    if len(clauses) <= 3:
        return sentence
    return f"{sentence} In all, {sum(map(len, copies))} of the {counted(len(rows), 'measure')} are near copies."


def _best_first(rows: pd.DataFrame) -> pd.DataFrame:
    ordered = rows.assign(strength=rows.tau_gap.abs())
    return ordered.sort_values(["beats_chance", "strength", "measure"], ascending=[False, False, True])
