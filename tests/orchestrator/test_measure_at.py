"""`gensweep measure --at`, as a user types it."""

import re

import pandas as pd
import pytest

from gensweep.errors import InputError
from gensweep.orchestrator.commands.measure import make_measure_job, with_finished_runs
from gensweep.orchestrator.jobs import plan
from gensweep.worker.store import Store

PLUGINS = """\
import torch


def plain(parameters, lr):
    return torch.optim.SGD(parameters, lr)


def halving(epoch):
    return 0.5**epoch
"""


def job_of(lab, *at, **more):
    return with_finished_runs(make_measure_job(["sotl"], str(lab.store), at=at, **more))


def test_at_snapshots_takes_those_of_any_run_of_the_group(finished):
    with pytest.raises(InputError, match="no snapshots; name some, as in --at log"):
        job_of(finished, "snapshots")
    row = pd.read_parquet(finished.store / "runs").set_index("lr").loc[0.04]
    rows = [{"attempt": row.attempt, "epoch": 3}, {"attempt": row.attempt, "epoch": 5, "milestone": "loss=2"}]
    Store(str(finished.store)).write_rows("snapshots", row.run_id, rows)
    [run] = job_of(finished, "snapshots,7", only=["lr=0.01"]).selected
    assert run.measure_at == ("final", 3, 7, "loss=2")


def test_the_guard_against_weeks_on_a_cpu_counts_training_again(finished, monkeypatch):
    monkeypatch.setattr(plan, "WEEKS_OF_WORK", 1)
    plan.make_plan(job_of(finished, "0,1,12")).refuse_weeks_without_gpu()  # those weights are kept
    plan.make_plan(job_of(finished, "2", allow_cpu=True)).refuse_weeks_without_gpu()
    with pytest.raises(InputError, match="--allow-cpu"):
        plan.make_plan(job_of(finished, "2")).refuse_weeks_without_gpu()


@pytest.mark.slow
def test_training_plugins_are_needed_only_to_train_again(lab):
    (lab.folder / "mine.py").write_text(PLUGINS)
    own = ["optimizer=mine.py:plain", "schedule=mine.py:halving", "max_epochs=4", "lr=[0.1,0.2]", "measures=[]"]
    lab.run("train", "tiny.yaml", *(f"--set={change}" for change in own))
    words = ["measure", lab.store, "sotl", "--no-ray"]
    assert "trained again" not in lab.run(*words, "--at", "1,final")
    assert "give that version of 'mine.py' with --code" in lab.run(*words, "--at", "3", status=2)
    assert "Up to 2 runs will be trained again" in lab.run(*words, "--at", "loss=1", "--code", "mine.py", "--dry-run")
    before = len(lab.epochs_begun())
    assert re.search(r"2 runs will be trained again.* 6 epochs", lab.run(*words, "--at", "3", "--code", "mine.py"))
    assert len(lab.epochs_begun()) - before == 6
    table, curves = pd.read_csv(lab.store / "report/runs.csv"), pd.read_parquet(lab.store / "curves")
    assert sorted(table["sotl@3"]) == pytest.approx(sorted(curves.query("epoch <= 3").groupby("run_id").loss.sum()))
    assert "2 done, 0 to go" in lab.run(*words, "--at", "snapshots")


@pytest.mark.slow
def test_the_dry_run_is_near_the_disk_that_snapshots_and_going_on_take(lab):
    def size():
        return sum(f.stat().st_size for f in lab.store.rglob("*") if f.is_file() and "report" not in f.parts)

    changes = ["width=64", "optimizer=adam", "lr=0.001", "measures=[sotl]", "measure_at=log"]
    for more in ["max_epochs=5"], ["max_epochs=9"], ["max_epochs=9", "snapshots=3,6"]:
        words, before = ["train", "tiny.yaml", *(f"--set={change}" for change in changes + more)], size()
        megabytes = re.search(r"Disk: about ([\d.]+) MB more", lab.run(*words, "--dry-run"))[1]
        lab.run(*words)
        assert (size() - before) / 1e6 == pytest.approx(float(megabytes), rel=0.05)
