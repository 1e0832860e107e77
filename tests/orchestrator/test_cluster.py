"""Launches on a real Ray cluster of several nodes, which come and go."""

import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch

from gensweep.errors import InputError, StoreError
from gensweep.orchestrator.cluster.identity import code_here
from gensweep.orchestrator.commands.measure import make_measure_job, with_finished_runs
from gensweep.orchestrator.commands.remote import MESSAGE
from gensweep.orchestrator.driver.checks import check_setup
from gensweep.worker.config import Options
from gensweep.worker.store import Store
from gensweep.worker.store.lease import hold
from tests.orchestrator.lab import is_alive, results, until
from tests.orchestrator.ray_cluster import PRETEND

ENDS = {"stopped", "done"}
no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="its GPUs are pretend ones")


@no_gpu
def test_each_gpu_has_one_trial_that_sees_only_it_and_long_runs_start_first(lab, cluster):
    words = ["launch", "tiny.yaml", "--set", "lr=0.01", "--set", "width=[1,2,3,4]"]
    assert "say which with --device gpu" in lab.run(*words, status=2)

    broken = cluster.add_node(num_cpus=1, num_gpus=1)
    error = lab.run(*words, status=2).splitlines()[-1]
    assert all(text in error for text in ("Node ", "127.0.0.1", "GPU that torch cannot use", "nvidia-smi"))
    assert not lab.epochs_begun()
    cluster.remove_node(broken)

    big, small = (cluster.add_node(PRETEND, num_cpus=1, num_gpus=count) for count in (2, 1))
    lab.hold(1)
    launch = lab.start(*words)
    held = lab.held(3)
    assert "3 GPUs on 2 nodes" in launch.output
    assert sorted((entry["raylet"], entry["gpus"]) for entry in held) == sorted([(big, "0"), (big, "1"), (small, "0")])
    assert [row["state"] for row in lab.status()] == ["pending", "running", "running", "running"]
    lab.release()
    assert "4 of 4 runs done." in launch.ends(0)


@no_gpu
def test_runs_that_share_a_gpu_each_keep_their_own_result(lab, cluster, unbroken):
    cluster.add_node(PRETEND, num_cpus=1, num_gpus=1)
    lab.hold(1)
    launch = lab.start("launch", "tiny.yaml", "--runs-per-gpu", 3)
    assert [entry["gpus"] for entry in lab.held(3)] == ["0"] * 3
    lab.release()
    assert "take turns" in launch.ends(0)
    assert results(lab.store) == unbroken


OWN = """\
from torch import nn
from my_sizes import HIDDEN

print("the code ran")

def network(classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, classes))
"""


