import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import analysis
from tests.analysis import obvious

GAP = [0.1, 0.4, 0.2, 0.6, 0.3, 0.5]
NORM = [1, 2, 3, 6, 5, 4]
LR = [1, 1, 1, 2, 2, 2]


@pytest.fixture
def table(tmp_path):
    def save(**columns):
        columns = {"lr": LR, "gap": GAP, "norm": NORM} | columns
        pd.DataFrame(columns).dropna(axis="columns", how="all").to_csv(tmp_path / "table.csv", index=False)
        return "table.csv"

    return save


def test_flags_choose_the_columns(table, report):
    optimisers = ["sgd", "None", "sgd", "None", "sgd", "None"]
    source = table(error=GAP, gap=GAP[::-1], arch="NA", opt=optimisers, norm_2=GAP, norm_kind="l2", **{"x[a,b]": NORM})
    made = report(source, "--gap", "error", "--group", "arch", "--hparams", "opt", "--measures", "norm*,x[a,b]")
    assert made.statistics.measure.tolist() == ["norm", "norm_2", "x[a,b]"]
    assert made.row("NA", "norm").tau_gap == pytest.approx(obvious.tau(NORM, GAP))
    assert made.row("NA", "norm").ncmi_min == pytest.approx(obvious.ncmi(NORM, GAP, optimisers))
    assert made.runs.gap.tolist() == GAP
    assert made.runs.source_gap.tolist() == GAP[::-1]


def test_tau_tse_ema_does_not_need_tse_ema_among_the_measures(table, report):
    made = report(table(tse_ema=[-value for value in NORM]), "--measures", "norm")
    assert made.statistics.tau_tse_ema.tolist() == [-1]


def test_a_tie_that_subtraction_broke_is_a_tie(table, report):
    made = report(table(gap=[0.9 - 0.7, 0.3 - 0.1, 0.3, 0.4, 0.5, 0.6]))
    assert made.row("all", "norm").tau_gap == pytest.approx(obvious.tau(NORM, [2, 2, 3, 4, 5, 6]))
    assert "Counted as tied: 1 gap" in made.text


def test_a_hyper_parameter_is_compared_by_value_and_empty_is_a_value(table, report):
    made = report(table(lr=["0.01", "1e-2", "0.010", "", "", ""], width=8))
    assert made.row("all", "norm").ncmi_mean == pytest.approx(obvious.ncmi(NORM, GAP, LR))
    assert "a value of its own: lr" in made.text


def test_missing_values_are_left_out_and_infinite_measures_ranked(table, report):
    made = report(table(norm=[np.nan, 2, 3, np.inf, 5, 4], gap=[*GAP[:5], np.inf]))
    assert made.row("all", "norm").runs == 4
    assert made.row("all", "norm").tau_gap == pytest.approx(obvious.tau(NORM[1:5], GAP[1:5]))
    assert "No finite value of gap: 1 run, left out" in made.text


@pytest.mark.parametrize(
    ("columns", "has_tau", "reason"),
    [
        ({"norm": 1}, False, "the measure is the same in every run"),
        ({"gap": 0.1}, False, "the gap is the same in every run"),
        ({"norm": [1, *[None] * 5]}, False, "fewer than two runs"),
        ({"lr": 0.1}, True, "no hyper-parameter varies"),
        ({"width": range(6)}, True, "given width, as no two runs share a value"),
        ({"gap": LR}, True, "given lr, as the gap is constant"),
    ],
)
def test_what_is_undefined_is_null_with_the_reason(table, report, columns, has_tau, reason):
    made = report(table(**columns))
    row = made.row("all", "norm")
    assert row[["ncmi_min", "ncmi_mean", "tau_gap"]].notna().tolist() == [False, False, has_tau]
    assert reason in row.reason
    assert reason in made.text


def test_cells_of_two_come_with_a_warning(table, report):
    made = report(table(lr=[1, 1, 2, 2, 3, 3]))
    assert made.row("all", "norm").ncmi_min == pytest.approx(1)
    assert "noise would score 1" in made.text


