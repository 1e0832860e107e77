from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gensweep.analysis import AnalysisError, evaluate
from gensweep.analysis.findings import limits, remarks
from tests.analysis import obvious


def grid(seeds=1, lrs=4, seed=0):
    runs = pd.DataFrame(product(range(lrs), range(3), range(seeds)), columns=["lr", "width", "seed"])
    random = np.random.default_rng(seed)
    runs["gap"] = (0.2 + 0.06 * runs.lr - 0.02 * runs.width + random.normal(0, 0.015, len(runs))).round(2)
    runs["m"] = (runs.gap + random.normal(0, 0.05, len(runs))).round(2)
    return runs


def found(runs, measures=("m",), **flags):
    return evaluate(runs, measures=measures, **{"hparams": ["lr", "width"]} | flags)


def test_an_incomplete_grid_with_seeds_ties_and_holes_gives_the_obvious_numbers():
    runs = grid(seeds=6).query("not (lr == 1 and width == 2)").sample(frac=0.9, random_state=0).reset_index(drop=True)
    runs.loc[:4, "m"] = np.nan, np.nan, np.inf, np.inf, -np.inf
    findings = found(runs, test_size=10_000)
    row, used = findings.statistics.iloc[0], runs.dropna()
    arrays = list(used.m), list(used.gap), list(zip(used.lr, used.width, strict=True))
    taus = [obvious.granulated_tau(*arrays, hparam) for hparam in (0, 1)]
    errors = obvious.sign_errors(*arrays, 10_000)
    assert (row.runs, row.configurations, row.environments) == (len(runs) - 2, 11, len(errors))
    assert 0 < len(errors) < 25  # some environments are too light
    assert list(findings.by_hparam.granulated_tau) == pytest.approx(taus)
    assert list(findings.by_hparam.ncmi) == pytest.approx([obvious.ncmi(*arrays[:2], used[h]) for h in ("lr", "width")])
    assert (row.tau_gap, row.granulated_tau) == pytest.approx((obvious.tau(*arrays[:2]), np.mean(taus)))
    expected = np.mean(errors), np.percentile(errors, 90), max(errors)
    assert (row.sign_error_mean, row.sign_error_p90, row.sign_error_max) == pytest.approx(expected)


@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 999), seeds=st.sampled_from([1, 2]))
def test_row_order_and_increasing_transforms_change_nothing(seed, seeds):
    runs = grid(seeds, seed=seed).assign(other=lambda runs: runs.m.round(1).mask(runs.index == 3))
    changed = runs.assign(m=np.exp(9 * runs.m)).sample(frac=1, random_state=seed)
    first, second = found(runs, ["m", "other"]), found(changed, ["m", "other"])
    for table in "statistics", "rivals", "by_hparam", "leaders":
        pd.testing.assert_frame_equal(getattr(first, table), getattr(second, table), check_exact=True)


def test_negating_a_measure_flips_tau_and_leaves_ncmi():
    rows = found(grid(seeds=2).assign(minus=lambda runs: -runs.m), ["m", "minus"]).statistics
    plus, minus = rows.iloc[0], rows.iloc[1]
    for name in "tau_gap", "granulated_tau":
        assert (plus[name], plus[f"{name}_low"]) == pytest.approx((-minus[name], -minus[f"{name}_high"]))
    same = [name for name in rows if name.startswith(("ncmi_mi", "ncmi_mea")) or name.endswith(("_p", "_chance"))]
    assert list(plus[same]) == pytest.approx(list(minus[same]))


def test_a_tiny_group_has_an_exact_p_value_and_no_interval():
    runs = pd.DataFrame({"lr": range(6), "gap": [1, 2, 3, 4, 5, 6], "m": [2, 1, 3, 4, 6, 5]})
    row = found(runs, hparams="lr").statistics.iloc[0]
    assert row.tau_gap_p == pytest.approx(stats.kendalltau(runs.m, runs.gap, method="exact").pvalue)
    assert np.isnan(row.tau_gap_low)
    assert "fewer than 8 runs" in remarks(row.reason)["intervals"]


@pytest.mark.parametrize(
    ("change", "column", "topic", "why"),
    [
        (lambda runs: runs.assign(m=1.0), "tau_gap", "tau_gap", "measure is the same"),
        (lambda runs: runs.assign(gap=0.1), "ncmi_min", "ncmi", "gap is the same"),
        (lambda runs: runs.assign(m=runs.m.where(runs.index == 0)), "granulated_tau", "granulated_tau", "fewer than"),
        (lambda runs: runs.assign(gap=runs.lr / 9), "granulated_tau", "granulated_tau", "width, as the gap is the"),
        (lambda runs: runs.query("lr == width"), "granulated_tau", "granulated_tau", "differ in it alone"),
        (
            lambda runs: runs.assign(gap=runs.index, m=runs.index),
            "tau_gap_low",
            "tau_gap_interval",
            "resamples all agree",
        ),
        (lambda runs: runs.query("seed == 0"), "ncmi_mean_low", "ncmi", "under 6 runs"),
        (lambda runs: runs, "sign_error_mean", "sign_error", "12 effective pairs"),
        (lambda runs: runs.assign(gap=100 * runs.gap), "sign_error_mean", "sign_error", "from 0 to 1"),
    ],
)
def test_what_is_undefined_is_null_with_its_reason(change, column, topic, why):
    row = found(change(grid(seeds=2)), test_size=10_000).statistics.iloc[0]
    assert np.isnan(row[column])
    assert why in remarks(row.reason)[topic]


def test_text_is_a_rival_only_when_it_has_two_values():
    runs = grid().assign(width=lambda runs: runs.width.map({0: "a", 1: "b", 2: "c"}))
    runs["optimiser"] = np.where(runs.lr > 1, "sgd", "adam")
    rivals = found(runs, hparams=["width", "optimiser"]).rivals.set_index("measure")
    assert np.isnan(rivals.tau_gap["width"])
    assert "no order" in rivals.reason["width"]
    assert rivals.tau_gap["optimiser"] == pytest.approx(obvious.tau(runs.lr > 1, runs.gap))
    assert "'adam' as below 'sgd'" in rivals.reason["optimiser"]


def test_a_strong_measure_is_ahead_of_noise_whatever_its_sign_and_a_sparse_one_does_not_lead():
    runs = grid(lrs=7).assign(noise=np.random.default_rng(1).normal(size=21), m=lambda runs: -runs.m - 5 * runs.gap)
    runs["sparse"] = runs.gap.where(runs.index.isin([0, 9, 18]))
    assert found(runs, ["noise", "m"]).leaders.iloc[0][["best", "outcome"]].tolist() == ["m", "ahead"]
    assert found(runs, ["sparse", "m"]).leaders.iloc[0][["best", "runs"]].tolist() == ["m", 3]
    assert "on the 3 runs that have both" in found(runs, ["sparse", "m"]).leaders.sentence[0]
    assert "that have both" not in found(runs, ["noise", "m"]).leaders.sentence[0]


def test_a_study_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MOST_RUNS", 11)
    with pytest.raises(AnalysisError, match="12 runs and the limit is 11"):
        found(grid())
