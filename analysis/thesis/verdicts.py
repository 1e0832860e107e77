"""The thesis's three conclusions, as a rule that any group with its measures can be put to."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gensweep.analysis.findings.sample import GroupArrays, Sample
from gensweep.analysis.sources.columns import variants
from gensweep.analysis.statistics.counts import UndefinedStatistic
from gensweep.analysis.statistics.kendall import tau_of
from gensweep.analysis.statistics.uncertainty import chance_and_p
from gensweep.analysis.study import Group
from gensweep.analysis.wording import first_few

SIGNIFICANT = 0.01
SPEED = "speed predicts generalisation"
FLATNESS = "flatness may explain it"
TRANSFER = "gradient transfer may explain it"
_MECHANISMS = {FLATNESS: "pac_bayes_sharpness", TRANSFER: "initial_grad_variance"}


class Verdict(NamedTuple):
    holds: bool | None  # None where it cannot be judged
    evidence: str
    opposite_sign: bool = False


def column_of(group: Group, measure: str) -> np.ndarray | UndefinedStatistic:
    """The values of one of the thesis's measures, under whichever setting it was taken."""
    table = group.tse_ema if measure == "tse_ema" else group.measures
    names = variants(measure, list(table))
    if not names:
        return UndefinedStatistic(f"there is no {measure} column")
    present = [name for name in names if table[name].notna().any()]
    if len(present) > 1:
        return UndefinedStatistic(f"{measure} was taken with several settings, so choose one with --measures")
    return table[(present or names)[0]].to_numpy(float)


def judge(group: Group, arrays: GroupArrays) -> list[dict[str, Any]]:
    if group.tse_ema.columns.empty:
        return []
    speed = column_of(group, "tse_ema")
    verdicts = {SPEED: _speed(arrays, speed)}
    for verdict, measure in _MECHANISMS.items():
        if variants(measure, list(group.measures)):
            verdicts[verdict] = _mechanism(verdict, arrays, column_of(group, measure), speed, verdicts[SPEED].holds)
    words = {True: "holds", False: "is not shown", None: "cannot be judged"}
    return [
        {
            "group": group.name,
            "verdict": verdict,
            "holds": holds,
            "sentence": f"In {group.name}, “{verdict}” {words[holds]}: {evidence}.",
            "opposite_sign": opposite_sign,
        }
        for verdict, (holds, evidence, opposite_sign) in verdicts.items()
    ]


def _speed(arrays: GroupArrays, speed: np.ndarray | UndefinedStatistic) -> Verdict:
    try:
        tau, p = _test(arrays, speed)
    except UndefinedStatistic as why:
        return Verdict(None, str(why))
    return Verdict(p <= SIGNIFICANT and tau > 0, f"tse_ema has {_figures(tau, p)} against the gap")


def _mechanism(
    verdict: str,
    arrays: GroupArrays,
    values: np.ndarray | UndefinedStatistic,
    speed: np.ndarray | UndefinedStatistic,
    predicts: bool | None,
) -> Verdict:
    if not predicts:
        state = "cannot be judged" if predicts is None else "is not shown"
        return Verdict(predicts, f"it rests on speed predicting generalisation, which {state}")
    try:
        tests = _test(arrays, values), _test(arrays, values, speed)
    except UndefinedStatistic as why:
        return Verdict(None, str(why))
    positive = all(tau > 0 for tau, _ in tests)
    holds = all(p <= SIGNIFICANT for _, p in tests) and (positive or verdict == TRANSFER)
    evidence = f"{_MECHANISMS[verdict]} has {_figures(*tests[0])} against the gap and {_figures(*tests[1])} against "
    if holds and not positive:
        caveat = "a negative sign is the opposite of what the hypothesis predicts"
        return Verdict(holds, f"{evidence}tse_ema, but {caveat}", opposite_sign=True)
    return Verdict(holds, f"{evidence}tse_ema")


def _test(arrays: GroupArrays, *columns: np.ndarray | UndefinedStatistic) -> tuple[float, float]:
    """τ and p of the first column against the second, or against the gap."""
    for column in columns:
        if isinstance(column, UndefinedStatistic):
            raise UndefinedStatistic(str(column))
    sample = Sample(arrays, *map(np.asarray, columns))
    measure, target = [*sample.columns, sample.gap][:2]
    sample.require_order(measure, target, "tse_ema" if len(columns) > 1 else "the gap")
    if sample.runs < 6:  # 2/5! is above the level
        raise UndefinedStatistic("fewer than six runs can never be significant at 1%")
    taus = tau_of(sample.counts(sample.shuffled(measure), target))
    return float(taus[0]), chance_and_p(taus)[1]


def _figures(tau: float, p: float) -> str:
    return f"τ = {tau:.2f} (p {'< 0.001' if p < 0.001 else f'= {p:.3f}'})"


def summarise_verdicts(verdicts: pd.DataFrame) -> Iterator[str]:
    clauses = []
    for verdict, rows in verdicts.dropna(subset="holds").groupby("verdict", sort=False):
        held = rows[rows.holds]
        clause = f"“{verdict}” holds in {first_few(held.group, 6) or 'no group'}"
        if opposite := list(held.group[held.opposite_sign]):
            where = "" if len(opposite) == len(held) else f" in {first_few(opposite, 6)}"
            clause += f", though{where} with the opposite sign to the hypothesis"
        clauses.append(clause)
    if clauses:
        yield f"Of the thesis's verdicts, {'; '.join(clauses)}."