def test_the_users_code_reaches_the_nodes_and_runs_only_when_it_is_named(lab, cluster, monkeypatch):
    files = {
        "nets.py": OWN,
        "my_sizes.py": "HIDDEN = 7",
        "mine.py": "def units(run):\n    return len(run.network()[1].bias)",
    }
    for name, text in files.items():
        (lab.folder / name).write_text(text)
    cluster.add_node(num_cpus=1)
    lab.run("launch", "tiny.yaml", "--set", "model=nets.py:network", "--set", "max_epochs=1")
    assert "the code ran" not in lab.run("status", lab.store) + lab.run("report", lab.store)

    monkeypatch.chdir(lab.folder)
    with pytest.raises(InputError, match=r"give that version of 'nets\.py' with --code"):
        with_finished_runs(make_measure_job(["mine.py:units"], str(lab.store)))
    # As from a laptop: the head gets this request, and has none of the files.
    request = (make_measure_job(["mine.py:units", "log_lipschitz"], str(lab.store), ["nets.py"]), None, code_here())
    for name in files:
        (lab.folder / name).unlink()
    words = [sys.executable, "-m", "gensweep", "receive"]
    with subprocess.Popen(words, env=lab.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as head:
        head.stdin.write(MESSAGE.dump_json(request) + b"\n")
        head.stdin.flush()
        assert b"on 1 node" in head.stdout.read() and head.wait() == 0
    measures = pd.read_parquet(lab.store / "measures").set_index("measure")
    assert measures.value["units"].tolist() == [7] * 3 and measures.value["log_lipschitz"].isna().all()
    assert len(lab.epochs_begun()) == 3


def test_a_run_whose_node_is_lost_five_times_moves_on_each_time(lab, cluster, unbroken):
    lab.hold(1)
    node, since = cluster.add_node(num_cpus=1), 0
    launch = lab.start("launch", "tiny.yaml", "--only", "lr=0.01", "--checkpoint-every", 0)
    for epoch in range(1, 6):
        trial = lab.held(since=since)[0]
        assert trial["raylet"] == node
        lab.told_of(trial)
        process = psutil.Process(trial["pid"])
        cluster.remove_node(node)
        until(lambda process=process: not is_alive(process))
        if epoch == 1:
            launch.says("Waiting for a node with a core to join")
        lab.hold(epoch + 1) if epoch < 5 else lab.release()
        since, node = len(lab.epochs_begun()), cluster.add_node(num_cpus=1)
    output = launch.ends(0)
    assert "was lost" in output
    assert "failed:" not in output
    assert [entry["epoch"] for entry in lab.epochs_begun()] == [0, 1, 1, 2, 2, 3, 3, 4, 4, 5, *range(5, 12)]
    lab.run("train", "tiny.yaml")
    assert results(lab.store) == unbroken


def test_a_copy_that_is_cut_off_and_lives_beside_its_retry_does_no_harm(lab, cluster, unbroken):
    lab.hold(4)
    raylet = psutil.Process(cluster.add_node(num_cpus=1))
    launch = lab.start("launch", "tiny.yaml", "--only", "lr=0.01")
    old = psutil.Process(lab.held()[0]["pid"])
    # To the head, a node that answers nothing is one whose link is cut; its trial still reaches the store.
    raylet.suspend()
    try:
        cluster.add_node(num_cpus=1)
        lab.held(2)
        assert is_alive(old)
        lab.release()
        launch.ends(0)
        until(lambda: {json.loads(p.read_text())["state"] for p in lab.store.glob("attempts/*/0*.status.json")} == ENDS)
    finally:
        raylet.kill()
    assert pd.read_parquet(lab.store / "runs").attempt[0].startswith("0002")
    lab.run("train", "tiny.yaml")
    assert results(lab.store) == unbroken


def test_a_sweep_outlives_its_terminal_but_not_a_stop_or_a_kill(lab, cluster):
    cluster.add_node(num_cpus=1)
    lab.hold(3)
    words = ["launch", "tiny.yaml", "--only", "lr=0.01"]
    first = lab.start(*words)
    processes = [psutil.Process(lab.held()[0]["pid"]), first.driver()]
    first.process.send_signal(signal.SIGHUP)
    first.ends(129)
    second = lab.start(*words)
    second.says("Attached")
    assert all(map(is_alive, processes))
    assert "Stopped" in lab.run("stop", lab.store)
    assert "To resume" in second.ends(130)
    until(lambda: not any(map(is_alive, processes)))

    since, third = len(lab.epochs_begun()), lab.start(*words)
    processes = [psutil.Process(lab.held(since=since)[0]["pid"]), third.driver()]
    assert lab.epochs_begun()[since]["epoch"] == 3
    third.process.kill()
    until(lambda: not any(map(is_alive, processes)))


def test_waiting_for_the_autoscaler_is_shown_and_a_node_that_joins_late_is_checked(lab, cluster):
    types = {"gpu": {"resources": {"GPU": 1}, "max_workers": 2}}
    config = {"provider": {"store": str(lab.folder / "shared")}, "available_node_types": types}
    Path(lab.environment["HOME"], "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    launch = lab.start("launch", "tiny.yaml")
    launch.says("Waiting for the autoscaler to start a node with a GPU")
    assert str(lab.folder / "shared" / "tiny") in launch.output
    cluster.add_node({"CUDA_VISIBLE_DEVICES": "99"}, num_cpus=1, num_gpus=1)
    launch.says("Waiting for a fit node")
    cluster.add_node({"CUDA_VISIBLE_DEVICES": "99"}, num_cpus=1, num_gpus=1)  # the last that the autoscaler may bring
    assert launch.ends(2).partition("Error: ")[2].count("GPU that torch cannot use") == 2
    assert not lab.epochs_begun()


def test_a_node_is_unfit_with_other_code_another_torch_or_another_store(tmp_path):
    options = Options(str(tmp_path), "launch", device="cpu", worker_code=code_here(), torch_version=torch.__version__)
    with hold(Store(options.store), options.launch):
        check_setup(options, gpus=0)
        with pytest.raises(InputError, match=r"worker/run\.py; run `ray up`"):
            check_setup(replace(options, worker_code=code_here() | {"worker/run.py": "other"}), gpus=0)
        with pytest.raises(InputError, match=r"not 1\.0"):
            check_setup(replace(options, torch_version="1.0"), gpus=0)
    with pytest.raises(StoreError, match="not the store that the driver sees"):
        check_setup(options, gpus=0)
