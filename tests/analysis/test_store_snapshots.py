"""A store's snapshots, as columns."""

import pandas as pd
import pytest

import gensweep
from tests.analysis.stores import Store, run_id


def sotl(epoch, value, **more):
    return {"measure": "sotl", "epoch": epoch, "value": value} | more


@pytest.fixture
def store(tmp_path):
    """Runs of 7, 7 and 2 epochs. The first reaches loss=0.1 at epoch 3, the second never, and the third at its end."""
    store = Store(tmp_path / "store", {"control": ["lr"]})
    for number, (epochs, reached) in enumerate([(7, 3), (7, None), (2, 2)]):
        store.add(number, 0.5 + number, 100.0 + number, lr=number + 1)
        store.finish(number, 0.5 + number, outcomes={"epochs": epochs}, lr=number + 1)
        named = [{"epoch": epoch, "gap": number + epoch / 100} for epoch in (0, 2, 4) if epoch <= epochs]
        store.snapshots(number, *named, {"milestone": "loss=0.1", "epoch": reached, "gap": reached and 0.03})
    null = sotl(0, None, reason="no epoch has been trained")
    store.measure_early(0, null, sotl(2, 2.0, standard_error=0.5), sotl(3, 3.0), sotl(4, 4.0))
    store.measure_early(1, null, sotl(2, 12.0), sotl(4, 14.0))
    store.measure_early(2, null)
    return store


def cells(runs, column):
    return [None if pd.isna(cell) else cell for cell in runs[column]]


def test_a_run_that_has_stopped_stands_with_its_final_value_but_not_at_a_milestone_it_missed(store, caplog):
    runs = gensweep.load(store.path)
    assert cells(runs, "sotl@2") == [2, 12, 102]
    assert cells(runs, "sotl@4") == [4, 14, 102]
    assert cells(runs, "sotl@2_standard_error") == [0.5, None, None]
    assert cells(runs, "gap@4") == [0.04, 1.04, 2.5]
    assert cells(runs, "sotl@loss=0.1") == [3, None, 102]
    assert cells(runs, "gap@loss=0.1") == [0.03, None, 2.5]
    assert cells(runs, "epochs@loss=0.1") == [3, None, 2]
    assert not [name for name in runs if name.endswith("@3")]
    is_new = ["@" in name for name in runs]
    assert is_new == sorted(is_new)
    assert caplog.messages == ["Never reached, so without values there: loss=0.1 by 1 run."]


def test_a_longer_run_that_lacks_a_value_stays_empty(store, caplog):
    store.measure_early(1, sotl(2, 12.0), sotl(4, 14.0), attempt="0002-00000000")
    store.measure_early(0, sotl(0, 0.0), sotl(2, None, reason="it came out as inf"), sotl(3, 3.0), sotl(4, 4.0))
    assert cells(gensweep.load(store.path), "sotl@4") == [4, None, 102]
    assert "sotl has no value at some snapshots: it came out as inf (1); not measured yet (1)." in caplog.messages


def test_a_milestone_that_falls_on_a_snapshot_makes_no_column_there(store):
    store.snapshots(0, {"epoch": 0}, {"epoch": 2}, {"epoch": 4}, {"milestone": "loss=0.1", "epoch": 4})
    store.measure_early(0, sotl(4, 4.0))
    store.measure_early(1, sotl(0, None))
    assert [name for name in gensweep.load(store.path) if name.startswith("sotl@")] == ["sotl@0", "sotl@loss=0.1"]


def test_the_sweep_may_name_an_epoch_that_no_run_has_lasted_to(store):
    store.manifest["runs"][0]["measure_at"] = ["final", "log", 50]
    store.save()
    runs = gensweep.load(store.path)
    assert cells(runs, "sotl@50") == [100, 101, 102]
    assert cells(runs, "sotl@1") == [None, None, None]
    assert "sotl@8" not in runs


@pytest.mark.parametrize(("data_set", "column"), [("snapshots", "gap@4"), ("snapshot_measures", "sotl@4")])
def test_a_damaged_file_is_named(store, caplog, data_set, column):
    store.file(f"{data_set}/{run_id(0)}.parquet").write_bytes(b"PAR1")
    assert gensweep.load(store.path)[column].isna().tolist() == [True, False, False]
    assert f"Unreadable, and left out: {data_set}/{run_id(0)}.parquet." in caplog.text


@pytest.mark.parametrize(("measure_at", "is_missed"), [(["final"], False), ([2, "final"], True)])
def test_a_run_lacks_no_snapshot_that_the_sweep_plans_only_for_others(store, caplog, measure_at, is_missed):
    store.add(3, 0.5, 103.0, lr=4)
    for run in store.manifest["runs"]:
        run["measure_at"] = measure_at if run["run_id"] == run_id(3) else [2, "final"]
    store.save()
    gensweep.load(store.path)
    assert ("Snapshots that others have are missing for 1 run" in caplog.text) == is_missed
    assert ("not measured yet" in caplog.text) == is_missed
