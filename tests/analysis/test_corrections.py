"""One rule for beyond chance, at a cost that does not grow with the number of tests."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gensweep
from gensweep.analysis.output.chance import within_chance
from gensweep.analysis.statistics.uncertainty import sharpened, tail_share
from tests.analysis.simulated_links import World
from tests.analysis.simulated_tails import false_findings, null_values
from tests.analysis.test_beyond import HPARAMS, study


def plain_holm(p):
    return [min(1, max(other * sum(p >= other) for other in p[p <= own])) for own in p]


def test_every_statistic_is_corrected_by_holm_times_the_groups():
    runs = pd.concat([study(1, trial=trial).assign(group=f"g{trial}") for trial in range(2)], ignore_index=True)
    noise = np.random.default_rng(1).normal(size=(4, len(runs)))
    runs = runs.assign(**{f"m{k}": runs.gap + 0.02 * (k + 1) * noise[k] for k in range(4)})
    findings = gensweep.evaluate(runs, hparams=HPARAMS, measures="m?")
    names = ["tau_gap", "ncmi_min", "ncmi_mean", "granulated_tau", "partial_rho"]
    for table, statistics in (findings.statistics, names), (findings.by_hparam, ["ncmi", "granulated_tau"]):
        for name in statistics:
            rows = table[table.group == "g0"]
            expected = np.minimum(1, 2 * np.array(plain_holm(rows[f"{name}_p"].to_numpy())))
            assert rows[f"{name}_p_adjusted"].tolist() == pytest.approx(expected)
            assert [within_chance(row, name) for row in rows.itertuples()] == list(expected > 0.05 + 1e-9)
    assert ((findings.by_hparam.ncmi_p <= 0.05) & (findings.by_hparam.ncmi_p_adjusted > 0.05)).any()


def test_a_strong_measure_survives_more_tests_than_there_are_shuffles_for():
    runs = study(1)
    noise = np.random.default_rng(1).normal(size=(60, len(runs)))
    runs = runs.assign(strong=runs.gap + noise[0] / 300, **{f"x{k}": noise[k] for k in range(1, 60)})
    rows = gensweep.evaluate(runs, hparams=HPARAMS, measures=["strong", "x*"]).statistics
    for name in "tau_gap", "ncmi_min", "ncmi_mean":
        assert rows.measure[rows[f"{name}_p_adjusted"] <= 0.05].tolist() == ["strong"]


def test_the_tail_is_near_that_of_chi_squared_and_on_the_safe_side():
    draws = stats.chi2.rvs(1, size=(200, 1000), random_state=0)
    assert 1e-4 < np.median([tail_share(each, stats.chi2.isf(1e-4, 1)) for each in draws]) < 3e-4


def test_a_counted_p_value_stands_if_a_shuffle_reaches_it_or_the_shuffles_suffice():
    draws = np.append(50, stats.chi2.rvs(1, size=999, random_state=0))
    assert sharpened(0.001, draws, tests=20) == 0.001
    assert sharpened(0.002, draws, tests=500) == 0.002
    assert sharpened(0.001, draws, tests=500) == pytest.approx(0.025 / 500)


def test_the_tail_keeps_the_level():
    rates = [false_findings(values, 20) for values in null_values(World((5, 3, 3)), 4)]
    assert min(rates) > 0 and max(rates) < 0.07
