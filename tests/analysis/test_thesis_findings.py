"""The figures that the thesis's runs are known to give."""

import pandas as pd
import pytest

from gensweep.analysis import evaluate, load
from tests.analysis.test_thesis import EXPECTED


@pytest.fixture(scope="module")
def findings():
    return evaluate(load("thesis"))


def test_granulated_tau_is_the_expected_one(findings):
    found = findings.statistics.set_index(["group", "measure"]).sort_index()
    pd.testing.assert_series_equal(found.granulated_tau, EXPECTED.granulated_tau, rtol=0, atol=1e-5)


def test_the_chance_level_of_the_least_ncmi(findings):
    assert findings.statistics.ncmi_min_chance.round(2).between(0.03, 0.05).all()


def test_the_learning_rate_outranks_every_measure_in_resnet(findings):
    row = findings.leaders.set_index(["group", "against"]).loc["resnet", "rival"]
    assert (row.other, round(row.tau_other, 2), round(row.tau_best, 2)) == ("lr", -0.77, 0.71)


def test_the_verdicts_are_the_thesis_conclusions(findings):
    held = findings.verdicts[findings.verdicts.holds]
    assert held.groupby("verdict").group.agg(set).to_dict() == {
        "speed predicts generalisation": {"control", "logit_averaging", "sgld", "resnet"},
        "flatness may explain it": {"control", "logit_averaging", "resnet"},
        "gradient transfer may explain it": {"control", "logit_averaging"},
    }
    assert list(held.sentence.str.contains("opposite")) == list(held.verdict.str.startswith("gradient"))
    assert "opposite sign" in findings.summary[-1]


def test_the_tables_have_the_thesis_figures(findings):
    tables = {table.title: table.frame.set_index(table.frame.columns[0]) for table in findings.tables}
    by_rate = tables["τ of initial_grad_variance within each learning rate, in control"].tau_gap.round(3)
    assert (by_rate["0.001"], by_rate["0.01"]) == (0.167, -0.611)
    assert tables["Gap and sharpness of augmentation against control"].loc["flatter", "better gap"] == 45
    counts = tables["Gap and sharpness of sgld against control"]["better gap"]
    assert counts.to_dict() == {"sharper": 23, "flatter": 20, "tied": 2}
    assert tables["Least NCMI with the gap, by group"].loc["tse_ema", "control"] == pytest.approx(0.242479, abs=1e-6)
