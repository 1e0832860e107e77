"""What `examine` finds: the tables, and the meaning of each column. docs/statistics.md has the definitions.

A null is NaN, and its row's `reason` says why. Text columns are never null. Groups and measures keep the study's order.
"""

from dataclasses import dataclass

import pandas as pd

Columns = dict[str, tuple[str, str]]  # name → (dtype, meaning)


def _with_interval(name: str, meaning: str) -> Columns:
    return {
        name: ("float", meaning),
        f"{name}_low": ("float", "the lower end of its 95% interval"),
        f"{name}_high": ("float", "the upper end"),
    }


def _corrected(*names: str) -> Columns:
    return {f"{name}_p_adjusted": ("float", f"`{name}_p` corrected for the number tried, as τ's is") for name in names}


def _estimate(name: str, meaning: str) -> Columns:
    return {
        **_with_interval(name, meaning),
        f"{name}_chance": ("float", "its chance level: the 95th percentile of its size with the measure shuffled"),
        f"{name}_p": ("float", "its permutation p-value; two-sided for a τ"),
    }


STATISTICS: Columns = {
    "group": ("str", "the group"),
    "measure": ("str", "the measure; among the rivals, the hyper-parameter"),
    "runs": ("int", "how many runs the row used"),
    "configurations": ("int", "how many configurations those runs have"),
    **_estimate("ncmi_min", "the least NCMI over `hparams`"),
    **_estimate("ncmi_mean", "the mean NCMI over `hparams`"),
    **_estimate("tau_gap", "Kendall's τ-a against the gap"),
    "tau_gap_p_adjusted": ("float", "`tau_gap_p` corrected for the number of measures (or rivals) and of groups"),
    "beats_chance": ("bool", "whether `tau_gap_p_adjusted` is at most 0.05"),
    **_estimate("granulated_tau", "τ over pairs that differ in one hyper-parameter, averaged over `hparams`"),
    "tau_tse_ema": ("float", "τ against tse_ema"),
    "tau_tse_ema_low": ("float", "the lower end of its 95% interval"),
    "tau_tse_ema_high": ("float", "the upper end"),
    "runs_tse_ema": ("int", "how many of the runs have a tse_ema too"),
    "sign_error_mean": ("float", "robust sign error: the mean over environments"),
    "sign_error_p90": ("float", "its 90th percentile"),
    "sign_error_max": ("float", "its worst"),
    "environments": ("int", "how many environments those three rest on"),
    "hparams": ("str", "the hyper-parameters that vary among the runs, joined by commas"),
    "reason": ("str", "why a number is null or not to be trusted, as `topic: why; topic: why`"),
    "ncmi_method": ("str", "`ordered_pairs` or `as_published`"),
    "direction": ("str", "`rises` or `falls`, as the measure is declared to when the gap grows; empty if it is not"),
    "against_direction": ("bool", "whether it beats chance with a τ of the other sign"),
    "sees_test_set": ("bool", "whether it is declared to read test examples"),
    **_corrected("ncmi_min", "ncmi_mean", "granulated_tau"),
    **_with_interval(
        "partial_rho", "its rank correlation with the gap, once the hyper-parameters' effects are removed"
    ),
    "partial_rho_p": ("float", "its two-sided p-value"),
    **_corrected("partial_rho"),
    "adds_to_hparams": ("bool", "whether `partial_rho_p_adjusted` is at most 0.05"),
    "beyond": ("str", "the columns that `partial_rho` allows for besides the hyper-parameters, joined by commas"),
    "wrong_sign_along": ("str", "the hyper-parameters along which it clearly goes against its τ, joined by commas"),
    "near_copy_of": ("str", "a better measure that ranks the runs almost as it does, or in reverse; else empty"),
}

