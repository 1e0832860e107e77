"""The report on a sweep with sampled axes."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import gensweep
from gensweep.analysis.findings.schema import remarks
from tests.analysis.simulated_bins import AGAINST_LR, AGAINST_WIDTH, Search, trials
from tests.analysis.stores import Store

SETTINGS = ["lr", "weight_decay", "width"]
MARKS = ["sampled:lr", "sampled:weight_decay"]


def stored(path, runs, marks=MARKS, seeds=1):
    store = Store(path, {"control": SETTINGS + marks})
    for number, row in enumerate(runs.loc[runs.index.repeat(seeds)].to_dict("records")):
        settings = {name: row[name] for name in SETTINGS} | {"seed": number % seeds}
        store.manifest["runs"].append({"run_id": f"{number:016x}", "group": "control", "settings": settings})
        store.measure(number, {"measure": "sotl", "value": row["measure"]})
        store.finish(number, row["gap"], outcomes={"test_examples": 10**6}, **settings)
    store.save()
    return gensweep.load(path)


def row_of(table, **wanted):
    (row,) = [row for _, row in table.iterrows() if all(row[key] == value for key, value in wanted.items())]
    return row


@pytest.fixture(scope="module")
def runs():
    return Search(16, 2).runs(0)


@pytest.fixture(scope="module")
def findings(runs, tmp_path_factory):
    return gensweep.evaluate(stored(tmp_path_factory.mktemp("bins"), runs, seeds=4))


def test_sampled_axes_are_binned_and_listed_ones_never(runs, tmp_path, caplog):
    loaded = stored(tmp_path / "sampled", runs)
    gensweep.evaluate(loaded[loaded.width > 0])
    rates = np.sort(runs.lr.unique())
    assert f"lr, into 4 bins ({rates[0]:g} to {rates[3]:g}, {rates[4]:g} to " in caplog.text
    assert "weight_decay, into 4 bins" in caplog.text and loaded.lr.tolist() == runs.lr.tolist()
    caplog.clear()
    gensweep.evaluate(stored(tmp_path / "listed", runs, marks=[]))
    gensweep.evaluate(stored(tmp_path / "few", runs[:14]))
    assert "Binned" not in caplog.text


def test_a_function_of_lr_knows_nothing_along_a_listed_axis(findings):
    along = row_of(findings.by_hparam, measure="sotl", hparam="width")
    assert (along.granulated_tau, along.pairs) == (0, 16 * 4 * 4) and "granulated_tau" not in remarks(along.reason)
    assert not findings.statistics.adds_to_hparams.any()


def test_granulated_tau_along_a_drawn_axis_is_the_plain_count(tmp_path):
    runs = Search(16, 2, noise=1).runs(1)
    found = gensweep.evaluate(stored(tmp_path, runs)).by_hparam.set_index("hparam").granulated_tau
    bins = runs.assign(**{name: pd.qcut(runs[name], 4, labels=False) for name in ("lr", "weight_decay")})
    for along, cells in ("lr", bins), ("weight_decay", bins), ("width", runs):
        taus = []
        for _, cell in cells.groupby([name for name in SETTINGS if name != along]):
            pairs = [(a, b) for a, b in combinations(cell.to_dict("records"), 2) if a[along] != b[along]]
            if signs := [np.sign((a["gap"] - b["gap"]) * (a["measure"] - b["measure"])) for a, b in pairs]:
                taus.append(np.mean(signs))
        assert found[along] == pytest.approx(np.mean(taus))


def test_the_report_says_where_bins_flatter_a_measure_and_by_how_much(findings):
    row, own = row_of(findings.statistics, measure="sotl"), row_of(findings.rivals, measure="lr")
    assert row.ncmi_min == own.ncmi_min > 0  # the measure is lr on another scale
    assert f"lr itself has a least NCMI of {own.ncmi_min:.2f}" in " ".join(findings.summary)
    for topic in "ncmi", "granulated_tau":
        assert "following lr or weight_decay within their bins" in remarks(row.reason)[topic]


def test_partial_rho_carries_the_caveat_too(tmp_path):
    row = gensweep.evaluate(stored(tmp_path, Search(32, 2, noise=0.1).runs(0))).statistics.iloc[0]
    assert row.partial_rho > 0.3 and row.partial_rho_low <= 0 and not row.adds_to_hparams
    assert "within their bins" in remarks(row.reason)["partial_rho"]


def test_the_sign_error_covers_the_listed_axes_alone_and_says_so(findings, runs, tmp_path):
    row = row_of(findings.statistics, measure="sotl")
    assert 0 < row.environments <= 16 and row.sign_error_max == 0.5  # a tie, between the two widths of a draw
    assert "says nothing of lr or weight_decay" in remarks(row.reason)["sign_error"]
    (alone,) = gensweep.evaluate(stored(tmp_path, runs[::2], seeds=2)).statistics.reason
    assert remarks(alone)["sign_error"] == "no two configurations differ in one hyper-parameter alone"


def test_a_table_of_the_same_runs_gives_the_store_s_statistics(tmp_path):
    runs = Search(16, 2, noise=1).runs(1)
    of_store = gensweep.evaluate(stored(tmp_path, runs)).statistics
    of_table = gensweep.evaluate(runs, hparams=SETTINGS).statistics
    columns = ["tau_gap", "granulated_tau", "ncmi_min", "partial_rho"]
    assert of_table.loc[0, columns].tolist() == pytest.approx(of_store.loc[0, columns].tolist())


def test_an_axis_of_a_grid_that_a_table_has_twice_is_not_binned(runs, caplog):
    gensweep.evaluate(runs.assign(weight_decay=1e-6 / runs.lr), hparams=SETTINGS)
    assert "Binned" not in caplog.text


def test_a_wrong_sign_is_not_blamed_on_another_drawn_axis(tmp_path):
    findings = gensweep.evaluate(stored(tmp_path, AGAINST_LR.runs(0)))
    along = row_of(findings.by_hparam, hparam="weight_decay")  # which the measure ignores
    assert along.granulated_tau < 0 and along.granulated_tau_p_adjusted <= 0.05 and along.matched_by_bins
    assert findings.statistics.beats_chance[0] and findings.statistics.wrong_sign_along[0] == ""
    assert AGAINST_WIDTH.scored(0)["wrong_sign_along"] == "width"


@pytest.mark.slow
def test_a_noisy_function_of_lr_adds_nothing_and_a_real_link_does():
    unlinked, linked = trials(Search(32, 2, noise=0.1), 12), trials(Search(32, 2, noise=0.3, link=0.6), 6)
    assert (unlinked.partial_rho_p <= 0.05).sum() <= 2 and (linked.partial_rho_p <= 0.05).sum() >= 5
