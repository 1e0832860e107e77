"""`evaluate(load(store))` gives the report's findings."""

import io
import json
import sys
from dataclasses import fields
from itertools import product

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

from gensweep.analysis import evaluate, load
from gensweep.analysis.findings.capacity_tests import JOINT
from gensweep.analysis.reporting import write_report
from tests.analysis.stores import Store

# The built-in sweeps in small: each group's fixed settings, the grid, and the seeds.
SHAPES = {
    "demo": ({"all": {"model": "mlp"}}, {"lr": [0.1, 0.3], "width": [8, 16], "depth": [1, 2]}, 2),
    "thesis": ({"control": {}, "sgld": {"temperature": 1e-8}}, {"lr": [0.1, 0.2, 0.3], "width": [8, 16]}, 1),
    "random-labels": ({"all": {"model": "vgg"}}, {"random_labels": [0, 1], "train_size": [100, 200, None]}, 2),
    "confusion": ({"all": {"train_size": 100}}, {"confusion_size": [0, 10, 20]}, 2),
    "hidden-units": ({"all": {"model": "shallow", "model.seed": 3}}, {"width": [8, 16, 32]}, 2),
}
MEASURES = ["tse_ema", "pac_bayes_sharpness", "initial_grad_variance", "runtime"]  # the last is a user's


def planted(folder, groups, grid, seeds):
    store, random = Store(folder, {group: list(grid) for group in groups}), np.random.default_rng(0)
    for number, (group, *point, seed) in enumerate(product(groups, *grid.values(), range(seeds))):
        settings = groups[group] | dict(zip(grid, point, strict=True)) | {"seed": seed}
        store.plan(number, group, MEASURES, **settings)
        store.finish(number, 1 / (2 + number), group, **settings)
        curve = [{"kl": random.uniform(1, 9) / 10**k, "error_rise": k / 15} for k in range(4)]
        rows = [{"measure": name, "value": random.normal(), "curve": None} for name in MEASURES]
        store.measure(number, *rows, {"measure": "pac_bayes_bound", "value": None, "curve": json.dumps(curve)})
    store.plan(999, group, MEASURES, **settings | {"seed": 9})
    return store


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_every_table_is_the_reports(tmp_path, monkeypatch, shape):
    store, shown = planted(tmp_path, *SHAPES[shape]), []
    monkeypatch.setattr(
        "gensweep.analysis.reporting.documents", lambda study, findings, *_: shown.append(findings) or {}
    )
    write_report(str(store.path), None, Console(file=io.StringIO()))
    ours, (expected,) = evaluate(load(store.path)), shown
    for field in fields(expected):
        if field.name not in ("tables", "summary"):
            pd.testing.assert_frame_equal(getattr(ours, field.name), getattr(expected, field.name), check_exact=True)
    for mine, theirs in zip(ours.tables, expected.tables, strict=True):
        pd.testing.assert_frame_equal(mine.frame, theirs.frame, check_exact=True)
        assert mine.reading == theirs.reading
    assert ours.summary == expected.summary
    assert (JOINT in set(ours.capacity_tests.measure)) == (shape not in ("demo", "thesis"))


def test_a_loaded_store_can_be_split_joined_and_saved(tmp_path):
    runs = load(planted(tmp_path, *SHAPES["confusion"]).path)
    pd.concat([runs[:3], runs[3:]]).to_parquet(tmp_path / "t.parquet")
    tests = evaluate(pd.read_parquet(tmp_path / "t.parquet"), measures="runtime").capacity_tests
    assert tests[["measure", "runs"]].to_numpy().tolist() == [["runtime", 6], [JOINT, 6]]


def test_groups_of_a_setting_with_empty_cells_are_named_as_in_the_report(tmp_path):
    runs = load(planted(tmp_path, *SHAPES["random-labels"]).path)
    assert evaluate(runs, group="train_size", measures="runtime").statistics.group.tolist() == ["100", "200", "(none)"]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("stream", "shows"), [(Terminal, True), (io.StringIO, False)])
def test_a_progress_bar_shows_in_a_terminal_and_not_in_a_log(tmp_path, monkeypatch, stream, shows):
    runs = load(planted(tmp_path, *SHAPES["confusion"]).path)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(sys, "stderr", stream())
    evaluate(runs, measures="runtime")
    assert ("Statistics" in sys.stderr.getvalue()) == shows


def test_notes_go_to_the_logger_of_the_first_release(tmp_path, caplog):
    load(planted(tmp_path, *SHAPES["confusion"]).path)
    assert {record.name for record in caplog.records} == {"analysis"}
    assert "as last launched" not in caplog.text