BY_HPARAM: Columns = {
    "group": ("str", "the group"),
    "measure": ("str", "the measure"),
    "hparam": ("str", "a hyper-parameter that varies among the measure's runs"),
    "runs": ("int", "how many runs have the measure"),
    **_estimate("ncmi", "NCMI given the hyper-parameter"),
    **_estimate("granulated_tau", "τ over the pairs that differ in this hyper-parameter only"),
    "pairs": ("int", "how many such pairs there are"),
    "reason": ("str", "as in the statistics"),
    **_corrected("ncmi", "granulated_tau"),
    "matched_by_bins": ("bool", "whether those pairs agree in some other hyper-parameter only to within its bin"),
}

BASELINES: Columns = {
    "group": ("str", "the group"),
    "runs": ("int", "how many of its runs have a prediction"),
    **_with_interval("tau_hparams", "τ between the gap and what the hyper-parameters together predict for it"),
    "reason": ("str", "as in the statistics"),
}

CEILINGS: Columns = {
    "group": ("str", "the group"),
    "ceiling": ("float", "the τ that a measure could expect if it knew each configuration's true gap"),
    "seed_share": ("float", "the share of the gap's variance that lies between seeds of one configuration"),
    "test_set_share": ("float", "the share that sampling the test set could explain; part of `seed_share`, not added"),
    "noise_dominates": ("bool", "whether noise takes over half of a perfect measure's τ, and no τ contradicts that"),
    "noise_from": ("str", "what `ceiling` rests on: `seeds`, or `test_set` if there are too few; empty if it is null"),
    "sentence": ("str", "the ceiling in words; empty if it is null"),
    "reason": ("str", "as in the statistics"),
}

NEXT_RUNS: Columns = {
    "group": ("str", "the group"),
    "advice": ("str", "`settled`, `run_more`, `too_close`, `near_copy`, `nothing_beats_chance` or `no_forecast`"),
    "best": ("str", "the best measure; empty if none beats chance"),
    "other": ("str", "the next measure but for near copies that do as well, or else such a copy; empty if none"),
    "configurations": ("int", "how many the group has"),
    "configurations_needed": ("Int64", "about how many in all would probably show `to_show`"),
    "seeds_needed": ("Int64", "about how many seeds of each present configuration would do that instead"),
    "to_show": ("float", "the true lead in |τ| that those two assume; where nothing beats chance, the true τ"),
    "sentence": ("str", "the advice in words"),
}

LEADERS: Columns = {
    "group": ("str", "the group"),
    "against": ("str", "`second` (the next measure), `rival` (the best hyper-parameter) or `all_hparams`"),
    "best": ("str", "the measure of largest |τ| against the gap; those that beat chance come first"),
    "other": ("str", "what it is compared with"),
    "runs": ("int", "how many runs have both"),
    "tau_best": ("float", "τ of `best` on those runs"),
    "tau_other": ("float", "τ of `other` on those runs"),
    "difference": ("float", "|tau_best| − |tau_other|"),
    "difference_low": ("float", "the lower end of its paired 95% interval"),
    "difference_high": ("float", "the upper end"),
    "outcome": ("str", "`ahead`, `behind` or `undecided`, by that interval"),
    "sentence": ("str", "the comparison in words, by the fair difference where there is one"),
    **_with_interval("fair_difference", "`difference` on the pairs that `other` orders; not given against a measure"),
    "fair_outcome": ("str", "`outcome` by that interval; against a measure, `outcome` itself"),
}

VERDICTS: Columns = {
    "group": ("str", "the group"),
    "verdict": ("str", "the thesis's claim"),
    "holds": ("boolean", "whether it holds; NA where it cannot be judged"),
    "sentence": ("str", "the verdict with its evidence"),
    "opposite_sign": ("bool", "whether it holds with a τ whose sign is the opposite of what the hypothesis predicts"),
}

CAPACITY_TESTS: Columns = {
    "group": ("str", "the group"),
    "test": ("str", "`random-labels`, `confusion` or `hidden-units`"),
    "measure": ("str", "the measure"),
    "runs": ("int", "the runs that reached their milestone and have a value"),
    "passes": ("boolean", "whether it passes; NA where it cannot be judged"),
    "evidence": ("str", "what that rests on"),
}

