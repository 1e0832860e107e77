"""Wrong signs and near copies."""

import numpy as np
import pandas as pd
import pytest

from gensweep import evaluate
from gensweep.analysis.findings.weak_spots import describe_wrong_sign
from gensweep.analysis.statistics.near_copies import near_copies
from tests.analysis.simulated_planning import study_with_slope, wrong_signs


def test_a_wrong_sign_is_named_whichever_way_the_measure_runs():
    runs = study_with_slope((8, 4), 1, -1, 0).assign(m1=lambda runs: -runs.m1, m2=lambda runs: runs.gap)
    findings = evaluate(runs, hparams="h*", measures="m*")
    assert list(findings.statistics.wrong_sign_along) == ["h1", "h1", ""]
    row, part = findings.statistics.iloc[0], findings.by_hparam.iloc[1]
    assert describe_wrong_sign(row, findings.by_hparam).startswith(
        f"m0 has the wrong sign along h1: its τ is {row.tau_gap:.2f} overall, but {part.granulated_tau:.2f} between"
    )


def test_a_measure_that_ignores_a_hyper_parameter_is_seldom_named():
    assert wrong_signs((6, 4), 1, 0, 8).sum() <= 1


@pytest.mark.parametrize("seed", range(4))
def test_near_copies_are_those_of_a_plain_loop(seed):
    random = np.random.default_rng(seed)
    measures = random.normal(size=(4, 60))[random.integers(4, size=20)] * random.choice([-1, 1], (20, 1))
    measures = np.round(measures + random.uniform(0, 0.2, (20, 1)) * random.normal(size=(20, 60)), 1)
    measures[random.random(measures.shape) < 0.05] = np.nan
    likeness, expected = pd.DataFrame(measures.T).corr("spearman").abs(), {}
    for row in range(1, 20):
        originals = likeness.loc[row, [each for each in range(row) if each not in expected]]
        if originals.max() >= 0.98:
            expected[row] = originals.idxmax()
    assert 3 < len(expected) < 16
    assert near_copies(measures) == expected == near_copies(measures[:, random.permutation(60)])


def test_small_steps_do_not_chain_unlike_measures():
    first, second = np.random.default_rng(0).normal(size=(2, 2000))
    angles = 0.14 * np.arange(5)[:, None]  # neighbours have ρ = 0.99, and the next but one 0.96
    assert near_copies(np.cos(angles) * first + np.sin(angles) * second) == {1: 0, 3: 2}


def test_few_shared_runs_and_constants_make_no_copy():
    values = np.arange(20.0)
    assert near_copies(np.array([values, np.where(values < 10, values, np.nan), np.ones(20), np.ones(20)])) == {}
    assert near_copies(np.array([values[:7], values[:7]])) == {}
    assert near_copies(np.array([values, np.where(values < 19, -values, -np.inf)])) == {1: 0}


def test_a_copy_points_at_the_better_measure():
    runs = pd.DataFrame({"lr": np.arange(30) % 5, "gap": np.arange(30.0), "other": np.sin(np.arange(30))})
    runs = runs.assign(almost=-runs.gap.replace({3: 4.5}), best=runs.gap**2)
    statistics = evaluate(runs, hparams="lr").statistics
    assert dict(zip(statistics.measure, statistics.near_copy_of, strict=True)) == {
        "other": "",
        "almost": "best",
        "best": "",
    }