def test_names_stay_text_and_never_squeeze_the_numbers(table, report):
    names = {"[/bold]:smile:": GAP, "x" * 120: GAP, "a\x1b[2Jb": GAP}
    made = report(table(group="[red]g", tse_ema=GAP, **names))
    assert "[red]g: 6 of 6" in made.text
    assert "[/bold]:smile:" in made.text
    assert "\x1b" not in made.screen
    assert made.text.replace("†", "").count("1.00 1.00 1.00") == 4
    too_long = [line for line in made.screen.splitlines() if len(line) > 80 and not line.startswith("Wrote")]
    assert {line.split()[0].strip(",.;") for line in too_long} == {"x" * 120}  # it is whole


@pytest.mark.parametrize(
    ("columns", "flags", "cause"),
    [
        ({"gap": None}, [], "give --gap one of: lr, norm"),
        ({}, ["--measures", "nrom"], "did you mean 'norm'"),
        ({}, ["--hparams", "hp.*"], "No column matches 'hp.*'"),
        ({}, ["--group", "arch"], "give --group one of"),
        ({}, ["--measures", ","], "--measures is empty"),
        ({}, ["--all-runs"], "is for stores"),
        ({}, ["--converged-only"], "no 'state' column"),
        ({}, ["--out", "table.csv"], "Cannot write"),
        ({"norm": None}, [], "no other column of numbers"),
        ({"norm": [1, 2, "3;", 4, 5, 6]}, [], "Row 4 of column 'norm' holds '3;'"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(table, refusal, columns, flags, cause):
    assert cause in refusal(table(**columns), *flags)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "has no runs"),
        ("t.csv", b"gap,norm\n1,0,5\n2,0,7\n", "Row 2 of t.csv has 3 cells"),
        ("t.csv", b"gap,norm,norm\n1,2,3\n", "more than one column named 'norm'"),
        ("t.csv", b"\xff\xfeg\x00", "UTF-8"),
        ("t.parquet", b"gap\n1\n", "cannot be read as Parquet"),
        ("t.xls", b"gap\n1\n", "not a .csv, .tsv, .xlsx or .parquet"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, refusal, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert cause in refusal(name)


def test_a_wrong_address_is_refused(refusal):
    assert "does not exist" in refusal("nowhere")
    assert "no store.json" in refusal(".")
    assert "Cannot open the URI" in refusal("nonsense://a/b")


def test_the_report_goes_to_the_working_folder_and_never_over_its_source(table, command, refusal):
    assert command(table()).exit_code == 0
    assert "would overwrite its source" in refusal("report/runs.csv")


@pytest.mark.parametrize(
    ("out", "cause"),
    [(".", "would overwrite its source"), ("runs.csv", "Cannot write to"), ("runs.csv/report", "Cannot write to")],
)
def test_a_folder_that_cannot_take_the_report_is_refused_before_the_work(
    table, refusal, tmp_path, monkeypatch, out, cause
):
    (tmp_path / table()).rename(tmp_path / "runs.csv")
    before = set(tmp_path.iterdir())
    monkeypatch.setattr("gensweep.analysis.reporting.examine", lambda *_: pytest.fail("the statistics were begun"))
    assert cause in refusal("runs.csv", "--out", out)
    assert set(tmp_path.iterdir()) == before


def test_the_module_runs_without_the_training_stack_and_imports_pandas_late(table, tmp_path):
    script = """
import runpy, sys
import gensweep.analysis.cli
assert not {"pandas", "numpy", "pyarrow"} & set(sys.modules)
try:
    runpy.run_module("analysis", run_name="__main__")
finally:
    assert not {"torch", "ray", "gensweep.worker", "gensweep.orchestrator"} & set(sys.modules)
"""
    words = [sys.executable, "-c", script, tmp_path / table(), "--out", tmp_path]
    subprocess.run(words, cwd=Path(analysis.__file__).parents[1], check=True, capture_output=True)
    assert len(pd.read_csv(tmp_path / "statistics.csv")) == 1
