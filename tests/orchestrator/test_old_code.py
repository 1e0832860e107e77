"""A store of the first release, with the user's own code: unchanged code finds its runs, and edited code does not."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from torch import nn

from gensweep.errors import InputError
from gensweep.orchestrator.cluster.identity import code_here
from gensweep.orchestrator.commands.measure import make_measure_job, with_finished_runs
from gensweep.orchestrator.commands.remote import MESSAGE
from gensweep.orchestrator.jobs.job import for_store, make_job
from gensweep.orchestrator.jobs.plan import make_plan
from gensweep.worker.data.cache import _read_own
from tests.orchestrator.lab import snapshot

OLD = Path(__file__).parent / "stores/own-code"
IDS = [run["run_id"] for run in json.loads((OLD / "store/store.json").read_text())["runs"]]
# Edits that the old digest misses. The runs show nothing of the first.
UNSEEN = '_ = print(end="")'
OTHER_ACTIVATION = '_ = setattr(nn, "LeakyReLU", nn.ELU)'


@pytest.fixture(autouse=True)
def old(lab, monkeypatch):
    shutil.copytree(OLD, lab.folder, dirs_exist_ok=True)
    monkeypatch.chdir(lab.folder)
    monkeypatch.setattr(nn, "LeakyReLU", nn.LeakyReLU)


def job(store="store", changes=(), only=()):
    return for_store(make_job("sweep.yaml", store, changes, only))


def launched(store="store", changes=()):
    """The ids of a launch that has recorded itself, and trained nothing."""
    started = job(store, changes)
    started.store.create()
    make_plan(started).begin({})
    return list(started.runs)


def swap_modules():
    Path("first_layer.py").rename("other")
    Path("second_layer.py").rename("first_layer.py")
    Path("other").rename("second_layer.py")


def append(text):
    Path("own_parts.py").write_text((OLD / "own_parts.py").read_text() + text)


def test_through_the_command_it_is_resumed_and_measured_and_then_an_edit_is_seen(lab):
    output = lab.run("train", "sweep.yaml", "--store", "store")
    assert "2 done, 1 to go" in output and [entry["epoch"] for entry in lab.epochs_begun()] == [2, 3]
    assert "own_parts.py:network is taken to be the code" in output
    output = lab.run("measure", "store", "own_parts.py:size", "margin", "--no-ray")
    assert "is taken to be" not in output
    table = pd.read_csv("store/report/runs.csv")
    assert table.run_id.tolist() == IDS and table[["size", "margin"]].notna().all(axis=None)
    assert len(pd.read_parquet("store/measures")) == 3 * 3

    swap_modules()
    assert "0 done, 3 to go" in lab.run("train", "sweep.yaml", "--store", "store", "--dry-run")
    swap_modules()
    assert not make_plan(job()).missing


def test_a_head_finds_the_runs_and_a_dry_run_records_nothing(lab):
    before = snapshot(Path("store"))
    sent = make_job("sweep.yaml", "store", only=[f"run_id={IDS[0]},{IDS[2]}"])
    for file in Path().glob("*.py"):
        file.unlink()
    request = MESSAGE.dump_json((sent, "json", code_here())) + b"\n"
    words = [sys.executable, "-m", "gensweep", "receive"]
    rows = json.loads(subprocess.run(words, env=lab.environment, input=request, stdout=subprocess.PIPE).stdout)
    assert [(row["run_id"], row["state"]) for row in rows] == [(IDS[0], "max_epochs"), (IDS[2], "pending")]
    assert snapshot(Path("store")) == before


@pytest.mark.parametrize(
    ("edit", "sign"), [(swap_modules, "does not fit the weights"), (lambda: append(OTHER_ACTIVATION), "its test loss")]
)
def test_an_edit_before_the_first_launch_is_seen_if_the_runs_show_it(edit, sign, capsys):
    edit()
    edited = launched()
    assert not set(edited) & set(IDS) and sign in capsys.readouterr().err
    assert launched() == edited and not capsys.readouterr().err


def test_a_data_set_that_gives_other_images_does_not_take_the_old_runs(monkeypatch, capsys):
    monkeypatch.setattr(np, "arange", lambda count, arange=np.arange: arange(count)[::-1])
    _read_own.cache_clear()
    try:
        with pytest.raises(InputError, match="stripes has changed: it gives other examples"):
            job()
        append(UNSEEN)
        assert not set(job().runs) & set(IDS) and "it gives other examples" in capsys.readouterr().err
    finally:
        _read_own.cache_clear()


def test_after_a_refused_edit_the_old_code_still_finds_its_runs():
    swap_modules()
    launched()
    swap_modules()
    assert launched() == IDS


def test_a_checkpoint_is_enough_to_find_a_run_and_to_show_an_edit():
    for name in ("runs", "measures", "curves", *(f"attempts/{run_id}" for run_id in IDS[:2])):
        shutil.rmtree(f"store/{name}")
    Path("store/store.json").unlink()
    assert list(job().runs) == IDS
    swap_modules()
    assert not set(job().runs) & set(IDS)


def test_a_sweep_of_other_runs_takes_the_old_digest_too():
    Path("store/store.json").write_text("damaged")
    assert not set(launched(changes=["lr=0.5"])) & set(IDS)
    assert launched() == IDS


@pytest.mark.slow
@pytest.mark.parametrize("store", ["store", "new"])
@pytest.mark.parametrize("lost", [None, "digests.json", "store.json"])
@pytest.mark.parametrize(("first", "second"), [("", UNSEEN), (UNSEEN, "")])
def test_each_edit_after_a_launch_counts_and_going_back_finds_the_runs(store, lost, first, second):
    append(first)
    ids = launched(store)
    assert (ids == IDS) == (store == "store")
    if lost:
        Path(store, lost).write_text("damaged")
    append(second)
    edited = job(store)
    assert not set(edited.runs) & set(ids)
    make_plan(edited).begin({})
    append(first)
    original = job(store)
    assert list(original.runs) == ids and not set(edited.sweep.plugins) & set(original.sweep.plugins)


def test_measure_takes_the_old_code_and_no_other():
    def measuring(*names):
        return with_finished_runs(make_measure_job(names, "store", ["own_parts.py"]))

    assert not make_plan(measuring("own_parts.py:size")).missing
    make_plan(measuring("margin")).begin({})
    append(UNSEEN)
    with pytest.raises(InputError, match="give that version"):
        measuring("margin")


def test_two_launches_cannot_give_the_old_digest_to_two_versions():
    plan = make_plan(job())
    append(UNSEEN)
    assert launched() == IDS
    with pytest.raises(InputError, match="Another launch"):
        plan.begin({})
