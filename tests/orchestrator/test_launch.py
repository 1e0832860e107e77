import ipaddress
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from packaging.requirements import Requirement
from packaging.version import Version

from tests.orchestrator.lab import ROOT, is_alive, results, snapshot, until

no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="it is about machines with no GPU")


@no_gpu
def test_ctrl_c_then_the_printed_command_ends_like_an_unbroken_sweep(lab, unbroken):
    lab.hold(5)
    (lab.cues / "outside").touch()
    launch = lab.start("tiny.yaml", program=[ROOT / "orchestrator" / "launch.py"])
    held = lab.held()[0]
    processes = launch.descendants()
    sockets = [connection for process in processes if is_alive(process) for connection in process.net_connections()]
    addresses = [ipaddress.ip_address(s.laddr.ip.removeprefix("::ffff:")) for s in sockets]
    assert any(s.status == psutil.CONN_LISTEN for s in sockets)
    assert all(address.is_loopback for address in addresses)
    assert not any("dashboard.py" in " ".join(p.cmdline()) for p in processes if is_alive(p))
    lab.told_of(held)
    assert ("running", 5) in [(row["state"], row["epoch"]) for row in lab.status()]

    os.killpg(launch.process.pid, signal.SIGINT)
    output = launch.ends(130)
    assert "embedded Ray" in output
    until(lambda: not any(map(is_alive, processes)))
    assert {row["state"] for row in lab.status()} == {"pending"}

    lab.release()
    before = len(lab.epochs_begun())
    command = output.splitlines()[-1]
    resumed = subprocess.run(command, shell=True, cwd=lab.folder, env=lab.environment, capture_output=True, text=True)
    assert (resumed.returncode, resumed.stderr) == (0, "")
    assert "resumed after epoch 5" in resumed.stdout
    assert "No finding. The study is too small" in resumed.stdout and "report.html" in resumed.stdout
    assert not re.search(r"INFO|WARNING|pid=|\x1b", resumed.stdout)
    assert min(e["epoch"] for e in lab.epochs_begun()[before:] if e["run_id"] == held["run_id"]) == 5
    assert results(lab.store) == unbroken
    assert len(pd.read_csv(lab.store / "report" / "statistics.csv")) == 7
    assert (lab.cues / "outside").read_text() == ""


def test_only_the_release_of_ray_whose_private_method_is_replaced_may_be_installed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    [allowed] = [needed.specifier for needed in map(Requirement, project["dependencies"]) if needed.name == "ray"]
    major, minor, _ = Version(version("ray")).release
    assert [f"{major}.{minor + step}.0" in allowed for step in (-1, 0, 1)] == [False, True, False]


def test_the_embedded_ray_starts_under_a_tmpdir_that_is_too_long_for_its_sockets(lab):
    long = lab.folder / ("long" * 20)
    long.mkdir()
    lab.environment = {name: value for name, value in lab.environment.items() if name != "RAY_TMPDIR"}
    lab.environment["TMPDIR"] = str(long)
    launch = lab.start("launch", "tiny.yaml", "--only", "lr=0.01", "--set", "max_epochs=1")
    launch.says("Running on an embedded Ray")
    [session] = Path("/tmp/ray").glob(f"session_*_{launch.driver().pid}")
    assert "1 of 1 run done." in launch.ends(0)
    shutil.rmtree(session)


def test_a_larger_grid_trains_only_the_new_runs_and_a_smaller_one_loses_none(finished):
    lab = finished
    before = snapshot(lab.store / "runs")
    assert "3 done, 1 to go" in lab.run("train", "tiny.yaml", "--set", "lr=[0.01,0.02,0.04,0.08]")
    assert len({entry["run_id"] for entry in lab.epochs_begun()}) == 1

    output = " ".join(lab.run("launch", "tiny.yaml", "--set", "lr=[0.01,0.02]").split())
    assert "the 2 runs of sweep 'tiny'" in output
    assert "--all-runs" in output
    assert before.items() < snapshot(lab.store / "runs").items()
    assert len(pd.read_csv(lab.store / "report" / "runs.csv")) == 2


@pytest.mark.slow
def test_more_measures_are_added_without_training(lab, unbroken):
    lab.run("train", "tiny.yaml", "--set", "measures=[sotl,final_grad_variance]")
    assert set(pd.read_parquet(lab.store / "measures").measure) == {"sotl", "final_grad_variance"}
    epochs = len(lab.epochs_begun())
    lab.run("train", "tiny.yaml")
    assert len(lab.epochs_begun()) == epochs
    assert results(lab.store) == unbroken


def test_a_diverged_run_is_a_result(lab):
    flags = ["--set", "optimizer=sgd", "--set", "lr=[0.1,1e12]"]
    assert "diverged after 1 epoch" in lab.run("train", "tiny.yaml", *flags)
    assert [row["state"] for row in lab.status()] == ["max_epochs", "diverged"]
    measures = pd.read_parquet(lab.store / "measures").dropna(subset="reason")
    assert list(measures.reason) == ["the run diverged"] * 7
    assert measures.value.isna().all()


def test_a_terminal_shows_each_run_against_its_milestone_and_train_saves_on_ctrl_c(lab):
    lab.hold(3)
    ours, theirs = pty.openpty()
    words, screen = [sys.executable, "-m", "gensweep", "train", "tiny.yaml"], b""
    environment = lab.environment | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(words, cwd=lab.folder, env=environment, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        try:
            while not re.search(rb"all lr=0.01: epoch 3/12, loss [\d.]+ \(milestone 0\)", screen):
                screen += os.read(ours, 4096)
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    os.close(ours)
    assert re.search(rb"0 of 3 runs done, 1 running, 0 failed; about \d+ s left", screen)
    assert len(list(lab.store.glob("attempts/*/*.checkpoint.pt"))) == 1


def test_the_default_sweep_is_the_thesis_and_a_dry_run_writes_nothing(lab):
    plan = json.loads(lab.run("launch", "--dry-run", "--json"))
    assert len({row["run_id"] for row in plan}) == 270
    expected = {"group": "control", "state": "pending", "parameters": 171574, "width": 8, "depth": 2, "lr": 0.001}
    assert expected.items() <= plan[0].items()
    assert not (lab.folder / "runs").exists()


@no_gpu
@pytest.mark.parametrize("command", ["launch", "train"])
def test_the_whole_thesis_is_refused_without_a_gpu(lab, command):
    error = lab.run(command, status=2)
    assert all(word in error for word in ("weeks", "gensweep launch demo", "--allow-cpu"))
    assert not (lab.folder / "runs").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["launch", "--only", "group=mlp", "--data", "nowhere"], "There is no folder"),
        (["train", "--allow-cpu", "--data", "nowhere"], "There is no folder"),
        (["launch", "tiny.yaml", "--only", "lr=7"], "0.04"),
        (["status", "nowhere"], "is not a store"),
    ],
)
def test_bad_input_is_one_sentence_and_starts_nothing(lab, words, cause):
    error = lab.run(*words, status=2)
    assert cause in error
    assert error.count("\n") == 1
    assert not (lab.folder / "runs").exists()
