"""Choose the best measure on half of the runs, and score it on the other half: python halves.py [runs.csv]."""

import sys
from pathlib import Path

import pandas as pd

import gensweep

HPARAMS = ["lr", "width", "depth"]


def halves(runs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The black and the white squares of the grid, so that each half has every level of every hyper-parameter."""
    is_first = sum(runs[name].rank(method="dense") - 1 for name in HPARAMS) % 2 == 0
    return runs[is_first], runs[~is_first]


def winner(rows: pd.DataFrame, statistic: str) -> str:
    """Among the measures that every run has."""
    complete = rows[rows.runs == rows.runs.max()].set_index("measure")
    return str(complete[statistic].abs().idxmax())


def scored(first: pd.DataFrame, second: pd.DataFrame, statistic: str) -> dict[str, object]:
    """The second half tests just one measure, so its p-value needs no correction for the number of measures."""
    measure = winner(first, statistic)
    chosen, held_out = (rows.set_index("measure").loc[measure] for rows in (first, second))
    tested = {name: held_out[f"{statistic}_{name}"] for name in ("low", "high", "p")}
    return {"measure": measure, "first half": chosen[statistic], "second half": held_out[statistic], **tested}


def choose_and_score(runs: pd.DataFrame) -> pd.DataFrame:
    first, second = (gensweep.evaluate(half) for half in halves(runs))
    usable = first.statistics[~first.statistics.sees_test_set]
    rows = {f"end, by {name}": scored(usable, second.statistics, name) for name in ("tau_gap", "partial_rho")}
    for epoch, early in first.trajectories[first.trajectories.measure.isin(usable.measure)].groupby("epoch"):
        later = second.trajectories[second.trajectories.epoch == epoch]
        rows[f"epoch {epoch}, by tau_gap"] = scored(early, later, "tau_gap")
    rivals = [findings.baselines.iloc[0] for findings in (first, second)]
    rows["all hyper-parameters"] = {
        "first half": rivals[0].tau_hparams,
        "second half": rivals[1].tau_hparams,
        "low": rivals[1].tau_hparams_low,
        "high": rivals[1].tau_hparams_high,
    }
    return pd.DataFrame.from_dict(rows, orient="index")


if __name__ == "__main__":
    source = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("runs.csv")
    print(choose_and_score(gensweep.load(source)).round(3).to_string(na_rep=""))
