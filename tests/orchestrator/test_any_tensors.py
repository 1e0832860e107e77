"""Sweeps on tokens and on regression targets, through the commands."""

import json
import runpy
import shutil

import pandas as pd
import pytest
import torch

from tests.orchestrator.lab import ROOT

REGRESSION = """\
import torch


def waves():
    inputs = torch.randn(60, 3)
    return (inputs[:30], inputs[:30].sum(1).sin()), (inputs[30:], inputs[30:].sum(1).sin())
"""
SWEEP = """\
name: waves
base: {dataset: waves.py:waves, model: shallow, loss: mse, max_epochs: 5, measures: [sotl, margin]}
grid: {lr: [0.01, 0.03, 0.1], width: [4, 8]}
"""


@pytest.mark.slow
def test_the_modular_addition_example_stores_a_plain_loops_accuracies(lab):
    example = shutil.copytree(ROOT / "examples/modular_addition", lab.folder / "example")
    words = [example / "sweep.yaml", "--set", "max_epochs=30", "--set", "dataset.p=11", "--only", "weight_decay=0.1,2"]
    assert "Basis: a probe of 2 networks" in lab.run("launch", *words, "--dry-run", "--probe")
    lab.run("train", *words)
    store, plugins = lab.folder / "runs/modular_addition", runpy.run_path(str(example / "plugins.py"))
    runs = pd.read_parquet(store / "runs")
    for run in runs.itertuples():
        network = plugins["Transformer"](3, 11, 32, 4).eval()
        network.load_state_dict(torch.load(store / run.weights / "final.pt", weights_only=True))
        train, _, test, _ = plugins["sums"](11, json.loads(run.settings)["dataset.train_fraction"])
        for tokens, stored in ((train, run.train_accuracy), (test, run.test_accuracy)):
            right = [network(row[None]).argmax().item() == (row[0] + row[1]).item() % 11 for row in tokens]
            assert stored == sum(right) / len(right)
    assert len(runs) == 8 and runs.train_accuracy.min() > 0.3
    assert pd.read_csv(store / "report/statistics.csv").tau_gap.notna().any()


@pytest.mark.slow
def test_a_regression_goes_from_its_function_to_a_report_on_the_gap_of_losses(lab):
    (lab.folder / "waves.py").write_text(REGRESSION)
    (lab.folder / "waves.yaml").write_text(SWEEP)
    store = lab.folder / "runs/waves"
    assert "set `loss: mse`" in lab.run("train", "waves.yaml", "--set", "loss=cross_entropy", status=2)
    assert "accuracy" not in lab.run("train", "waves.yaml")
    lab.run("measure", store, "distance_from_init", "--code", "waves.py", "--no-ray")
    assert "6 of 6 runs done" in lab.run("status", store)
    runs, ranked = pd.read_parquet(store / "runs"), pd.read_csv(store / "report/statistics.csv").set_index("measure")
    values = pd.read_parquet(store / "measures").pivot(index="run_id", columns="measure", values="value")
    gaps = (runs.test_loss - runs.train_loss).set_axis(runs.run_id)
    assert ranked.tau_gap["distance_from_init"] == pytest.approx(values.distance_from_init.corr(gaps, "kendall"))
    assert values.margin.isna().all()
    assert "test loss minus training loss" in (store / "report/report.html").read_text().lower()
