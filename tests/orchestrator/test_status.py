"""`status` calls a run done only when it has all that store.json lists for it."""

import json
import shutil

import pytest

from gensweep.orchestrator.commands.status import show_status
from gensweep.worker.config import MeasureRequest, Run, RunConfig
from gensweep.worker.store import Store, layout
from gensweep.worker.store.manifest import write_manifest

ATTEMPT, SNAPSHOTS = "0001-00000000", (2, 9, "loss=0.1")
MEASURES = (MeasureRequest("sotl"), MeasureRequest("margin", '{"percentile": 10}'))
RUN = Run(RunConfig(dataset="digits"), "all", MEASURES, SNAPSHOTS, ("final", *SNAPSHOTS))
WEIGHTS = layout.weights_folder(RUN.run_id, ATTEMPT)


def rows(requests, **more):
    return [{"measure": request.name, "settings": request.settings, **more} for request in requests]


@pytest.fixture
def store(tmp_path):
    """Its run ended after 5 epochs, and passed loss=0.1 in the third."""
    store = Store(str(tmp_path))
    write_manifest(store, "tiny", {}, [RUN], {})
    row = {"state": "converged", "epochs": 5, "attempt": ATTEMPT}
    store.publish(RUN.run_id, {"runs": [row], "curves": [{"epoch": 1}], "measures": rows(MEASURES)})
    taken = [{"attempt": ATTEMPT, "epoch": 2}, {"attempt": ATTEMPT, "epoch": 3, "milestone": "loss=0.1"}]
    store.write_rows("snapshots", RUN.run_id, taken)
    measured = [row for epoch in (2, 3) for row in rows(MEASURES, attempt=ATTEMPT, epoch=epoch)]
    store.write_rows("snapshot_measures", RUN.run_id, measured)
    for moment in (*layout.MOMENTS, "epoch2", "epoch3"):
        store.write(layout.weights_file(WEIGHTS, moment), b"")
    return store


@pytest.fixture
def status(store, capsys):
    def show():
        show_status(store.location, as_json=True)
        (row,) = json.loads(capsys.readouterr().out)
        show_status(store.location, as_json=False)
        return capsys.readouterr().out, row["missing_measures"], row["missing_snapshots"]

    return show


def test_a_run_with_all_that_is_listed_is_done_also_in_a_copy_without_weights(store, status):
    text, *missing = status()
    assert "1 of 1 run done." in text and "missing" not in text and missing == [[], []]
    shutil.rmtree(store.location_of(layout.WEIGHTS))
    text, *missing = status()
    assert "1 of 1 run done." in text and "The weights of 1 run are not here" in text and missing == [[], []]


def test_a_run_that_was_stopped_while_measuring_is_not_done(store, status):
    store.write_rows("measures", RUN.run_id, rows(MEASURES[:1]))
    store.write_rows("snapshot_measures", RUN.run_id, rows(MEASURES, attempt=ATTEMPT, epoch=2))
    text, *missing = status()
    assert "0 of 1 run done, and 1 only trained." in text and "Measures are missing for 1 trained run" in text
    assert missing == [["margin", "sotl@3", "margin@3"], []]


def test_a_run_that_lacks_a_snapshot_is_not_done(store, status):
    store.delete(layout.weights_file(WEIGHTS, "epoch2"))
    text, *missing = status()
    assert "0 of 1 run done" in text and "Snapshots are missing for 1 trained run" in text and missing == [[], [2]]


def test_a_run_without_a_result_is_neither(store, status):
    store.delete(layout.table_file("runs", RUN.run_id))
    text, *missing = status()
    assert "0 of 1 run done." in text and missing == [None, None]
