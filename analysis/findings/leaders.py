"""Whether a group's best measure is really ahead: of the second, of the best hyper-parameter, and of them all."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gensweep.analysis.findings.sample import GroupArrays, Sample
from gensweep.analysis.statistics.counts import UndefinedStatistic, pair_counts
from gensweep.analysis.statistics.kendall import tau_of
from gensweep.analysis.statistics.uncertainty import percentile_interval

ALL_HPARAMS = "all hyper-parameters together"
_WORDS = {"ahead": "is ahead of", "behind": "is behind", "undecided": "cannot be told apart from"}


def of_group(
    arrays: GroupArrays,
    group: str,
    statistics: list[dict[str, Any]],
    rivals: list[dict[str, Any]],
    measures: dict[str, np.ndarray],
    hparams: dict[str, np.ndarray],
    predictions: np.ndarray | None,
    held_out: frozenset[str],
) -> Iterator[dict[str, Any]]:
    """A row for each comparison that the group allows. `group` is what the sentences call it."""
    if not (ranked := ranking(statistics)):
        return
    pairs = [("second", ranked[0], name, measures[name]) for name in ranked[1:2]]
    pairs += [("rival", ranked[0], name, hparams[name]) for name in ranking(rivals)[:1]]
    if predictions is not None:
        usable = next((name for name in ranked if name not in held_out), ranked[0])
        pairs.append(("all_hparams", usable, ALL_HPARAMS, predictions))
    for against, best, other, values in pairs:
        row = {"group": group, "against": against, "best": best, "other": other}
        row |= compare(arrays, measures[best], values, against)
        if any(each["beats_chance"] for each in statistics):
            yield row | {"sentence": describe(row, len(arrays.gap))}
        else:
            yield row | {"sentence": f"In {group}, no measure beats chance, so none leads."}


def ranking(rows: list[dict[str, Any]]) -> list[str]:
    """By |τ|. Those that beat chance come first, or a measure that only three runs have would often lead."""
    scored = [row for row in rows if "tau_gap" in row]
    scored.sort(key=lambda row: (not row["beats_chance"], -abs(row["tau_gap"]), row["measure"]))
    return [row["measure"] for row in scored]


def compare(arrays: GroupArrays, first: np.ndarray, second: np.ndarray, against: str = "second") -> dict[str, Any]:
    """|τ| of the first less |τ| of the second, on the runs that have both and in the same resamples of them.

    A hyper-parameter ties many pairs, which count as 0 for it alone. The fair difference leaves those pairs out.
    """
    sample = Sample(arrays, first, second)
    found: dict[str, Any] = {"runs": sample.runs, "outcome": "undecided", "fair_outcome": "undecided"}
    try:
        for column in sample.columns:
            sample.require_order(column, sample.gap)
    except UndefinedStatistic:
        return found | {"why": "the runs that have both give no order to compare"}

    def counts(column: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Summed over the cells: the observed counts, and then each resample's."""
        draws = [pair_counts(column[None], sample.gap, cells)]
        if sample.can_resample:
            draws.append(sample.resampled(column, sample.gap, cells))
        return np.concatenate([each.sum(axis=0, keepdims=True) for each in draws], axis=1)

    # A prediction that runs against the gap is no prediction, whereas a measure may be read either way.
    size: Callable[[np.ndarray], np.ndarray] = (lambda tau: np.maximum(tau, 0)) if against == "all_hparams" else np.abs
    every = [counts(column, sample.whole) for column in sample.columns]
    best, other = map(tau_of, every)
    found |= {"tau_best": float(best[0]), "tau_other": float(other[0])}
    lead = _lead(np.abs(best) - size(other))
    if against == "second":
        return found | lead | {"fair_outcome": lead["outcome"]}
    tied = [counts(column, sample.columns[1]) for column in sample.columns]
    best, other = (tau_of(all_pairs - ties) for all_pairs, ties in zip(every, tied, strict=True))
    fair = _lead(np.abs(best) - size(other))
    return found | lead | {f"fair_{name}": value for name, value in fair.items()} | {"why": fair.get("why")}


def _lead(differences: np.ndarray) -> dict[str, Any]:
    found = {"difference": float(differences[0]), "outcome": "undecided"}
    if len(differences) == 1:
        return found | {"why": "the runs are too few to resample"}
    try:
        low, high = percentile_interval(differences[1:])
    except UndefinedStatistic:
        return found | {"why": "they rank the gap equally well in the resamples"}
    outcome = "ahead" if low > 0 else "behind" if high < 0 else "undecided"
    return found | {"difference_low": low, "difference_high": high, "outcome": outcome}


def describe(row: dict[str, Any], group_size: int) -> str:
    def named(role: str) -> str:
        return row[role] + (f" (τ = {row[f'tau_{role}']:.2f})" if f"tau_{role}" in row else "")

    other = f"the hyper-parameter {named('other')}" if row["against"] == "rival" else named("other")
    # On a part of the runs, these τ are not those of the group's table.
    part = f" on the {row['runs']} runs that have both," if "tau_best" in row and row["runs"] < group_size else ""
    evidence = row.get("why") or _evidence(row)
    return f"In {row['group']},{part} {named('best')} {_WORDS[row['fair_outcome']]} {other}: {evidence}."


def _evidence(row: dict[str, Any]) -> str:
    name = "difference" if row["against"] == "second" else "fair_difference"
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    figures = f"the difference in |τ| is {value:z.3f}, with 95% interval {low:z.3f} to {high:z.3f}"
    if row["against"] == "rival":
        return f"on the pairs of runs that differ in {row['other']}, {figures}"
    return figures if abs(value - row["difference"]) < 0.005 else f"on the pairs of runs that they order, {figures}"
