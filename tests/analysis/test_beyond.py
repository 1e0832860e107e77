"""partial_rho, the joint rival and the fair lead, each against a plain second version, and their calibration."""

from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gensweep
from gensweep.analysis.statistics.effects import Effects, indicators
from gensweep.analysis.statistics.partial import without_each_configuration
from tests.analysis.simulated_links import World, covered, partial_rhos, passes_the_usual_test

HPARAMS = ["lr", "width", "depth"]


def study(seeds=3, link=0.0, trial=0):
    """An incomplete grid, with ties, unequal seeds and empty cells."""
    random = np.random.default_rng(trial)
    runs = pd.DataFrame(product([0.1, 0.2, 0.4, 0.8], [8, 16, 32], [1, 2, 3], range(seeds)), columns=[*HPARAMS, "seed"])
    runs = runs.sample(frac=0.85, random_state=trial).reset_index(drop=True)
    effects, noise = np.log(runs.width / runs.lr) - runs.depth / 2, random.normal(size=(3, len(runs)))
    runs["gap"] = (0.02 * (effects + noise[0])).round(2)
    runs["m"] = (effects + link * noise[0] + noise[1]).round(1).mask(random.random(len(runs)) < 0.1)
    return runs.assign(train_loss=np.exp(noise[2] + noise[0] / 2))


def design(runs, hparams):
    return pd.get_dummies(runs[hparams].astype(str)).to_numpy(float)


def plain_rho(columns, ranked):
    return np.corrcoef((ranked - columns @ np.linalg.lstsq(columns, ranked, rcond=1e-10)[0]).T)[0, 1]


def plain_tau(first, second, pairs):
    return np.mean([np.sign(first[i] - first[j]) * np.sign(second[i] - second[j]) for i, j in pairs])


def evaluated(runs, **options):
    return gensweep.evaluate(runs, **{"measures": "m", "hparams": HPARAMS} | options)


@pytest.mark.parametrize(("hparams", "beyond"), [(HPARAMS, []), (HPARAMS, ["train_loss"]), ([*HPARAMS, "seed"], [])])
def test_partial_rho_is_the_correlation_of_the_residual_ranks(hparams, beyond):
    runs = study(link=1)
    have = runs.dropna()
    columns = np.column_stack([design(have, hparams), have[beyond].rank()])
    row = evaluated(runs, hparams=hparams, beyond=beyond).statistics.iloc[0]
    assert row.partial_rho == pytest.approx(plain_rho(columns, have[["gap", "m"]].rank().to_numpy()))
    assert 0 < row.partial_rho_low < row.partial_rho < row.partial_rho_high
    assert row.adds_to_hparams and row.beyond == ",".join(beyond)


@pytest.mark.parametrize("others", [[], ["train_loss"]])
def test_leaving_a_configuration_out_equals_fitting_again(others):
    runs = study().dropna().reset_index(drop=True)
    runs.loc[0, "depth"] = 9  # a level that one configuration alone has
    codes, ranked = runs.groupby(HPARAMS).ngroup().to_numpy(), runs[["gap", "m"]].rank().to_numpy()
    first = np.unique(codes, return_index=True)[1]
    effects = Effects(codes, np.hstack([indicators(pd.factorize(runs[name])[0])[first] for name in HPARAMS]))
    columns = np.column_stack([design(runs, HPARAMS), runs[others]])
    expected = [plain_rho(columns[codes != code], ranked[codes != code]) for code in range(len(first))]
    assert without_each_configuration(effects, ranked, runs[others].to_numpy(float)) == pytest.approx(expected)


def test_the_joint_rival_predicts_each_configuration_without_it():
    runs = study()
    columns, codes, gap = design(runs, HPARAMS), runs.groupby(HPARAMS).ngroup().to_numpy(), runs.gap.rank().to_numpy()
    fits = {code: np.linalg.lstsq(columns[codes != code], gap[codes != code], rcond=1e-10)[0] for code in set(codes)}
    predictions = np.round([columns[run] @ fits[code] for run, code in enumerate(codes)], 8)
    expected = plain_tau(predictions, gap, combinations(range(len(runs)), 2))
    assert evaluated(runs).baselines.tau_hparams[0] == pytest.approx(expected)


def test_the_fair_lead_takes_the_pairs_that_the_hyper_parameter_orders():
    runs = study().dropna().reset_index(drop=True)
    row = evaluated(runs).leaders.set_index("against").loc["rival"]
    rival, gap, measure = (runs[name].to_numpy() for name in (row.other, "gap", "m"))
    pairs = [(i, j) for i, j in combinations(range(len(runs)), 2) if rival[i] != rival[j]]
    assert row.fair_difference == pytest.approx(abs(plain_tau(measure, gap, pairs)) - abs(plain_tau(rival, gap, pairs)))


def test_breaking_a_hyper_parameters_ties_gives_no_fair_lead():
    runs = study()
    runs["gap"] = runs.gap - runs.lr
    runs["m"] = runs.gap / 1000 - runs.lr
    row = evaluated(runs).leaders.set_index("against").loc["rival"]
    assert (row.other, row.outcome, row.fair_outcome, row.fair_difference) == ("lr", "ahead", "undecided", 0)
    assert "cannot be told apart" in row.sentence


def test_the_thesis_runs_give_the_reference_values():
    findings = gensweep.evaluate(gensweep.load("thesis"))
    expected = pd.read_csv(Path(__file__).parent / "reference/expected_statistics.csv")
    both = findings.statistics.merge(expected, on=["group", "measure"])
    assert len(both) == 42
    assert both.partial_rho_x.tolist() == pytest.approx(both.partial_rho_y.tolist(), abs=1e-6)
    rivals = findings.baselines.set_index("group").tau_hparams.round(2)
    assert rivals[["control", "logit_averaging", "sgld", "resnet"]].tolist() == [0.67, 0.28, 0.54, 0.83]
    lead = findings.leaders.set_index(["group", "against"]).loc["control", "rival"]
    assert (lead.best, lead.other, round(lead.difference, 2), round(lead.fair_difference, 2)) == (
        "sotl",
        "lr",
        0.16,
        0.08,
    )


