"""The thesis's tables of statistics: one a group, measures × groups, and τ within each learning rate."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gensweep.analysis.findings.corrections import is_beyond_chance
from gensweep.analysis.findings.sample import GroupArrays, Sample
from gensweep.analysis.findings.schema import ThesisTable
from gensweep.analysis.sources.columns import variants
from gensweep.analysis.statistics import UndefinedStatistic
from gensweep.analysis.statistics.kendall import tau_of
from gensweep.analysis.study import Group, Study
from gensweep.analysis.thesis.verdicts import column_of
from gensweep.analysis.wording import counted, first_few

_ACROSS = {
    "ncmi_min": "Least NCMI with the gap",
    "ncmi_mean": "Mean NCMI with the gap",
    "tau_gap": "Kendall's τ against the gap",
}


def group_tables(study: Study, statistics: pd.DataFrame) -> Iterator[ThesisTable]:
    """Tables 4.1, 4.3, 4.5, 4.7 and 4.8."""
    for number, group in enumerate(study.groups, 1):
        rows = statistics[statistics.group == group.name]
        if rows.empty:
            continue
        columns = ["measure", "runs", *_ACROSS] + ([] if group.tse_ema.columns.empty else ["tau_tse_ema"])
        frame = rows[columns].reset_index(drop=True)
        yield ThesisTable(f"group_{number}", f"The measures in {group.name}", frame, _group_reading(rows))


def _group_reading(rows: pd.DataFrame) -> str:
    scored = rows.dropna(subset="tau_gap")
    if scored.empty:
        return "No measure has a τ against the gap here."
    real = scored[scored.beats_chance]
    if real.empty:
        return f"No τ against the gap is beyond chance, once the {counted(len(scored), 'measure')} tried are counted."
    best = real.sort_values("measure").sort_values("tau_gap", key=lambda tau: -tau.abs(), kind="stable").iloc[0]
    return (
        f"Beyond chance: {len(real)} of {counted(len(scored), 'measure')}; the strongest is {best.measure} "
        f"(τ = {best.tau_gap:.2f}), whose larger values go with {'larger' if best.tau_gap > 0 else 'smaller'} gaps."
    )


def across_groups(statistics: pd.DataFrame) -> Iterator[ThesisTable]:
    """Tables 4.9 to 4.11."""
    groups, measures = statistics.group.unique(), statistics.measure.unique()
    for name, title in _ACROSS.items():
        scored = statistics.dropna(subset=name)
        if len(groups) < 2 or scored.empty:
            continue
        frame = statistics.pivot(index="measure", columns="group", values=name).loc[measures, groups]
        label = "measure"
        while label in frame:  # a group may have that name
            label += "_"
        frame = frame.rename_axis(index=label, columns=None).reset_index()
        reading = _across_reading(scored.dropna(subset=f"{name}_p_adjusted"), name, len(groups))
        yield ThesisTable(f"{name}_by_group", f"{title}, by group", frame, reading)


def _across_reading(tested: pd.DataFrame, name: str, groups: int) -> str:
    if tested.empty:
        return "These values have no chance level."
    beyond = tested[is_beyond_chance(tested[f"{name}_p_adjusted"])]
    reading = f"Beyond chance, allowing for the number tried: {len(beyond)} of {counted(len(tested), 'value')}"
    if beyond.empty:
        return f"{reading}."
    times = beyond.measure.value_counts().sort_index()
    most = first_few(times.index[times == times.max()], 3)
    return f"{reading}; most often {most}, in {times.max()} of {groups} groups."


def within_learning_rates(study: Study, all_arrays: list[GroupArrays]) -> Iterator[ThesisTable]:
    """Table 4.2, for the control group, or for each group where there is none."""
    has_control = any(group.name == "control" for group in study.groups)
    for number, (group, arrays) in enumerate(zip(study.groups, all_arrays, strict=True), 1):
        variance = column_of(group, "initial_grad_variance")
        rates = variants("lr", list(group.hparams))
        if (has_control and group.name != "control") or len(rates) != 1 or isinstance(variance, UndefinedStatistic):
            continue
        frame = _by_learning_rate(group, rates[0], arrays, variance)
        scored = frame.dropna(subset="tau_gap")
        if len(scored) > 1:
            first, last = scored.to_dict("records")[0], scored.to_dict("records")[-1]
            reading = (
                f"Against the gap, τ is {first['tau_gap']:.3f} at lr {first['lr']} and {last['tau_gap']:.3f} at lr "
                f"{last['lr']}; these rest on {first['runs']} and {last['runs']} runs, and no trend is tested."
            )
            title = f"τ of initial_grad_variance within each learning rate, in {group.name}"
            yield ThesisTable(f"within_lr_{number}", title, frame, reading)


def _by_learning_rate(group: Group, lr: str, arrays: GroupArrays, variance: np.ndarray) -> pd.DataFrame:
    speed, rates = column_of(group, "tse_ema"), group.hparams[lr]
    rows = []
    for rate in rates.loc[group.raw_hparams[lr].sort_values().index].unique():
        inside = np.where(rates == rate, variance, np.nan)
        row = {"lr": f"{rate:g}" if isinstance(rate, float) else str(rate), "runs": int((~np.isnan(inside)).sum())}
        row["tau_gap"] = _tau(arrays, inside, arrays.gap)
        if not isinstance(speed, UndefinedStatistic):
            row["tau_tse_ema"] = _tau(arrays, inside, speed)
        rows.append(row)
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["lr", "runs", "tau_gap"])


def _tau(arrays: GroupArrays, values: np.ndarray, target: np.ndarray) -> float:
    sample = Sample(arrays, values, target)
    return float(tau_of(sample.counts(*sample.columns))[0]) if all(map(np.any, sample.columns)) else np.nan
