"""`report A B` and `load([A, B])`, on stores that are built by hand."""

import json

import pandas as pd
import pytest
from scipy.stats import kendalltau

import gensweep
from gensweep.analysis.reading import read_sources
from gensweep.analysis.sources.location import locate
from tests.analysis.stores import Store, run_id


@pytest.fixture
def a(tmp_path):
    return Store(tmp_path / "a", {"control": ["lr"]})


@pytest.fixture
def b(tmp_path):
    return Store(tmp_path / "b", {"control": ["lr"]})


def load(*stores, **options):
    return gensweep.load([store.path for store in stores], **options).set_index("run_id")


def read(*stores):
    return read_sources([locate(str(store.path)) for store in stores])


def test_the_runs_of_all_are_scored_together_and_a_shared_one_once(a, b, report):
    gaps, values = [0.1, 0.3, 0.2, 0.5, 0.4, 0.6], [1, 2, 3, 4, 6, 5]
    for store, numbers in {a: range(4), b: range(2, 6)}.items():
        for number in numbers:
            store.add(number, gaps[number], values[number], lr=number + 1)
    found = report(a.path, b.path)
    assert len(found.runs) == 6 and "with the same training: 2 runs" in found.text
    assert found.row("control", "sotl").tau_gap == pytest.approx(kendalltau(gaps, values).statistic)


def test_the_same_training_gets_the_measures_and_snapshots_of_both(a, b, caplog):
    for store in (a, b):
        store.plan(1, lr=1)
    a.finish(1, 0.1, lr=1)
    b.finish(1, 0.1, outcomes={"attempt": "0002-00000000"}, lr=1)
    a.measure(1, {"measure": "sotl", "value": 1.0}, {"measure": "margin", "reason": "out of memory"})
    b.measure(1, *({"measure": name, "value": 2.0} for name in ("sotl", "margin", "path_norm")))
    b.snapshots(1, {"epoch": 2, "gap": 0.05}, attempt="0002-00000000")
    b.measure_early(1, {"measure": "sotl", "epoch": 2, "value": 0.5}, attempt="0002-00000000")
    (row,) = load(a, b)[["sotl", "margin", "path_norm", "gap@2", "sotl@2"]].values.tolist()
    assert row == [1, 2, 2, 0.05, 0.5] and "different values of sotl," in caplog.text


@pytest.mark.parametrize("difference", ["gap", "last bit", "curve"])
def test_another_training_of_a_run_lends_it_nothing(a, b, caplog, difference):
    a.add(1, 0.1, 1.0, lr=1)
    a.finish(1, 0.1, outcomes={"train_loss": 0.3}, lr=1)
    b.plan(1, lr=1)
    loss = 0.1 + 0.2 if difference == "last bit" else 0.3
    b.finish(1, 0.2 if difference == "gap" else 0.1, outcomes={"train_loss": loss}, lr=1)
    b.measure(1, {"measure": "sotl", "value": 2.0}, {"measure": "margin", "value": 3.0})
    b.snapshots(1, {"epoch": 2, "gap": 0.05})
    for store, first in {a: 2.0, b: 2.5 if difference == "curve" else 2.0}.items():
        curve = pd.DataFrame({"run_id": run_id(1), "epoch": [1, 2], "loss": [first, 1.0]})
        curve.to_parquet(store.file(f"curves/{run_id(1)}.parquet"))
    table = load(a, b)
    assert table[["gap", "sotl"]].values.tolist() == [[0.1, 1]] and not {"margin", "gap@2"} & set(table)
    assert f"with different losses, as another device or count of threads gives: 1 run ({run_id(1)})" in caplog.text
    assert load(b, a)[["sotl", "margin"]].values.tolist() == [[2, 3]]
    assert read(a, b).curves.loss.tolist() == [2, 1]


def test_a_result_counts_wherever_it_lies_and_a_damaged_one_gives_way(a, b, caplog):
    a.plan(1, lr=1)
    b.add(1, 0.1, 1.0, listed=False, lr=1)
    for store in (a, b):
        store.add(2, 0.2, 2.0, lr=2)
        store.plan(3, lr=3)
    a.file(f"runs/{run_id(2)}.parquet").write_text("torn")
    b.attempt(3, "0001-00000000", "failed", error="no memory")
    b.add(4, 0.4, 4.0, listed=False, lr=4)
    assert load(a, b).state.tolist() == ["converged", "converged", "failed"]
    assert f"{a.path}/runs/{run_id(2)}.parquet" in caplog.text
    assert load(a, b, all_runs=True).gap.dropna().tolist() == [0.1, 0.2, 0.4]


def test_a_result_of_an_earlier_sweep_gives_way_to_one_of_a_last_sweep(a, b):
    a.add(1, 0.1, 1.0, listed=False, lr=1)
    b.add(1, 0.2, 2.0, lr=1)
    assert load(a, b)[["gap", "sotl"]].values.tolist() == [[0.2, 2]]


