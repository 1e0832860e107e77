"""--mps on a real Ray cluster, with pretend GPUs and a stand-in for NVIDIA's daemon."""

import json
import shutil
import signal
from pathlib import Path

import psutil
import pytest
import torch

from tests.orchestrator.lab import is_alive, results, until
from tests.orchestrator.ray_cluster import PRETEND
from tests.worker.nvidia import A100, mps_control, nvidia_smi

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="its GPUs are pretend ones")
SHARING = ["--runs-per-gpu", 2, "--mps"]


@pytest.fixture
def node(lab):
    """The environment of a node with two cards and MPS."""
    nvidia_smi(lab.folder / "bin", "580.65.06", A100, A100)
    return PRETEND | {"PATH": mps_control(lab.folder / "bin", lab.folder / "daemons")}


def daemons(lab):
    return [json.loads(line) for line in (lab.folder / "daemons").read_text().splitlines()]


def is_gone(daemon):
    pid = daemon["pid"]
    return not Path(daemon["folder"]).exists() and not (psutil.pid_exists(pid) and is_alive(psutil.Process(pid)))


def test_each_gpu_has_one_daemon_from_before_cuda_starts_until_its_last_run_ends(lab, cluster, node, unbroken):
    cluster.add_node(node, num_cpus=1, num_gpus=2)
    lab.hold(1)
    launch = lab.start("launch", "tiny.yaml", *SHARING)
    held = lab.held(3)
    folders = {daemon["gpus"]: daemon["folder"] for daemon in daemons(lab)}
    assert len(daemons(lab)) == len(set(folders.values())) == 2 and set(folders) == {"GPU-0abc", "GPU-1abc"}
    assert [entry["mps"] for entry in held] == [folders[entry["gpus"]] for entry in held]
    assert not any(map(is_gone, daemons(lab)))
    lab.release()
    assert "under an MPS daemon" in launch.ends(0)
    assert results(lab.store) == unbroken
    until(lambda: all(map(is_gone, daemons(lab))))

    lab.run("measure", lab.store, "margin", *SHARING)
    assert len(daemons(lab)) > 2
    until(lambda: all(map(is_gone, daemons(lab))))


def test_a_daemon_outlives_the_run_that_started_it_but_not_a_killed_driver(lab, cluster, node):
    cluster.add_node(node, num_cpus=1, num_gpus=1)
    lab.hold(1)
    launch = lab.start("launch", "tiny.yaml", "--only", "lr=0.01,0.02", *SHARING)
    for count, entry in enumerate(lab.held(2), start=3):
        psutil.Process(entry["pid"]).kill()
        lab.held(count)
    [daemon] = daemons(lab)
    assert not is_gone(daemon)
    launch.driver().send_signal(signal.SIGKILL)
    until(lambda: is_gone(daemon))


@pytest.mark.skipif(shutil.which("nvidia-cuda-mps-control") is not None, reason="this machine has MPS")
def test_nodes_without_a_working_mps_are_named_before_any_training(lab, cluster, node):
    cluster.add_node(PRETEND, num_cpus=1, num_gpus=1)
    cluster.add_node(node | {"MPS_IS_BROKEN": "1"}, num_cpus=1, num_gpus=1)
    error = lab.run("launch", "tiny.yaml", *SHARING, status=2).partition("Error: ")[2]
    assert "--mps needs nvidia-cuda-mps-control" in error and "MPS does not start (no permission)" in error
    assert not lab.epochs_begun()


@pytest.mark.parametrize("words", [[], ["--runs-per-gpu", 49], ["--runs-per-gpu", 2, "--device", "cpu"]])
def test_mps_is_refused_where_no_runs_can_share_a_gpu(lab, words):
    assert "--runs-per-gpu from 2 to 48" in lab.run("launch", "tiny.yaml", "--mps", *words, status=2)
