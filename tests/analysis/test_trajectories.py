"""τ by epoch, the onset and the share of training, each against a slow and obvious version."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau

import gensweep
from gensweep.analysis.findings.onsets import find_onset, percent
from gensweep.analysis.statistics.kendall import shuffled_taus
from tests.analysis import simulated_onsets
from tests.analysis.simulations import Design
from tests.analysis.through_time import EPOCHS, runs


def tau_a(measure, gap):
    signs = np.sign(np.subtract.outer(measure, measure)) * np.sign(np.subtract.outer(gap, gap))
    return signs.sum() / (len(gap) * (len(gap) - 1))


@pytest.fixture(scope="module")
def findings():
    return gensweep.evaluate(runs())


def test_tau_is_against_the_final_gap_with_final_values_for_runs_that_stopped(findings):
    table = runs()
    rows = findings.trajectories.dropna(subset="epoch")
    assert list(zip(rows.measure, rows.epoch, strict=True)) == list(product(["margin", "noise", "fading"], EPOCHS))
    for row in rows.itertuples():
        values = np.where(table.epochs <= row.epoch, table[row.measure], table[f"{row.measure}@{row.epoch}"])
        assert row.tau_gap == pytest.approx(kendalltau(values, table.gap).statistic)
        assert row.tau_gap_low <= row.tau_gap <= row.tau_gap_high
        assert (row.runs, row.stopped) == (24, sum(length < row.epoch for length in table.epochs))
        assert row.share_of_training == pytest.approx(sum(min(row.epoch, n) for n in table.epochs) / sum(table.epochs))
    assert rows.stopped.max() == 8


@pytest.mark.parametrize(
    ("seeds", "epoch", "is_cautioned"), [([0] * 24, 0, True), ([0, 1] * 12, 0, False), ([0] * 24, 1, False)]
)
def test_an_onset_before_training_under_one_seed_gets_a_caution(seeds, epoch, is_cautioned):
    gaps = np.linspace(0.1, 0.4, 24)
    table = pd.DataFrame({"lr": np.arange(24) // 2, "seed": seeds, "gap": gaps, "norm": gaps, f"norm@{epoch}": gaps})
    findings = gensweep.evaluate(table, epoch_columns="norm")
    assert findings.onsets.epoch.tolist() == [epoch]
    assert any("initial weights of a single seed" in sentence for sentence in findings.summary) == is_cautioned


def test_a_result_before_training_gets_the_caution_even_if_it_does_not_last():
    gaps = np.linspace(0.1, 0.4, 24)
    table = pd.DataFrame({"lr": np.arange(24), "seed": 0, "gap": gaps, "norm": -gaps, "norm@0": gaps, "norm@1": -gaps})
    findings = gensweep.evaluate(table, epoch_columns="norm")
    assert findings.onsets.epoch.tolist() == [1]
    assert any("at epoch 0 for norm rests on the initial weights" in sentence for sentence in findings.summary)


def test_a_milestone_has_a_row_of_its_own_without_the_runs_that_missed_it(findings):
    table = runs()
    reached = table.dropna(subset="epochs@loss=0.1")
    (row,) = findings.trajectories.query("milestone == 'loss=0.1'").itertuples()
    assert row.epoch is pd.NA
    assert (row.runs, row.never_reached) == (20, 4)
    assert row.tau_gap == pytest.approx(kendalltau(reached["margin@loss=0.1"], reached.gap).statistic)
    assert row.share_of_training == pytest.approx(
        table["epochs@loss=0.1"].fillna(table.epochs).sum() / table.epochs.sum()
    )


def test_only_a_lasting_signal_has_an_onset(findings):
    onsets = findings.onsets.set_index("measure")
    assert onsets.epoch.dropna().to_dict() == {"margin": 4}
    assert onsets.share_of_training["margin"] == pytest.approx(4 * 24 / runs().epochs.sum())
    assert onsets.reason["fading"] == "epoch: beyond chance at epoch 2, but not at 16"
    assert "margin: it stays beyond chance from epoch 4 on" in " ".join(findings.summary)


def test_an_onset_needs_the_final_value_to_agree_if_there_is_one():
    table = runs().assign(epochs=99)
    table = table.assign(**{"margin@8": table["margin@4"], "margin@16": table["margin@4"]})
    tables = (table.drop(columns="margin"), table.assign(margin=-table.margin), table.assign(margin=table.noise))
    onsets = pd.concat(gensweep.evaluate(each, measures="margin").onsets for each in tables)
    assert onsets.epoch.tolist() == [4, pd.NA, pd.NA]


def test_the_final_values_of_the_runs_that_stopped_early_are_no_test_of_the_end():
    table = runs().assign(epochs=[8, 8, *[40] * 22]).drop(columns="margin@16").assign(**{"margin@8": runs().margin})
    found = gensweep.evaluate(table.assign(margin=table.margin.where(table.epochs == 8)), measures="margin")
    assert (len(found.statistics), found.onsets.epoch[0]) == (0, 4)


def test_the_onset_is_the_first_epoch_from_which_all_agree():
    for signs in product((-1, 0, 1), repeat=4):
        shared = {"group": "g", "measure": "m", "reason": "", "passed_over": False}
        rows = [
            shared | {"epoch": k, "tau_gap": sign or 0.1, "beats_chance": sign != 0} for k, sign in enumerate(signs)
        ]
        expected = next((k for k in range(4) if set(signs[k:]) in ({1}, {-1})), None)
        assert find_onset(rows, None).get("epoch") == expected


def test_the_correction_is_that_of_the_largest_tau_over_every_order():
    gap, columns = np.arange(6.0), {1: [0, 1, 2, 3, 5, 4], 2: [1, 0, 2, 4, 3, 5], 3: [0, 1, 2, 3, 4, 5]}
    table = pd.DataFrame({"gap": gap} | {f"{name}@{k}": values for name in "ab" for k, values in columns.items()})
    largest = np.array([max(abs(tau_a(v, np.array(order))) for v in columns.values()) for order in permutations(gap)])
    expected = [2 * np.mean(largest >= tau_a(values, gap) - 1e-9) for values in columns.values()]
    assert gensweep.evaluate(table).trajectories.tau_gap_p_adjusted.tolist() == pytest.approx(2 * expected)
    in_groups = pd.concat([table.assign(group="x"), table.assign(group="y")])
    assert gensweep.evaluate(in_groups).trajectories.tau_gap_p_adjusted[2] == pytest.approx(2 * expected[2])


@pytest.mark.parametrize("size", [9, 127, 128])
def test_shuffled_taus_with_ties(size):
    random = np.random.default_rng(size)
    measures, gap = random.integers(size, size=(3, size)), random.integers(size, size=size)
    orders = np.array([random.permutation(size) for _ in range(4)])
    expected = [[tau_a(measure[order], gap) for order in orders] for measure in measures]
    assert shuffled_taus(measures, gap, orders) == pytest.approx(np.array(expected))


def test_a_perfect_measure_survives_the_correction_when_each_epoch_has_other_runs():
    gap = np.arange(24.0)
    columns = {f"m@{k}": np.where(gap == k, np.nan, gap) for k in range(20)}
    others = {f"other{number}@1": np.roll(gap, 5) for number in range(40)}
    onsets = gensweep.evaluate(pd.DataFrame({"gap": gap} | columns | others)).onsets
    assert (len(onsets), onsets.epoch[0]) == (41, 0)


def test_seeds_are_one_piece_of_evidence():
    levels = np.repeat([3, 0, 1, 5, 2, 7, 4, 6], 8) + np.tile(np.arange(8) / 100, 8)
    table = pd.DataFrame({"lr": np.repeat(range(8), 8), "seed": list(range(8)) * 8, "m@1": levels, "m@2": levels})
    table["gap"] = table.lr / 10 + np.random.default_rng(0).random(64) / 100
    assert not gensweep.evaluate(table).trajectories.beats_chance.any()
    assert gensweep.evaluate(table.drop(columns="seed")).trajectories.beats_chance.all()


def test_the_order_of_rows_and_columns_changes_nothing(findings):
    shuffled = gensweep.evaluate(
        runs().sample(frac=1, random_state=0).iloc[:, ::-1], measures=["margin", "noise", "fading"]
    )
    pd.testing.assert_frame_equal(shuffled.trajectories, findings.trajectories)


def test_noise_keeps_the_level_and_a_planted_onset_is_found():
    design = Design((4, 3, 2))
    assert max(simulated_onsets.false_rates(design, 30)) <= 0.15
    assert simulated_onsets.planted_rates(design, 20, 0.7)[0] >= 0.8


def test_a_share_is_never_rounded_to_nothing_or_everything():
    shown = [percent(share) for share in (0, 0.0002, 0.012, 0.5, 0.9999, 1)]
    assert shown == ["0%", "under 0.1%", "1.2%", "50%", "99.9%", "100%"]
