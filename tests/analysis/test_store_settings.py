"""A store's seeds, the settings that older runs lack, and networks that were trained elsewhere."""

from itertools import product

import numpy as np
import pytest

import gensweep
from tests.analysis.stores import Store


def scored_three_ways(store, report, tmp_path, measure="sotl"):
    """The measure's row from the store, from its runs.csv, and from Python."""
    made = report(store.path)
    made.runs.to_csv(tmp_path / "again.csv", index=False)
    tables = made.statistics, report(tmp_path / "again.csv").statistics
    tables += (gensweep.evaluate(gensweep.load(store.path)).statistics,)
    assert all(table.measure.tolist() == [measure] for table in tables)
    return [table.iloc[0] for table in tables]


@pytest.mark.slow
@pytest.mark.parametrize("seed", ["data_seed", "order_seed"])
@pytest.mark.parametrize("is_measures_name", [False, True])
def test_runs_that_differ_in_a_seed_are_one_configuration(tmp_path, report, seed, is_measures_name):
    store, measure = Store(tmp_path / "store", {"control": ["lr"]}), seed if is_measures_name else "sotl"
    for number, (lr, value) in enumerate(product(range(8), range(3))):
        settings = {"lr": lr, "seed": 1} | ({} if value == 1 else {seed: value})  # left out where it is `seed`
        store.plan(number, measures=[measure], **settings)
        store.measure(number, {"measure": measure, "value": number / 7})
        store.finish(number, number / 100, **settings)
    for row in scored_three_ways(store, report, tmp_path, measure):
        assert (row.runs, row.configurations, row.hparams) == (24, 8, "lr")
    assert gensweep.load(store.path)[f"training_{seed}" if is_measures_name else seed].tolist() == [0, 1, 2] * 8


def test_earlier_runs_had_the_defaults_and_their_seeds_make_no_axis(tmp_path, report):
    store = Store(tmp_path / "store", {"control": ["lr"]})
    later = {"loss": "cross_entropy", "objective": None, "label_smoothing": 0.0, "warmup_epochs": 0.0, "bias": False}
    for lr in range(4):
        store.add(lr, lr / 10, lr, listed=False, lr=lr, seed=0)
        store.add(4 + lr, lr / 10 + 0.01, lr, lr=lr, seed=0, order_seed=5, **later)
    row = report(store.path, "--all-runs").row("control", "sotl")
    assert (row.runs, row.configurations, row.hparams) == (8, 4, "lr")


def imported(folder, settings, measured=True):
    store = Store(folder, {"all": list(settings[0])})
    store.manifest["imported"] = True
    for number, each in enumerate(settings):
        store.plan(number, "all", [], **each)
        store.finish(number, number / 100, "all", "imported", {"epochs": None}, **each)
        if measured:
            store.measure(number, {"measure": "sotl", "value": number})
    return store


def test_imported_networks_count_whatever_their_hyper_parameters_are_called(tmp_path, report, command):
    names = ["epochs", "LR", "sotl"]
    store = imported(tmp_path / "store", [dict(zip(names, point, strict=True)) for point in product([5, 9], repeat=3)])
    for row in scored_three_ways(store, report, tmp_path):
        assert (row.runs, row.tau_gap, row.hparams.lower()) == (8, 1, "training_epochs,lr,training_sotl")
    store.add(8, None, None, "all", "diverged", epochs=5, LR=50)
    said = " ".join(command(store.path).output.split())
    assert "9 imported networks" in said and "Diverged: 1 run" in said
    assert not any(word in said for word in ("launched", "Converged", "milestone", "Unknown"))
    assert "Training curves" not in (store.path / "report/report.html").read_text()
    assert report(store.path, "--converged-only").row("all", "sotl").runs == 8


def test_imported_networks_may_come_from_a_random_search_and_get_none_of_our_defaults(tmp_path, report):
    draws = np.random.default_rng(0).uniform(size=16).tolist()
    settings = [{"rate": rate, "random_seed": 0} for rate in draws]
    settings[-1]["loss"] = "hinge"
    made = report(imported(tmp_path / "store", settings).path)
    assert "rate, into 4 bins" in made.text and "though named like seeds: random_seed" in made.text
    assert made.runs.loss.dropna().tolist() == ["hinge"]


def test_imported_networks_without_measures_or_hyper_parameters(tmp_path, command):
    result = command(imported(tmp_path / "store", [{}] * 3, measured=False).path)
    assert result.exit_code == 0 and "`gensweep measure` takes them" in " ".join(result.output.split())
