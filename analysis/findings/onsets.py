"""When a measure begins to predict: the first epoch from which its τ stays beyond chance, with one sign."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import pandas as pd

from gensweep.analysis.findings.schema import reason, remarks
from gensweep.analysis.wording import counted, first_few

_AT_ONSET = ("epoch", "share_of_training", "runs", "stopped", "tau_gap", "tau_gap_low", "tau_gap_high")


def find_onset(rows: list[dict[str, Any]], final: dict[str, Any] | None) -> dict[str, Any]:
    """From a measure's rows of the trajectories, in order, and its row of the statistics if it has one."""
    taken = [row for row in rows if "epoch" in row]
    epochs = [row for row in taken if not row["passed_over"]]
    onset = {"group": rows[0]["group"], "measure": rows[0]["measure"], "epochs_looked_at": len(epochs)}
    if taken and not epochs:
        return onset | {"reason": reason({"epoch": "too few runs have a value at any epoch"})}
    if why := _why_none(epochs, final):
        return onset | {"reason": reason({"epoch": why})}
    *_, first = takewhile(lambda row: _agrees(row, epochs[-1]), reversed(epochs))
    caveats = {topic: why for topic, why in remarks(first["reason"]).items() if topic != "tau_gap"}
    return onset | {name: first.get(name) for name in _AT_ONSET} | {"reason": reason(caveats)}


def _agrees(row: dict[str, Any], last: dict[str, Any]) -> bool:
    return row["beats_chance"] and row["tau_gap"] * last["tau_gap"] > 0


def _why_none(epochs: list[dict[str, Any]], final: dict[str, Any] | None) -> str:
    if not epochs:
        return "it was taken at milestones only"
    beyond = [row["epoch"] for row in epochs if row["beats_chance"]]
    if not beyond:
        return "beyond chance only at the end" if final and final["beats_chance"] else "beyond chance at no epoch"
    if not epochs[-1]["beats_chance"]:
        return f"beyond chance at epoch {beyond[-1]}, but not at {epochs[-1]['epoch']}"
    if final and not _agrees(final, epochs[-1]):
        end = "with the other sign at the end" if final["beats_chance"] else "not at the end"
        return f"beyond chance at epoch {beyond[-1]}, but {end}"
    return ""


def earliest_first(onsets: pd.DataFrame) -> pd.DataFrame:
    """Of two that begin together, the stronger comes first."""
    keyed = onsets.assign(weakness=-onsets.tau_gap.abs())
    return onsets.loc[keyed.sort_values(["epoch", "weakness", "measure", "group"]).index]


def summarise_onsets(
    onsets: pd.DataFrame, trajectories: pd.DataFrame, sizes: dict[str, int], gap: str
) -> Iterator[str]:
    """`sizes` are the groups' numbers of runs."""
    trajectories = trajectories[~trajectories.passed_over]
    timed = onsets[onsets.epochs_looked_at > 0]
    found, in_groups = earliest_first(timed.dropna(subset="epoch")), onsets.group.nunique() > 1
    measures, epochs = counted(timed.measure.nunique(), "measure"), counted(trajectories.epoch.nunique(), "epoch")
    if len(found):
        top = found.iloc[0]
        details = [f"τ = {top.tau_gap:.2f}"]
        if top.runs < sizes[top.group]:
            details.append(f"on {top.runs} of the {sizes[top.group]} runs")
        if pd.notna(top.share_of_training):
            details.append(f"after {percent(top.share_of_training)} of the training")
        if pd.notna(top.stopped) and top.stopped:
            details.append(f"when {top.stopped} of {top.runs} runs had stopped")
        yield (
            f"The earliest to predict the {final_gap(gap)} is {top.measure}{f' in {top.group}' if in_groups else ''}: "
            f"it stays beyond chance from epoch {top.epoch} on ({', '.join(details)}). "
            f"Allowing for the {epochs} looked at, there is such an epoch{' in some group' if in_groups else ''} "
            f"for {found.measure.nunique()} of {measures}."
        )
    elif trajectories.dropna(subset="epoch").tau_gap.notna().any():
        yield f"No measure stays beyond chance from some epoch on, allowing for the {measures} and {epochs} looked at."
    beyond = trajectories[trajectories.beats_chance]
    passing = beyond[(beyond.milestone == "") & ~beyond.measure.isin(found.measure)]
    if len(passing):
        yield f"Beyond chance at some epoch, but not from there to the end: {first_few(passing.measure.unique(), 6)}."
    for milestone in trajectories.milestone[trajectories.milestone != ""].unique():
        names = first_few(beyond.measure[beyond.milestone == milestone].unique(), 6) or "no measure"
        yield f"Beyond chance{' in some group' if in_groups else ''} on reaching {milestone}: {names}."


def final_gap(column: str) -> str:
    return "final gap" if column == "gap" else f"final gap (here {column})"


def percent(share: float) -> str:
    """Never rounded to none or to all of the training."""
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{min(share, 0.999):.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"
