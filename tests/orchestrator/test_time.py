"""Snapshots, runs that go on and interrupted measures, through the commands."""

import os
import shutil
import signal

import pandas as pd
import psutil
import pytest
import torch

import gensweep
from tests.orchestrator.lab import is_alive, results, snapshot, until
from tests.orchestrator.test_old_stores import STORES

THROUGH_TIME = ["--set", "snapshots=log,loss=2", "--set", "measure_at=snapshots", "--set", "measures=[sotl,margin]"]
SLOW = """\
import os, time
from pathlib import Path

def slow(run):
    cues = Path(os.environ["GENSWEEP_TEST_CUES"])
    with (cues / "measured").open("a") as log:
        log.write(f"{len(run.losses)}\\n")
    while (cues / f"wait-{len(run.losses)}").exists():
        time.sleep(0.05)
    return len(run.losses)
"""


def numbers(store):
    """Those of the sweep last launched, as the report has them."""
    table = gensweep.load(store).set_index("run_id").sort_index()
    return table.drop(columns=["train_seconds", "measure_seconds"]).to_csv(float_format="%r")


def test_a_run_goes_on_from_one_nodes_result_on_others_through_a_lost_node_and_a_kill(lab, cluster):
    words = ["tiny.yaml", "--set", "lr=0.01", *THROUGH_TIME, "--checkpoint-every", 0]
    first = cluster.add_node(num_cpus=1)
    lab.run("launch", *words, "--set", "max_epochs=3")
    before, since = snapshot(lab.store / "weights"), len(lab.epochs_begun())
    assert "3 epochs" in lab.run("launch", *words, "--dry-run")
    cluster.remove_node(first)

    second = cluster.add_node(num_cpus=1)
    lab.hold(5)
    launch = lab.start("launch", *words)
    lab.told_of(trial := lab.held(since=since)[0])
    process = psutil.Process(trial["pid"])
    cluster.remove_node(second)
    until(lambda: not is_alive(process))
    lab.hold(9)
    third = cluster.add_node(num_cpus=1)
    lab.told_of(trial := lab.held()[0])
    os.kill(trial["pid"], signal.SIGKILL)
    lab.release()
    launch.ends(0)

    begun = lab.epochs_begun()
    assert [entry["epoch"] for entry in begun[since:]] == [3, 4, 5, 5, 6, 7, 8, 9, 9, 10, 11]
    assert {entry["raylet"] for entry in begun} == {first, second, third}
    lab.run("train", *words, "--store", "fresh")
    assert numbers(lab.store) == numbers(lab.folder / "fresh") and "margin@8" in numbers(lab.store)
    assert results(lab.store)[1].items() > results(lab.folder / "fresh")[1].items()
    assert snapshot(lab.store / "weights").items() > before.items()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_in_a_long_measure_loses_only_that_one(lab, number):
    (lab.folder / "mine.py").write_text(SLOW)
    words = [
        "train",
        "tiny.yaml",
        "--set",
        "lr=0.01",
        "--set",
        "measures=[sotl,mine.py:slow]",
        "--set",
        "measure_at=final,1,2",
    ]
    log = lab.cues / "measured"
    for epoch, final, earlier in ((12, ["sotl"], []), (2, ["sotl", "slow"], [(1, "sotl"), (1, "slow"), (2, "sotl")])):
        (lab.cues / f"wait-{epoch}").touch()
        command = lab.start(*words)
        until(lambda epoch=epoch: log.exists() and log.read_text().split()[-1:] == [str(epoch)])
        command.process.send_signal(number)
        command.ends(130 if number == signal.SIGINT else -number)
        (lab.cues / f"wait-{epoch}").unlink()
        assert list(pd.read_parquet(lab.store / "runs").epochs) == [12]
        assert list(pd.read_parquet(lab.store / "measures").measure) == final
        if earlier:
            rows = pd.read_parquet(lab.store / "snapshot_measures")
            assert list(zip(rows.epoch, rows.measure, strict=True)) == earlier
    lab.run(*words)
    assert log.read_text().split() == ["12", "12", "1", "2", "2"] and len(lab.epochs_begun()) == 12
    assert gensweep.load(lab.store)[["slow@1", "slow@2", "slow"]].values.tolist() == [[1, 2, 12]]


def test_the_first_releases_store_says_which_runs_start_over_and_goes_on_from_a_checkpoint(lab):
    store = shutil.copytree(STORES / "format-1", lab.store)
    words = ["train", STORES / "format-1.yaml", "--store", store, "--set", "max_epochs=6", "--set", "measures=[sotl]"]
    before, reason = snapshot(store / "runs"), "the store does not have the earlier run's optimiser state"
    assert reason in lab.run(*words, "--dry-run")
    output = lab.run(*words)
    assert output.index(reason) < output.index("Training in this process")
    assert sorted(entry["epoch"] for entry in lab.epochs_begun()) == sorted([*range(6), *range(6), *range(2, 6)])
    assert snapshot(store / "runs").items() > before.items()


def test_load_run_gives_a_snapshot_and_says_how_to_make_one_that_is_not_there(lab):
    lab.run("train", "tiny.yaml", "--set", "lr=0.01", "--set", "snapshots=3", "--set", "measures=[sotl]")
    (row,) = gensweep.load(lab.store).to_dict("records")
    run = gensweep.load_run(lab.store, row["run_id"])
    for epoch, column in ((3, "test_loss@3"), (12, "test_loss")):
        losses = [run.loss(run.network(epoch)(inputs), targets) for inputs, targets in run.batches("test")]
        assert torch.cat(losses).mean().item() == pytest.approx(row[column], rel=1e-5)
    for epoch, words in ((2, "--at 2"), (13, "has not got that far")):
        with pytest.raises(gensweep.Undefined, match=words):
            run.network(epoch)