def test_the_order_of_the_rows_and_the_sign_of_the_measure_change_nothing():
    runs = study(link=0.3)
    first, second = evaluated(runs), evaluated(runs[::-1].assign(m=-runs.m))
    assert first.statistics.partial_rho_p[0] == pytest.approx(second.statistics.partial_rho_p[0])
    assert first.statistics.partial_rho_low[0] == pytest.approx(-second.statistics.partial_rho_high[0])
    pd.testing.assert_frame_equal(first.baselines, second.baselines)


def test_repeating_every_run_adds_no_evidence():
    runs = study(seeds=1, link=0.7)
    once = evaluated(runs).statistics.iloc[0]
    many = evaluated(pd.concat([runs.assign(seed=seed) for seed in range(5)], ignore_index=True)).statistics.iloc[0]
    assert many.runs == 5 * once.runs
    assert (many.partial_rho, many.partial_rho_p) == pytest.approx((once.partial_rho, once.partial_rho_p))


def test_a_measure_that_only_spots_unfinished_runs_adds_nothing_beyond_the_loss():
    runs = study()
    runs["train_loss"] = np.random.default_rng(5).lognormal(size=len(runs))
    runs = runs.assign(gap=runs.gap - 0.05 * np.log(runs.train_loss), m=runs.m - 3 * np.log(runs.train_loss))
    assert evaluated(runs).statistics.adds_to_hparams[0]
    assert not evaluated(runs, beyond="train_loss").statistics.adds_to_hparams[0]


def test_following_a_drawn_learning_rate_within_its_bins_is_no_evidence():
    random = np.random.default_rng(0)
    runs = pd.DataFrame({"lr": 10 ** random.uniform(-4, -1, 120), "width": [8, 16] * 60, "depth": [1, 2, 3] * 40})
    runs["gap"], runs["m"] = np.log10(runs.lr).to_numpy() / -20 + random.normal(0, 0.005, (2, 120))
    row = evaluated(runs).statistics.iloc[0]
    assert row.partial_rho > 0.5 and row.partial_rho_low == 0 and not row.adds_to_hparams
    assert "a closer fit" in row.reason


def test_the_joint_rival_follows_a_drawn_learning_rate_within_its_bins():
    random = np.random.default_rng(0)
    runs = pd.DataFrame({"lr": 10 ** random.uniform(-4, -1, 120), "width": [8, 16] * 60, "depth": [1, 2, 3] * 40})
    runs["m"] = abs(np.log10(runs.lr) + 2.5)
    findings = evaluated(runs.assign(gap=runs.m / 10 + random.normal(0, 0.005, 120)))
    assert findings.baselines.tau_hparams[0] == pytest.approx(findings.statistics.tau_gap[0], abs=0.03)


@pytest.mark.parametrize(
    ("change", "has_value", "why"),
    [
        (lambda runs: runs.drop_duplicates("lr"), False, "too few to fit"),
        (lambda runs: runs.assign(m=runs.lr), False, "leaves nothing of the measure"),
        (lambda runs: runs.query("lr == 0.1 and depth < 3"), True, "fewer than 8 configurations"),
    ],
)
def test_a_null_has_its_reason(change, has_value, why):
    row = evaluated(change(study().dropna())).statistics.iloc[0]
    assert pd.notna(row.partial_rho) == has_value
    assert pd.isna(row.partial_rho_p) and not row.adds_to_hparams and why in row.reason


def test_one_hyper_parameter_cannot_be_predicted_from_its_other_values():
    runs = study()
    row = evaluated(runs[(runs.width == 8) & (runs.depth == 1)]).baselines.iloc[0]
    assert pd.isna(row.tau_hparams) and "too few configurations share" in row.reason


@pytest.mark.parametrize(
    "world",
    [
        World((5, 3, 3), noise=0.15),
        World((5, 3, 3), noise=0.05),
        World((4, 3, 2), seeds=4),
        World((5, 3, 3), noise=0.15, seeds=3, seeds_alike=0, twist="shared seeds"),
        World((4, 6, 6), noise=0.3, twist="one dominant"),
        World((6, 6, 6), noise=0.15, twist="rounded"),
        World((6, 6, 6), noise=0.15, twist="half at a floor"),
        World((5, 5, 3), noise=0.15, twist="binned, with a best value"),
        World((4, 3, 2), noise=0.3, seeds=4, seeds_alike=0, twist="unfinished runs"),
        World((5, 3, 3), noise=0.3, twist="uneven noise"),
        World((5, 5, 3), noise=0.15, twist="binned"),
    ],
    ids=repr,
)
def test_the_level_holds_where_that_of_the_usual_test_does_not(world):
    rows = partial_rhos(world, 200)
    limit = stats.binom.ppf(0.99, 200, 0.05) / 200
    assert (rows.partial_rho_p <= 0.05).mean() <= limit < passes_the_usual_test(world, rows)


@pytest.mark.parametrize("world", [World((5, 3, 3)), World((4, 3, 2), seeds=4, seeds_alike=0)], ids=repr)
def test_a_link_is_found_and_its_interval_covers(world):
    rows = partial_rhos(replace(world, link=0.6), 200)
    assert (rows.partial_rho_p <= 0.05).mean() > 0.8
    assert covered(rows, "partial_rho") > 0.91
