"""The three tests of a capacity measure, on stores whose answers are planted."""

import json
import math
from io import StringIO

import pandas as pd
import pytest
from rich.console import Console

from gensweep.analysis.reporting import write_brief_report, write_report
from tests.analysis.stores import Store

JOINT = "kl_at_sharpness_0.1"


def report(folder, axes, runs):
    """`runs` has each one's settings, test error and measures. Under noise its error rises by ln(norm/KL)/10."""
    store = Store(folder, {"all": axes})
    store.declare(ab={"is_logarithm": True})
    for number, (settings, error, values) in enumerate(runs):
        store.plan(number, "all", values, **settings)
        store.finish(number, error, "all", settings.pop("state", "converged"), **settings)
        curve = [{"kl": values["norm"] * math.exp(-k), "error_rise": k / 10} for k in (0, 0.5, 2, 8)]
        rows = [{"measure": name, "value": value, "curve": None} for name, value in values.items()]
        for row in rows:
            if row["measure"] == "log_norm":
                row |= {"settings": {"code": "ab"}}
        store.measure(number, *rows, {"measure": "pac_bayes_bound", "value": 1.0, "curve": json.dumps(curve)})
    write_report(str(folder), None, Console(file=(said := StringIO()), width=500))
    passes = pd.read_csv(folder / "report/capacity_tests.csv", dtype={"passes": "boolean"}).set_index("measure").passes
    return {name: None if pd.isna(value) else value for name, value in passes.items()}, said.getvalue()


def test_random_labels(tmp_path):
    def values(noise, size):
        return {
            "norm": size * (1 + noise),
            "log_norm": math.log(size + noise * (size + 50)),  # the log grows less, but the capacity more
            "log_undeclared": math.log(size + noise * (size + 50)),
            "log_l2_capacity": math.log(size + noise * (size + 50)),
            "slower": size + noise * (5000 - size / 2),
            "smaller_at_first": size * (1 + noise) - 150 * noise,
            "unknown": None if noise else size,
        }

    runs = [
        ({"random_labels": n, "train_size": s}, 0.5 + 0.4 * n, values(n, s)) for n in (0, 1) for s in (100, 200, 900)
    ]
    passes, said = report(tmp_path, ["random_labels", "train_size"], runs)
    assert {name for name, verdict in passes.items() if verdict} == {"norm", "log_norm", "log_l2_capacity", JOINT}
    assert passes["unknown"] is None and not passes["slower"]
    assert f"The random-labels test is passed by 4 of 8: norm, log_norm, log_l2_capacity, {JOINT}." in said
    evidence = pd.read_csv(tmp_path / "report/capacity_tests.csv").set_index("measure").evidence
    assert "unless it is a logarithm" in evidence["log_undeclared"]
    page = (tmp_path / "report/report.html").read_text()
    assert "each measure against train_size" in page and "expected sharpness against KL" in page


def test_confusion_counts_only_runs_that_fit_their_training_set(tmp_path):
    runs = [({"confusion_size": k}, 0.3 + k / 100, {"norm": 1 + k, "noisy": (3 * k) % 5}) for k in range(5)]
    runs.append(({"confusion_size": 9, "state": "max_epochs"}, 0.9, {"norm": 0.1, "noisy": 9}))
    passes, _ = report(tmp_path, ["confusion_size"], runs)
    assert passes == {"norm": True, "noisy": False, "pac_bayes_bound": False, JOINT: True}
    evidence = pd.read_csv(tmp_path / "report/capacity_tests.csv").evidence[0]
    assert evidence == f"τ = 1.00, p = {1 / math.factorial(5):.2g}"


@pytest.mark.parametrize("error_falls", [True, False])
def test_hidden_units_needs_a_test_error_that_falls(tmp_path, error_falls):
    errors = {width: 1 / width if error_falls else width / 1000 for width in (8, 16, 32, 64, 128)}
    runs = [
        ({"model": "shallow", "width": w}, error, {"norm": 1 / w, "size": w, "margin": 1 / w})
        for w, error in errors.items()
    ]
    passes, said = report(tmp_path, ["width"], runs)
    assert (passes["norm"], passes["size"]) == ((True, False) if error_falls else (None, None))
    assert passes["margin"] is None
    assert ("the test error is not seen to fall" in said) != error_falls


@pytest.mark.parametrize(("rates", "is_told"), [([0.1], True), ([0.1, 0.2], False)])
def test_a_sweep_ends_with_the_result_of_a_capacity_test_only_if_it_is_nothing_else(tmp_path, rates, is_told):
    settings = [{"random_labels": n, "train_size": size, "lr": lr} for n in (0, 1) for size in (9, 99) for lr in rates]
    runs = [(each, 0.5, {"norm": each["train_size"] * (1 + each["random_labels"])}) for each in settings]
    assert report(tmp_path, ["random_labels", "train_size", "lr"], runs)[0]["norm"]
    screens = write_brief_report(str(tmp_path), Console(file=StringIO(), width=500))
    assert ("The random-labels test is passed by" in screens[0]) == is_told
