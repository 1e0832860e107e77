"""Neyshabur et al.'s three tests of a capacity measure, for the groups whose axes make one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gensweep.analysis.sources.cells import is_missing, numbers
from gensweep.analysis.sources.trackers import without_prefix
from gensweep.analysis.statistics import kendall_tau
from gensweep.analysis.statistics.uncertainty import LEVEL
from gensweep.analysis.study import Group, Study
from gensweep.analysis.wording import first_few
from gensweep.traits import Traits

RISE = 0.1
JOINT = f"kl_at_sharpness_{RISE}"  # the KL where noise raises the error by RISE: the two judged together
RULES = {
    "random-labels": "A measure passes if it is larger for random labels at every size, and grows by more there from "
    "the smallest set to the largest.",
    "confusion": "A measure passes if it rises with the test error (τ > 0, one-sided p ≤ 0.05).",
    "hidden-units": "A measure passes if it falls as the layer grows (τ < 0, one-sided p ≤ 0.05).",
}
Outcome = tuple[bool | None, str]  # whether it passes, and the evidence


@dataclass(frozen=True)
class Experiment:
    test: str  # a key of RULES
    group: Group
    axis: str
    runs: pd.DataFrame  # x, noise (the share of random labels), test_error, fits (it reached its milestone)
    measures: pd.DataFrame


def experiments(study: Study) -> Iterator[Experiment]:
    for group in study.groups:
        runs = study.runs.loc[group.gap.index]
        if group.gap_is_loss and all(map(is_missing, runs.get("test_accuracy", []))):
            continue  # the tests speak of errors and labels
        counts = group.raw_hparams.nunique(dropna=False)
        varies = {without_prefix(name) for name in counts.index[counts > 1]}
        applies = {
            ("random-labels", "train_size"): "random_labels" in varies and "random_labels" in runs,
            ("confusion", "confusion_size"): True,
            ("hidden-units", "width"): "model" in runs and set(runs["model"]) == {"shallow"},
        }
        for (test, axis), holds in applies.items():
            if holds and axis in varies and {axis, "test_accuracy", "state"} <= set(runs):
                yield Experiment(test, group, axis, _design(runs, test, axis), _with_joint(study, group, runs))


def judge_capacity(study: Study) -> Iterator[dict[str, Any]]:
    """Only runs that reached their milestone count."""
    traits = study.traits | {JOINT: Traits("rises")}
    for experiment in experiments(study):
        runs, test = experiment.runs[experiment.runs.fits], experiment.test
        unmet = _unmet_premise(test, runs)
        for measure, values in experiment.measures.items():
            known = runs.assign(value=values[runs.index]).dropna(subset="value")
            passes, evidence = (None, unmet) if unmet else _judge(test, traits.get(str(measure)), known)
            row = {"group": experiment.group.name, "test": test, "measure": measure, "runs": len(known)}
            yield row | {"passes": passes, "evidence": evidence}


def summarise_capacity(results: pd.DataFrame, most_names: int = 30) -> Iterator[str]:
    for (group, test), rows in results.groupby(["group", "test"], sort=False):
        judged = rows.dropna(subset="passes")
        heading = f"The {test} test in {group}" if results.group.nunique() > 1 else f"The {test} test"
        if judged.empty:
            yield f"{heading} cannot be judged: {rows.evidence.iloc[0]}."
        else:
            passed = judged.measure[judged.passes]
            yield f"{heading} is passed by {len(passed)} of {len(judged)}: {first_few(passed, most_names) or 'none'}."


def _design(runs: pd.DataFrame, test: str, axis: str) -> pd.DataFrame:
    x = numbers(runs[axis])
    if axis == "train_size" and "train_examples" in runs:
        x = x.fillna(numbers(runs["train_examples"]))  # null is the whole set
    noise = numbers(runs["random_labels"]) if test == "random-labels" else 0.0
    columns = {"x": x, "noise": noise, "test_error": 1 - numbers(runs["test_accuracy"])}
    return pd.DataFrame(columns | {"fits": runs["state"] == "converged"}).dropna()


def _with_joint(study: Study, group: Group, runs: pd.DataFrame) -> pd.DataFrame:
    if study.noise_curves.empty:
        return group.measures
    crossings = {run_id: _kl_at_rise(curve) for run_id, curve in study.noise_curves.groupby("run_id")}
    return group.measures.assign(**{JOINT: runs["run_id"].map(crossings).astype(float)})


def _kl_at_rise(curve: pd.DataFrame) -> float:
    rises, kls = curve["error_rise"].to_numpy(), np.log(curve["kl"].to_numpy())
    past = int((rises > RISE).argmax())
    return float(np.exp(np.interp(RISE, rises[past - 1 : past + 1], kls[past - 1 : past + 1]))) if past else np.nan


def _unmet_premise(test: str, runs: pd.DataFrame) -> str | None:
    if runs.x.nunique() < 2:
        return "under two sizes have a run that reached its milestone"
    if test == "hidden-units" and not (falls := _rises(runs.test_error, runs.x, -1))[0]:
        return f"the test error is not seen to fall as the layer grows ({falls[1]})"
    return None


def _judge(test: str, traits: Traits | None, runs: pd.DataFrame) -> Outcome:
    if traits and traits.direction == "falls":
        return None, "it does not measure capacity: a larger value means a simpler network"
    if test == "random-labels":
        return _tells_labels_apart(runs, traits)
    return _rises(runs.value, runs.test_error, 1) if test == "confusion" else _rises(runs.value, runs.x, -1)


def _rises(values: pd.Series, against: pd.Series, sign: int) -> Outcome:
    from scipy.stats import kendalltau  # slow to import, and seldom needed

    if len(values) < 4:
        return None, "under four runs have a value"
    if values.nunique() < 2 or against.nunique() < 2:
        return False, "it does not vary"
    p = kendalltau(values, against, alternative="greater" if sign > 0 else "less").pvalue
    return bool(p <= LEVEL), f"τ = {kendall_tau(values.to_numpy(), against.to_numpy()):.2f}, p = {p:.2g}"


def _tells_labels_apart(runs: pd.DataFrame, traits: Traits | None) -> Outcome:
    """By the medians over seeds, for the least and the greatest share of random labels."""
    medians = runs.groupby(["x", "noise"]).value.median().unstack()
    if medians.shape[1] < 2 or len(both := medians.iloc[:, [0, -1]].dropna().to_numpy()) < 2:
        return None, "under two sizes have a value for both kinds of label"
    larger = int((both[:, 1] > both[:, 0]).sum())
    is_larger = larger == len(both)
    unlogged = np.exp(both - both.max())  # growth is that of the capacity, not of its log
    is_faster = _grows_faster(unlogged if traits and traits.is_logarithm else both)
    growth = "grows faster there" if is_faster else "does not grow faster there"
    if traits is None and is_larger and not is_faster and _grows_faster(unlogged):
        growth += ", unless it is a logarithm, which it does not declare"
    return is_larger and is_faster, f"larger for random labels at {larger} of {len(both)} sizes; {growth}"


def _grows_faster(capacities: np.ndarray) -> bool:
    true, random = capacities[-1] - capacities[0]
    return bool(random > max(true, 0))
