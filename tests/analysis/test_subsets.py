"""No τ passes for the group's when it rests on copies of runs, or on a part of them."""

import pandas as pd
import pytest
from scipy.stats import kendalltau

import gensweep
from tests.analysis.stores import Store
from tests.analysis.through_time import runs


def lengthened(path, longer):
    """Eight runs, each also in an earlier sweep of fewer epochs. The first `longer` of them went on."""
    store = Store(path, {"control": ["lr"]})
    for k, sotl in enumerate([1, 0, 3, 2, 7, 4, 6, 5]):
        for number, max_epochs in ((k, 7), (k + 8, 20)):
            epochs = max_epochs if k < longer else 5
            gap, settings = k / 10 + epochs / 1000, {"lr": k + 1, "max_epochs": max_epochs, "seed": 0}
            store.add(number, gap, sotl, listed=max_epochs == 20, **settings)
            store.finish(number, gap, outcomes={"epochs": epochs, "train_loss": 0.1, "test_loss": 0.9}, **settings)
    return store.path


def test_an_earlier_sweeps_copy_keeps_its_row_and_does_not_count(report, tmp_path):
    store = lengthened(tmp_path / "store", longer=0)
    alone, found = report(store), report(store, "--all-runs")
    pd.testing.assert_frame_equal(found.statistics, alone.statistics)
    assert found.runs.groupby("max_epochs").left_out.count().to_dict() == {7: 8, 20: 0}
    assert "Left out as copies: 8 runs." in found.text
    assert "Not independent" not in found.text
    assert report((tmp_path / "out/runs.csv").rename(tmp_path / "again.csv")).statistics.runs[0] == 8
    loaded = gensweep.load(store, all_runs=True)
    assert (len(loaded), gensweep.evaluate(loaded).statistics.runs[0]) == (16, 8)


def test_runs_of_one_path_and_two_lengths_are_warned_of(tmp_path):
    loaded = gensweep.load(lengthened(tmp_path / "store", longer=3), all_runs=True)
    assert gensweep.evaluate(loaded).summary[3].startswith("Not independent: 6 of 11 runs in control")
    apart = gensweep.evaluate(loaded, group="max_epochs")
    assert apart.statistics.runs.tolist() == [8, 8]
    assert "Not independent" not in " ".join(apart.summary)
    assert "Not independent" not in " ".join(gensweep.evaluate(loaded.assign(schedule="cosine")).summary)


def test_stopped_runs_without_a_final_value_are_counted_and_lose_no_onset(caplog):
    found = gensweep.evaluate(runs().drop(columns="margin"), measures="margin")
    rows = found.trajectories.dropna(subset="epoch").set_index("epoch")
    assert rows.runs[rows.passed_over].to_dict() == {8: 16, 16: 8}
    assert (found.onsets.epoch[0], found.onsets.epochs_looked_at[0]) == (4, 4)
    assert "no final value to stand with: 16 runs. Give each run's final value in a column 'margin'." in caplog.text
    assert "margin at 8 (16 of 24 runs), at 16 (8 of 24 runs)" in caplog.text


@pytest.mark.parametrize(("having", "counts"), [(2, False), (17, False), (18, True)])
def test_an_epoch_makes_or_breaks_an_onset_only_with_three_quarters_of_the_runs(having, counts):
    table = runs()
    gap = table.gap.where(table.index < having)
    made, broken = (
        gensweep.evaluate(table.assign(**extra), measures="margin") for extra in ({"margin@3": -gap}, {"margin@5": gap})
    )
    assert (made.onsets.epoch[0], broken.onsets.epoch[0]) == ((3, 8) if counts else (4, 4))
    (row,) = made.trajectories.query("epoch == 3").itertuples()
    assert (row.runs, row.tau_gap, row.passed_over, row.beats_chance) == (having, -1, not counts, counts)


def test_the_count_is_given_wherever_it_is_below_the_groups(command, tmp_path):
    table = runs()[["lr", "width", "gap", "margin", "margin@4"]].rename(columns={"gap": "target"})
    table = table.assign(**{"margin@4": table["margin@4"][:20], "margin@6": table.margin[:2]})
    table.to_csv(tmp_path / "t.csv", index=False)
    text = " ".join(command(tmp_path / "t.csv", "--gap", "target", "--out", tmp_path / "out").output.split())
    tau = kendalltau(table["margin@4"][:20], table.target[:20]).statistic
    assert f"(here target) is margin: it stays beyond chance from epoch 4 on (τ = {tau:.2f}, on 20 of the 24" in text
    onsets, snapshots = ((tmp_path / f"out/tables/{name}-all.tex").read_text() for name in ("onsets", "snapshots"))
    assert all(words in onsets for words in ("20 of 24", "(here target)"))
    assert all(words in snapshots for words in ("{[}n = 20{]}", "passed over {[}n = 2{]}", "(here target)"))
    assert "red line" in (tmp_path / "out/report.html").read_text()


