"""Snapshots and runs that go on, under every kill and with every file damaged or lost."""

import itertools
import multiprocessing
import os
import shutil
import signal
from dataclasses import replace

import pytest

from gensweep.worker.config import Options
from gensweep.worker.run import execute
from gensweep.worker.store import Store, layout
from gensweep.worker.store.heartbeat import Heartbeat
from tests.worker.launching import die_after, launch, outcome, plan, run_of, state_of
from tests.worker.test_snapshots import LEARNING

CONFIG = replace(LEARNING, lr=0.02, max_epochs=4)
SNAPSHOTS = [2, 5, "loss=1.5"]
FIRST, LONGER = (run_of(replace(CONFIG, max_epochs=count), SNAPSHOTS, ["sotl"]) for count in (4, 6))
CONVERGED, RAISED = (run_of(replace(CONFIG, milestone=1.0, max_epochs=count), SNAPSHOTS, ["sotl"]) for count in (9, 12))
STORIES = {
    "from the start": (None, FIRST),
    "snapshots afterwards": (run_of(CONFIG, (), ["sotl"]), FIRST),
    "going on": (FIRST, LONGER),
    "taking over": (CONVERGED, RAISED),
}


def execute_until_killed(folder, run, changes, cache):
    """With a checkpoint after every epoch."""
    os.environ["XDG_CACHE_HOME"] = cache
    report = Heartbeat.report

    def saving(heartbeat, *arguments, **progress):
        report(heartbeat, *arguments, **progress)
        heartbeat.save()

    Heartbeat.report = saving
    die_after(changes)
    execute(plan(folder, run)[0], Options(str(folder), "launch", patience=0))


@pytest.mark.parametrize("story", STORIES)
def test_a_kill_between_any_two_writes_changes_no_result_and_repeats_no_reused_epoch(tmp_path, story):
    earlier, run = STORIES[story]
    (tmp_path / "before").mkdir()
    if earlier:
        launch(tmp_path / "before", earlier)
    launch(tmp_path / "fresh", run)
    unbroken = launch(shutil.copytree(tmp_path / "before", tmp_path / "unbroken"), run)
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__])
    for changes in itertools.count():
        folder = shutil.copytree(tmp_path / "before", tmp_path / str(changes))
        process = processes.Process(
            target=execute_until_killed, args=(folder, run, changes, os.environ["XDG_CACHE_HOME"])
        )
        process.start()
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        epochs = launch(folder, run).epochs
        assert epochs == unbroken.epochs[len(unbroken.epochs) - len(epochs) :], changes
        assert outcome(folder, run) == outcome(tmp_path / "fresh", run), changes
        assert len({file.parent for file in folder.glob(f"weights/{run.run_id}/*/[!.]*")}) == 1
        if earlier and earlier.run_id != run.run_id:
            assert outcome(folder, earlier) == outcome(tmp_path / "before", earlier)
    assert changes >= 10


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def files_of(folder, run):
    found = [*folder.glob(f"weights/{run.run_id}/*/*"), *folder.glob(f"*/{run.run_id}.parquet")]
    return sorted(file.relative_to(folder) for file in found)


@pytest.mark.slow
@pytest.mark.parametrize("harm", [flip_a_bit, os.remove])
def test_whichever_file_of_the_earlier_run_is_harmed_the_new_result_is_a_fresh_ones(tmp_path, harm):
    launch(tmp_path / "before", FIRST)
    launch(tmp_path / "fresh", LONGER)
    expected = outcome(tmp_path / "fresh", LONGER)
    files = files_of(tmp_path / "before", FIRST)
    assert len(files) >= 11
    for number, file in enumerate(files):
        harm((folder := shutil.copytree(tmp_path / "before", tmp_path / str(number))) / file)
        launch(folder, LONGER)
        assert outcome(folder, LONGER) == expected, file


@pytest.mark.parametrize("harm", [flip_a_bit, os.remove])
@pytest.mark.parametrize(
    "name", ["snapshots/*", "snapshot_measures/*", "weights/*/*/epoch2.pt", "weights/*/*/final.pt"]
)
def test_a_harmed_file_of_snapshots_is_made_again(tmp_path, harm, name):
    more = run_of(CONFIG, SNAPSHOTS, ["sotl", "margin"])
    launch(tmp_path / "fresh", more)
    launch(tmp_path / "store", FIRST)
    harm(next((tmp_path / "store").glob(name)))
    assert state_of(tmp_path / "store", FIRST).completes(FIRST) == (
        ("weights" in name and harm is flip_a_bit) or "final" in name
    )
    launch(tmp_path / "store", more)
    assert outcome(tmp_path / "store", more) == outcome(tmp_path / "fresh", more)


def test_rows_that_a_copy_with_another_result_has_left_do_not_count(tmp_path):
    launch(tmp_path, FIRST)
    expected, store = outcome(tmp_path, FIRST), Store(str(tmp_path))
    for data_set in layout.SNAPSHOT_SCHEMAS:
        stray = {"attempt": "0000-00000000", "epoch": 2, "gap": 9, "value": 9, "measure": "sotl", "settings": "{}"}
        store.write_rows(data_set, FIRST.run_id, [stray])
    assert not state_of(tmp_path, FIRST).completes(FIRST)
    assert launch(tmp_path, FIRST).epochs == []
    assert outcome(tmp_path, FIRST) == expected