TRAJECTORIES: Columns = {
    "group": ("str", "the group"),
    "measure": ("str", "the measure"),
    "epoch": ("Int64", "the epoch after which it was taken; NA in a milestone's row"),
    "milestone": ("str", "the milestone at which it was taken, such as `loss=0.1`; empty in an epoch's row"),
    "runs": ("int", "how many runs the row used"),
    "configurations": ("int", "how many configurations those runs have"),
    "stopped": ("Int64", "how many of them stopped before the epoch, and stand with their final value"),
    "never_reached": ("Int64", "how many of the group's runs are known never to have reached the milestone"),
    **_estimate("tau_gap", "Kendall's τ-a against the final gap"),
    "tau_gap_p_adjusted": ("float", "`tau_gap_p` corrected for the snapshots, the measures and the groups"),
    "beats_chance": ("bool", "whether `tau_gap_p_adjusted` is at most 0.05"),
    "share_of_training": ("float", "the share of the group's epochs that it takes to get this far"),
    "passed_over": ("bool", "whether too few runs have a value for it to be judged, or to take part in an onset"),
    "reason": ("str", "as in the statistics"),
}

ONSETS: Columns = {
    "group": ("str", "the group"),
    "measure": ("str", "the measure"),
    "epoch": ("Int64", "the first from which τ stays beyond chance, with one sign; NA if there is none"),
    **{name: TRAJECTORIES[name] for name in ("share_of_training", "tau_gap", "tau_gap_low", "tau_gap_high")},
    "runs": ("Int64", "how many runs have a value at that epoch"),
    "stopped": TRAJECTORIES["stopped"],
    "epochs_looked_at": ("int", "at how many epochs the measure was taken, and not passed over"),
    "reason": ("str", "as in the statistics"),
}


@dataclass(frozen=True)
class ThesisTable:
    """One of the thesis's tables."""

    name: str  # unique, of a-z, 0-9 and _ only, so safe in a file name
    title: str
    frame: pd.DataFrame  # to be shown as it is, without its index; the first column labels the rows
    reading: str


@dataclass(frozen=True)
class Findings:
    statistics: pd.DataFrame  # STATISTICS: a row a group and measure
    rivals: pd.DataFrame  # STATISTICS: a row a group and hyper-parameter that varies in it
    by_hparam: pd.DataFrame  # BY_HPARAM: a row a group, measure and hyper-parameter
    leaders: pd.DataFrame  # LEADERS: up to three rows a group
    tables: list[ThesisTable]  # those that the study has the columns for
    verdicts: pd.DataFrame  # VERDICTS: a row a group and verdict; empty without tse_ema
    capacity_tests: pd.DataFrame  # CAPACITY_TESTS: a row a group, test and measure; mostly empty
    summary: list[str]  # a few plain sentences
    trajectories: pd.DataFrame  # TRAJECTORIES: a row a group, measure and snapshot
    onsets: pd.DataFrame  # ONSETS: a row a group and measure that was taken at snapshots
    baselines: pd.DataFrame  # BASELINES: a row a group
    ceilings: pd.DataFrame  # CEILINGS: a row a group
    next_runs: pd.DataFrame  # NEXT_RUNS: a row a group


def frame(rows: list[dict], columns: Columns) -> pd.DataFrame:
    """The rows with every column in its type, even when there are none."""
    return pd.DataFrame(
        {name: pd.Series([row.get(name) for row in rows], dtype=dtype) for name, (dtype, _) in columns.items()}
    )


def remarks(reason: str) -> dict[str, str]:
    """A `reason` cell by topic: a statistic such as tau_gap or ncmi, its interval, `intervals` or `chance`."""
    return {topic: why for topic, _, why in (part.partition(": ") for part in reason.split("; ") if part)}


def reason(by_topic: dict[str, str]) -> str:
    # A user's column name may hold the separator.
    return "; ".join(f"{topic}: {why.replace('; ', ', ')}" for topic, why in by_topic.items())
