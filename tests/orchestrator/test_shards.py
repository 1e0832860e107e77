"""`gensweep train --shard`."""

import json
import signal
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from gensweep.errors import InputError
from gensweep.orchestrator.commands.shards import check_images
from gensweep.orchestrator.costs.sizes import epoch_work
from gensweep.orchestrator.jobs.shards import deal, parse_shard
from gensweep.orchestrator.sweep import load_sweep
from gensweep.worker.store import Store
from gensweep.worker.store.lease import REPORTING, hold, holders
from gensweep.worker.store.manifest import write_entries
from tests.orchestrator.lab import ROOT, results, until


def shard(text, *more):
    return ["train", "tiny.yaml", "--shard", text, *more]


@pytest.fixture(scope="module")
def thesis():
    return load_sweep("thesis", []).runs


@pytest.mark.parametrize("count", [1, 2, 7, 45, 300])
def test_every_run_is_in_one_shard_and_each_shard_has_its_part_of_each_group(thesis, count):
    shards = deal(thesis, count)
    assert sorted(run_id for each in shards for run_id in each) == sorted(run.run_id for run in thesis)
    assert np.ptp([len(each) for each in shards]) <= 1
    for group in {run.group for run in thesis}:
        assert np.ptp([sum(run.group == group and run.run_id in each for run in thesis) for each in shards]) <= 2


@pytest.mark.parametrize("count", [2, 3, 4, 5, 8])
def test_the_shards_of_real_runs_cost_about_the_same(thesis, count):
    """With the epochs that the replication's runs took, which the shards cannot know."""
    table = pd.read_csv(ROOT / "docs/replication/runs.csv").query("group == 'mlp'")
    epochs = {(row.lr, row.width, row.depth): row.epochs for row in table.itertuples()}
    runs = [run for run in thesis if run.group == "mlp"]
    cost = {r.run_id: epoch_work(r.config) * epochs[r.config.lr, r.config.width, r.config.depth] for r in runs}
    loads = [sum(map(cost.get, each)) for each in deal(runs, count)]
    assert max(loads) < 1.2 * np.mean(loads)


@pytest.mark.parametrize(
    ("text", "words"),
    [("4/4", "from 0 to 3"), ("/", "I/N"), ("2", "I/N"), ("-1/4", "I/N"), ("0/0", "1 to"), ("0/10001", "10,000")],
)
def test_a_shard_that_there_cannot_be_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        parse_shard(text)


def test_shards_in_turn_make_the_whole_sweep_and_only_the_last_reports(lab, unbroken):
    def planned():
        plans = [json.loads(lab.run(*shard(f"{number}/2", "--dry-run", "--json"))) for number in range(2)]
        return [{row["run_id"] for row in plan} for plan in plans]

    before = planned()
    assert "Other shards have 2 runs to go" in lab.run(*shard("1/2"))
    assert not (lab.store / "report").exists()
    assert {row["run_id"] for row in lab.status() if row["state"] != "pending"} == before[1]
    assert len(lab.status()) == 3 and planned() == before
    lab.run(*shard("0/2"))
    assert len(pd.read_csv(lab.store / "report/runs.csv")) == 3
    assert results(lab.store) == unbroken


def test_a_shard_without_runs_ends_well(lab):
    assert "0 runs" in lab.run(*shard("4/5", "--dry-run"))
    assert "Other shards have 3 runs to go" in lab.run(*shard("4/5"))


def test_a_failed_run_does_not_keep_the_report_from_being_written(lab):
    (lab.cues / "raise-0.01").touch()
    lab.run(*shard("0/2"), status=1)
    lab.run(*shard("1/2"))
    assert Counter(pd.read_csv(lab.store / "report/runs.csv").state) == {"max_epochs": 2, "failed": 1}


def test_shards_run_at_once_keep_others_out_and_stop_together(lab):
    lab.hold(3)
    shards = [lab.start(*shard(f"{number}/2")) for number in range(2)]
    lab.held(2)
    status = lab.run("status", lab.store)
    assert "training shard 0/2" in status and "training shard 1/2" in status
    assert "already launching" in lab.run("train", "tiny.yaml", status=2)
    stop = lab.start("stop", lab.store)
    until(lambda: len(list(lab.store.glob("attempts/*/*.checkpoint.pt"))) == 2)
    lab.release()
    stop.ends(0)
    assert all("Stopped with" in each.ends(130) for each in shards)


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_overlapping_shard_leaves_a_run_to_whoever_has_it_unless_that_one_dies(lab, unbroken, is_killed):
    lab.hold(3)
    first = lab.start(*shard("0/3"))
    [theirs] = lab.held()
    first.process.send_signal(signal.SIGSTOP)
    lab.release()
    second = lab.start(*shard("0/1"))
    until(lambda: len(list(lab.store.glob("runs/*.parquet"))) == 2)
    assert len(list(lab.store.glob(f"attempts/{theirs['run_id']}/*.status.json"))) == 1
    first.process.send_signal(signal.SIGKILL if is_killed else signal.SIGCONT)
    first.ends(-signal.SIGKILL if is_killed else 0)
    second.ends(0)
    assert len(lab.epochs_begun()) == 36 + (4 if is_killed else 0)
    assert results(lab.store) == unbroken
    assert (lab.store / "report/report.html").exists()


def test_copies_of_a_shard_that_start_together_neither_double_nor_tear_a_result(lab, unbroken):
    for each in [lab.start(*shard("0/1")) for _ in range(3)]:
        assert "3 of 3 runs done" in each.ends(0)
    assert results(lab.store) == unbroken


def test_one_shard_at_a_time_writes_the_report_and_a_launch_keeps_shards_out(tmp_path):
    store = Store(str(tmp_path))
    with hold(store, "a", "0/2"), hold(store, "b", REPORTING), hold(store, "c", "1/2"):
        with pytest.raises(InputError, match="already"), hold(store, "d", REPORTING):
            pass
        assert {lease.launch for lease in holders(store)} == {"a", "b", "c"}
    with hold(store, "e"), pytest.raises(InputError, match="already"), hold(store, "f", "0/2"):
        pass


def test_shards_that_start_together_on_other_images_are_refused(tmp_path):
    store = Store(str(tmp_path))
    with hold(store, "a", "0/2", {"cifar10": "one"}):
        check_images(store, {"cifar10": "one", "mnist": "any"})
        with pytest.raises(InputError, match="other cifar10 images"):
            check_images(store, {"cifar10": "two"})
        write_entries(store, "sweep", {}, [], {"cifar10": "one"}, None)
    with pytest.raises(InputError, match="other cifar10 images"):
        check_images(store, {"cifar10": "two"})
