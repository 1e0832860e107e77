"""Runs without an accuracy, whose gap is their test loss minus their training loss."""

from itertools import product

import pandas as pd
import pytest

import gensweep
from tests.analysis.stores import Store

SAID = "The gap is test loss minus training loss"


def planted(folder, losses, scale=lambda lr: 0.2 * lr):
    """`losses` has each group's loss. The gaps lie far enough apart for a robust sign error."""
    store = Store(folder, {group: ["lr"] for group, _ in losses})
    for number, ((group, loss), lr, seed) in enumerate(product(losses, [1, 2, 3, 4], range(4))):
        settings, gap = {"loss": loss, "lr": lr, "seed": seed}, scale(lr) * (1 + seed / 100)
        scores = {"train_loss": 0.5, "test_loss": 0.9 + lr / 10, "test_examples": 10_000}
        if loss == "mse":
            scores |= {"test_accuracy": None, "test_loss": 0.5 + gap}
        names = ["sotl", "tse_ema", "pac_bayes_sharpness"]
        store.plan(number, group, names, **settings)
        store.measure(number, *({"measure": name, "value": gap} for name in names))
        store.finish(number, gap, group, outcomes=scores, **settings)
    return store.path


def test_every_form_of_the_report_says_what_the_gap_is(tmp_path, command):
    store = planted(tmp_path / "store", [("control", "cross_entropy"), ("sines", "mse")])
    assert f"{SAID} in sines, and not in the other groups." in " ".join(
        command(store, "--thesis-tables").output.split()
    )
    files = {path.name: path.read_text() for path in (store / "report").rglob("*.*") if path.suffix != ".pdf"}
    for name in ("statistics-sines.tex", "statistics-sines.md", "intervals-sines.svg"):
        assert SAID in files[name] and SAID not in files[name.replace("sines", "control")]
    for name in ("report.html", "heat-map-tau_gap.svg", "thesis-tau_gap_by_group.tex", "verdicts.tex"):
        assert f"{SAID} in sines" in files[name]
    assert ">test loss − train loss<" in files["scatter-sines.svg"] and ">gap<" in files["scatter-control.svg"]
    assert "against_control" not in " ".join(files)


def test_gaps_of_different_losses_in_one_group_get_a_caveat(tmp_path, report):
    store = Store(tmp_path / "store", {"all": ["lr", "loss.scale"]})
    for number, (lr, scale) in enumerate(product([1, 2, 3], [1, 10])):
        settings = {"lr": lr, "loss": "mine.py:scaled", "loss.scale": scale}
        store.plan(number, "all", **settings)
        store.measure(number, {"measure": "sotl", "value": scale + lr})
        store.finish(number, scale * lr, "all", outcomes={"test_accuracy": None}, **settings)
    assert "in different units" in (said := report(store.path).text) and "--group loss.scale" in said
    assert "in different units" not in report(store.path, "--group", "loss.scale").text


def test_the_noise_of_a_test_accuracy_is_not_applied_to_losses(tmp_path, report):
    store = planted(tmp_path / "store", [("digits", "cross_entropy"), ("sines", "mse")])
    made = report(store)
    made.runs.to_csv(tmp_path / "again.csv", index=False)
    for found in (made, report(tmp_path / "again.csv")):
        digits, sines = found.row("digits", "sotl"), found.row("sines", "sotl")
        assert digits.sign_error_mean == 0 and digits.tau_gap == sines.tau_gap == 1
        assert pd.isna(sines.sign_error_mean) and "this gap is one of losses" in sines.reason
    assert gensweep.evaluate(gensweep.load(store), measures="sotl").statistics.environments.tolist() == [6, 0]


def test_losses_a_hundred_times_apart_are_not_per_cent(tmp_path, report, refusal):
    runs = report(planted(tmp_path / "store", [("all", "mse")], scale=lambda lr: 0.2 if lr < 3 else 20)).runs
    runs.to_csv(tmp_path / "again.csv", index=False)
    assert f"{SAID}." in report(tmp_path / "again.csv").text
    runs[["lr", "seed", "train_loss", "test_loss", "gap", "sotl"]].to_csv(tmp_path / "own.csv", index=False)
    assert f"{SAID}." in report(tmp_path / "own.csv").text
    runs[["lr", "seed", "gap", "sotl"]].to_csv(tmp_path / "unknown.csv", index=False)
    assert "percent" in refusal(tmp_path / "unknown.csv")


def test_gaps_of_losses_and_of_accuracies_are_never_ranked_together(tmp_path, report, refusal):
    store = planted(tmp_path / "store", [("all", "cross_entropy"), ("all", "mse")])
    assert "accuracies for 16 runs and of losses for 16 without an accuracy" in refusal(store)
    with pytest.raises(gensweep.AnalysisError, match="cannot be ranked together"):
        gensweep.evaluate(gensweep.load(store))
    assert f"{SAID} in mse," in report(store, "--group", "loss").text
    made = report(store, "--gap", "test_loss-train_loss")
    assert f"{SAID}." in made.text and made.row("all", "sotl").runs == 32
    assert made.row("all", "sotl").environments == 0