def test_a_measure_that_the_first_store_dropped_does_not_come_back(a, b):
    for store in (a, b):
        store.add(1, 0.1, 1.0, lr=1)
    b.measure(1, {"measure": "margin", "value": 3.0})
    a.file("versions.json").write_text(json.dumps({"removed": ["margin"]}))
    assert "margin" not in load(a, b)


@pytest.mark.parametrize(
    ("first", "second", "added"),
    [
        ({"batch_size": 32}, {"batch_size": 64}, ["batch_size"]),
        ({"seed": 0}, {"seed": 1}, []),
        ({}, {"precision": "float32", "bias": False}, []),  # the first release had these defaults
        ({}, {"precision": "bf16"}, ["precision"]),
        ({"optimizer": "sgd", "momentum": 0.9}, {"optimizer": "adam"}, ["optimizer"]),
        ({"model": "a.py:f", "model.code": "1"}, {"model": "b.py:f", "model.code": "1"}, []),
        ({"model": "a.py:f", "model.code": "1"}, {"model": "a.py:f", "model.code": "2"}, ["model.code"]),
        ({"model.code": "1"}, {"model.code": "1", "model.sizes": [2]}, ["model.sizes"]),
    ],
)
def test_a_setting_in_which_the_stores_differ_becomes_an_axis(a, b, first, second, added):
    for number in range(4):
        store, settings = (a, first) if number < 2 else (b, second)
        store.add(number, 0.1, 1.0, lr=number + 1, **settings)
    found = read(a, b)
    assert found.axes == {"control": ["lr", *added]}
    assert any("were not axes" in note for note in found.notes) == bool(added)


@pytest.mark.parametrize(("init", "added"), [("torch", []), ("he", ["init"])])
def test_a_setting_that_goes_with_an_axis_becomes_none_unless_the_stores_disagree(tmp_path, init, added):
    a, b = Store(tmp_path / "a", {"control": ["model"]}), Store(tmp_path / "b", {"control": ["lr"]})
    a.add(1, 0.1, 1.0, model="mlp", init="torch", lr=1)
    a.add(2, 0.1, 1.0, model="vgg", init="he", lr=1)
    for lr in (1, 2):
        b.add(2 + lr, 0.1, 1.0, model="mlp", init=init, lr=lr, seed=1)
    found = read(a, b)
    assert found.axes == {"control": ["model", "lr", *added]} and "and are now: model, lr" in found.notes[0]


@pytest.mark.parametrize(
    ("history", "scored"),
    [({"y": 1}, ["mine[code=x]", "mine[code=y]"]), ({"x": 1, "y": 2}, ["mine"])],
)
def test_two_versions_of_a_measure_never_share_a_column(a, b, history, scored):
    for number, (store, code, named) in enumerate([(a, "x", {"w": 4, "x": 5}), (b, "y", history)]):
        store.plan(number, measures=["mine"], lr=number)
        store.finish(number, 0.1, lr=number)
        store.measure(number, {"measure": "mine", "settings": {"code": code}, "value": number + 1.0})
        store.file("versions.json").write_text(json.dumps({"named": {"mine": named}}))
    assert read(a, b).measures == scored
    assert load(a, b)[scored[-1]].fillna(0).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({"fingerprints": {"cifar10": "1"}}, {"fingerprints": {"cifar10": "2"}}, "different cifar10 images"),
        ({"fingerprints": {"a.py:f[code=9]": "1"}}, {"fingerprints": {"b.py:f[code=9]": "2"}}, "different b.py:f"),
        ({"imported": True}, {}, "a store holds one kind"),
        ({"digests": {"new": "old"}}, {"digests": {"new": "new"}}, "different digests"),
        ({"digests": {"new": "old"}}, {"digests": {"edited": "old"}}, "different digests"),
        ({}, {"digests": {"2": "2"}}, "launch the sweep of .* once more"),
    ],
)
def test_stores_that_do_not_belong_together_are_refused(a, b, first, second, cause):
    for number, (store, changes) in enumerate({a: first, b: second}.items(), start=1):
        store.manifest |= changes
        store.add(number, 0.1, 1.0, model="a.py:f", **{"model.code": str(number)})
    with pytest.raises(gensweep.AnalysisError, match=cause):
        load(a, b)


def test_a_table_or_a_missing_store_among_several_is_refused(a, command, tmp_path):
    (tmp_path / "runs.csv").write_text("lr,gap,margin\n1,0.1,2\n")
    for other, cause in {"runs.csv": "only stores", "thesis": "only stores", "typo": "does not exist"}.items():
        ended = command(a.path, other)
        assert ended.exit_code == 2 and f"{other} " in ended.output and cause in ended.output
    with pytest.raises(gensweep.AnalysisError, match="No source"):
        gensweep.load([])
