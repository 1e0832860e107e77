"""A store of every released format opens, whole, in this gensweep."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from gensweep.worker.store import layout
from tests.orchestrator.lab import snapshot

STORES = Path(__file__).parent / "stores"


@pytest.mark.parametrize("number", range(1, layout.FORMAT + 1))
def test_it_is_reported_resumed_and_measured(lab, number):
    store = shutil.copytree(STORES / f"format-{number}", lab.store)
    runs, measures, weights = (
        *(pd.read_parquet(store / name) for name in ("runs", "measures")),
        snapshot(store / "weights"),
    )
    assert [(row["state"], row["epoch"]) for row in lab.status()] == [("max_epochs", 4)] * 2 + [("pending", 2)]
    assert "Missing: 1 pending" in lab.run("report", store)

    output = lab.run("train", STORES / f"format-{number}.yaml", "--store", store, "--set", "measures=[sotl,margin]")
    assert "resumed after epoch 2" in output and [entry["epoch"] for entry in lab.epochs_begun()] == [2, 3]
    table = pd.read_csv(store / "report/runs.csv", engine="pyarrow").set_index("run_id")  # which reads floats exactly
    assert table.margin.notna().all() and len(table) == 3
    assert table.gap[runs.run_id].tolist() == runs.gap.tolist()
    for row in measures.dropna(subset="value").itertuples():
        assert table[row.measure][row.run_id] == row.value
    assert snapshot(store / "weights").items() >= weights.items()
