"""Which studies show the thesis, what --beyond may name, and which measures are held out."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gensweep
from gensweep.analysis import AnalysisError
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.frame import from_frame
from gensweep.analysis.study import make_study

THESIS = gensweep.load("thesis")
MLP = THESIS[THESIS.group == "mlp"]


def study(runs, **options):
    return make_study(from_frame(runs), ReportOptions(**options))


@pytest.mark.parametrize(
    ("runs", "shows"),
    [
        (THESIS, True),
        (MLP, True),
        (MLP[MLP.depth == 2], True),
        (THESIS.replace({"group": {"sgld": "mine"}}), True),
        (MLP.assign(group="mine"), False),
        (MLP.assign(model="nets.py:mlp"), False),
        (MLP.rename(columns={"depth": "dropout"}), False),
        (MLP[["group", "lr", "width", "depth", "gap"]].assign(norm=MLP.sotl), False),
        (pd.concat([MLP, MLP.assign(group="mine")]), False),
    ],
)
def test_a_groups_name_alone_does_not_show_the_thesis(runs, shows):
    assert study(runs).shows_thesis is shows


def test_the_replication_shows_the_thesis():
    assert study(gensweep.load(Path(__file__).parents[2] / "docs/replication/runs.csv")).shows_thesis


def test_another_study_shows_it_only_on_request_and_programs_always_get_it(tmp_path, command):
    runs = THESIS[THESIS.group == "control"][::3].assign(group="mine")
    runs[["group", "lr", "width", "depth", "gap", "sotl", "tse_ema"]].to_csv("runs.csv", index=False)
    for out, flags in (("plain", []), ("asked", ["--thesis-tables"])):
        screen = command("runs.csv", "--out", out, *flags).output
        page, names = (tmp_path / out / "report.html").read_text(), {p.name for p in (tmp_path / out).glob("tables/*")}
        said = " ".join(screen.split())
        shown = ["speed predicts" in said, "speed predicts" in page, "tau_tse_ema" in page, "τ with " in said]
        assert [*shown, "verdicts.tex" in names, "thesis-group_1.tex" in names] == [bool(flags)] * 6
    for name in ("statistics.csv", "rivals.csv", "verdicts.csv"):
        assert (tmp_path / "plain" / name).read_text() == (tmp_path / "asked" / name).read_text()
    assert pd.read_csv("plain/statistics.csv").tau_tse_ema.notna().all()


def test_the_tables_count_what_is_beyond_chance_once_corrected():
    findings = gensweep.evaluate(THESIS[THESIS.group.isin(["mlp", "sgld"])])
    tables, rows = {table.name: table for table in findings.tables}, findings.statistics
    assert (rows.ncmi_mean_p_adjusted <= 0.05).sum() < (rows.ncmi_mean_p <= 0.05).sum()
    for name in ("tau_gap", "ncmi_min", "ncmi_mean"):
        assert f": {(rows[f'{name}_p_adjusted'] <= 0.05).sum()} of 14 values" in tables[f"{name}_by_group"].reading


@pytest.fixture
def runs():
    train, test, other = np.random.default_rng(0).uniform(0.5, 1, (3, 8))
    runs = pd.DataFrame({"lr": [0.1, 0.2] * 4, "train_acc": train, "final_acc": test, "optimizer": "sgd"})
    runs = runs.assign(mistakes=100 * (1 - test), overfit=train - test, val_loss=other, spectral_gap=other**2)
    return runs.assign(fit=[None, *other[1:]], generalization_gap_loss=other**3, blank=None)


def test_beyond_gives_floats_and_leaves_a_measure_a_measure(runs):
    (group,) = study(runs, gap="train_acc-final_acc", beyond=("Fit", "train_acc")).groups
    pd.testing.assert_frame_equal(group.beyond, runs[["fit", "train_acc"]], check_column_type=False)
    assert "fit" in group.measures
    assert study(runs, gap="overfit").groups[0].beyond.shape == (8, 0)


@pytest.mark.parametrize(
    ("beyond", "said"),
    [
        ("fitt", "did you mean 'fit'"),
        ("train_acc - final_acc", "is the gap itself"),
        ("overfit", "amounts to the gap"),
        ("train_acc,final_acc", "amounts to the gap"),
        ("train_acc,mistakes", "amounts to the gap"),
        ("optimizer", "holds text"),
        ("blank", "is empty"),
    ],
)
def test_beyond_refuses_the_gap_and_what_is_no_number(runs, beyond, said):
    with pytest.raises(AnalysisError, match=re.escape(said)):
        study(runs, gap="train_acc-final_acc", beyond=tuple(beyond.split(",")))


def test_measures_are_held_out_by_name_or_by_restating_the_gap(runs):
    expected = {"mistakes", "overfit", "val_loss", "generalization_gap_loss"}
    assert study(runs, gap="train_acc-final_acc").held_out == expected
    named = study(runs, gap="train_acc-final_acc", measures=("val_loss", "final_acc", "fit"))
    assert named.held_out == {"val_loss", "final_acc"}
