"""Whether a group's best measure is really ahead: of the second, and of the best hyper-parameter."""

from typing import Any

import numpy as np

from gensweep.analysis.findings.sample import GroupArrays, Sample
from gensweep.analysis.statistics.counts import UndefinedStatistic
from gensweep.analysis.statistics.kendall import tau_of
from gensweep.analysis.statistics.uncertainty import percentile_interval

_WORDS = {"ahead": "is ahead of", "behind": "is behind", "undecided": "cannot be told apart from"}


def ranking(rows: list[dict[str, Any]]) -> list[str]:
    """By |τ|. Those that beat chance come first, or a measure that only three runs have would often lead."""
    scored = [row for row in rows if "tau_gap" in row]
    scored.sort(key=lambda row: (not row["beats_chance"], -abs(row["tau_gap"]), row["measure"]))
    return [row["measure"] for row in scored]


def compare(arrays: GroupArrays, first: np.ndarray, second: np.ndarray) -> dict[str, Any]:
    """|τ| of the first less |τ| of the second, on the runs that have both and in the same resamples of them."""
    sample = Sample(arrays, first, second)
    found: dict[str, Any] = {"runs": sample.runs, "outcome": "undecided"}
    try:
        for column in sample.columns:
            sample.require_order(column, sample.gap)
    except UndefinedStatistic:
        return found | {"why": "the runs that have both give no order to compare"}
    best, other = (float(tau_of(sample.counts(column, sample.gap))[0]) for column in sample.columns)
    found |= {"tau_best": best, "tau_other": other, "difference": abs(best) - abs(other)}
    if not sample.can_resample:
        return found | {"why": "the runs are too few to resample"}
    sizes = [np.abs(tau_of(sample.resampled(column, sample.gap, sample.whole))) for column in sample.columns]
    try:
        low, high = percentile_interval(sizes[0] - sizes[1])
    except UndefinedStatistic:
        return found | {"why": "they rank the gap equally well in the resamples"}
    outcome = "ahead" if low > 0 else "behind" if high < 0 else "undecided"
    return found | {"difference_low": low, "difference_high": high, "outcome": outcome}


def describe(row: dict[str, Any], group_size: int) -> str:
    def named(role: str) -> str:
        return row[role] + (f" (τ = {row[f'tau_{role}']:.2f})" if f"tau_{role}" in row else "")

    other = f"the hyper-parameter {named('other')}" if row["against"] == "rival" else named("other")
    evidence = row.get("why") or (
        f"the difference in |τ| is {row['difference']:.3f}, "
        f"with 95% interval {row['difference_low']:.3f} to {row['difference_high']:.3f}"
    )
    # On a part of the runs, these τ are not those of the group's table.
    part = f" on the {row['runs']} runs that have both," if "tau_best" in row and row["runs"] < group_size else ""
    return f"In {row['group']},{part} {named('best')} {_WORDS[row['outcome']]} {other}: {evidence}."
