"""A sampled sweep, from the command to the report."""

import json
from pathlib import Path

import pandas as pd

from gensweep.orchestrator.sweep import load_sweep

EXAMPLE = str(Path(__file__).parents[2] / "examples/sampled/sweep.yaml")
SMALL = ["max_epochs=1", "width=2", "measures=[sotl]"]


def test_the_example_is_trained_binned_and_extended(lab):
    words = ["train", EXAMPLE, "--store", "store", *(word for change in SMALL for word in ("--set", change))]
    said = " ".join(lab.run(*words, "--set", "samples=8").split())
    assert "lr, into 2 bins" in said and "weight_decay, into 2 bins" in said

    rates = [run.config.lr for run in load_sweep(EXAMPLE, [*SMALL, "samples=8"]).runs]
    assert sorted(pd.read_csv(lab.folder / "store/report/runs.csv").lr) == sorted(rates)
    planned = json.loads(lab.run(*words, "--set", "samples=11", "--dry-run", "--json"))
    assert [run["state"] for run in planned] == ["max_epochs"] * 8 + ["pending"] * 3