def test_captions_speak_only_of_what_is_shown(command, tmp_path):
    runs().to_csv(tmp_path / "t.csv", index=False)
    command(tmp_path / "t.csv", "--measures", "noise", "--out", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "No measure has an epoch from which" in page
    assert not [words for words in ("red line", "stopped by then") if words in page]


def test_a_missing_snapshot_is_no_missed_milestone(report, tmp_path):
    store = Store(tmp_path / "store", {"control": ["lr"]})
    for number in range(8):
        store.add(number, number / 10, number, lr=number + 1)
        if number < 4:
            store.snapshots(number, {"milestone": "loss=0.1", "epoch": 2 if number else None})
            store.measure_early(number, {"measure": "sotl", "epoch": 2, "value": number})
    for source in (store.path, tmp_path / "again.csv"):
        text = report(source).text
        (tmp_path / "out/runs.csv").replace(tmp_path / "again.csv")
        (row,) = pd.read_csv(tmp_path / "out/trajectories.csv").itertuples()
        assert (row.runs, row.never_reached, row.passed_over, pd.isna(row.share_of_training)) == (3, 1, True, True)
    assert "Without a snapshot at loss=0.1, which they may have reached: 4 runs." in text


@pytest.mark.parametrize("at", ["16", "loss=0.1"])
def test_final_values_that_only_stand_at_a_snapshot_have_no_row(at, caplog):
    table = runs()[["lr", "width", "epochs", "gap", "noise"]]
    is_quick, margin = table.epochs <= 16, runs().margin
    table = table.assign(margin=margin[is_quick], **{f"margin@{at}": margin if at == "16" else margin[is_quick]})
    table["epochs@loss=0.1"] = table.epochs[is_quick]
    assert gensweep.evaluate(table).statistics.measure.tolist() == ["noise"]
    assert "No final row for margin: only" in caplog.text
    assert gensweep.evaluate(table.assign(margin=margin)).statistics.measure.tolist() == ["noise", "margin"]


def test_a_warning_names_no_group_where_the_runs_are_not_grouped():
    table = runs()[["lr", "width", "gap", "noise"]]
    summary = gensweep.evaluate(table.assign(noise=table.noise[:8])).summary
    assert any(each.startswith("noise is scored on only 8 of 24 runs. ") for each in summary)


def test_a_measure_of_the_converged_runs_alone_is_warned_of(tmp_path):
    store = Store(tmp_path / "store", {"control": ["lr"]})
    for number in range(8):
        store.add(number, number / 10, number, state="converged" if number else "max_epochs", lr=number + 1)
        if number:
            store.measure(number, *({"measure": name, "value": number} for name in ("sotl", "margin")))
    warning = gensweep.evaluate(gensweep.load(store.path)).summary[3]
    assert warning.startswith("margin is scored on only 7 of 8 runs in control, all of which converged.")
    assert f"`gensweep measure {store.path} margin --at final` completes it" in warning
    store.measure(0, {"measure": "sotl", "value": 0}, {"measure": "margin", "value": None, "reason": "it is undefined"})
    warning = gensweep.evaluate(gensweep.load(store.path)).summary[3]
    assert warning.startswith("margin is scored on only 7 of 8") and "gensweep measure" not in warning


def test_values_that_change_after_a_runs_end_contradict_its_length(caplog):
    found = gensweep.evaluate(runs().query("epochs == 40").assign(epochs=3))
    assert "The values of 8 runs go on changing after the number in 'epochs'" in caplog.text
    assert "counts with its final value" not in caplog.text
    assert found.trajectories.share_of_training.isna().all()


@pytest.mark.parametrize("is_retaken", [False, True])
def test_an_edit_that_was_taken_at_the_end_only_gets_a_hint(is_retaken, caplog):
    table = runs()[["lr", "width", "gap", "margin", "margin@4"]]
    new, old = {"mine[code=aa]": table.margin, "mine": table.margin}, {"mine[code=bb]": -table.margin}
    old["mine[code=bb]@4"] = -table["margin@4"]
    if is_retaken:
        new |= dict.fromkeys(["mine[code=aa]@4", "mine@4"], table["margin@4"])
    gensweep.evaluate(table.assign(**new, **old))
    assert ("--at snapshots" in caplog.text) != is_retaken
