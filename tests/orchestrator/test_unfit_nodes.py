"""Nodes that cannot do a sweep's runs, on a real Ray cluster."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.orchestrator.lab import ROOT
from tests.orchestrator.ray_cluster import PRETEND
from tests.worker.nvidia import A100, nvidia_smi

no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="its GPUs are pretend ones")

IMAGES = """\
import os
import numpy as np
import scipy.special

def images():
    if os.environ.get("IMAGES") == "missing":
        open("/nowhere/images")
    pixels = np.random.default_rng(int(os.environ.get("IMAGES", 0))).integers(256, size=(128, 8, 8), dtype=np.uint8)
    return pixels, np.arange(128) % 2, pixels, np.arange(128) % 2
"""
# On the way into a process of the node, this makes the store's folder another one, as an empty mount point is.
UNMOUNTED = """\
import os
import gensweep.worker.files

def exists(folder, path, exists=gensweep.worker.files.Folder.exists):
    return not os.path.exists(os.environ.get("UNMOUNTED_WHILE", "")) and exists(folder, path)

gensweep.worker.files.Folder.exists = exists

def zero(run):
    return 0
"""
ANOTHER_JOB = """\
import sys, ray
ray.init(sys.argv[1])
ray.get(ray.remote(num_cpus=0, num_gpus=1)(lambda: None).remote(), timeout=120)
"""


def attempts(lab):
    return [json.loads(path.read_text())["state"] for path in lab.store.glob("attempts/*/0*.status.json")]


def bounces(lab):
    """How often a trial has reached a node and been turned away, by the driver's log."""
    [log] = Path(lab.environment["XDG_CACHE_HOME"]).glob(f"gensweep/launches/{launch_of(lab)}/driver.log")
    return log.read_text().count("    raise unfit")


def launch_of(lab):
    return next(lab.store.glob("leases/[0-9a-f]*.json")).stem


@no_gpu
def test_a_node_that_joins_unfit_is_named_gets_no_more_trials_and_stays_free_for_other_jobs(lab, cluster):
    fit = cluster.add_node(PRETEND, num_cpus=1, num_gpus=1)
    lab.hold(1)
    launch = lab.start("launch", "tiny.yaml", "--set", "lr=0.01", "--set", "seed=[0,1,2,3,4]", "--set", "max_epochs=2")
    lab.held()
    old = {"PATH": nvidia_smi(lab.folder / "bin", "550.54.15", A100)}
    cluster.add_node(old, num_cpus=1, num_gpus=1)
    launch.says("is set aside")
    assert all(text in launch.output for text in ("127.0.0.1", "A100", "550.54.15"))
    subprocess.run([sys.executable, "-c", ANOTHER_JOB, cluster.address], env=lab.environment, check=True)
    assert bounces(lab) == 1
    lab.release()
    output = launch.ends(0)
    assert output.count("is set aside") == 1
    assert "failed:" not in output
    assert {entry["raylet"] for entry in lab.epochs_begun()} == {fit}
    assert attempts(lab) == ["done"] * 5


def test_nodes_that_are_unfit_at_the_start_are_each_named_and_the_fit_one_does_the_sweep(lab, cluster):
    (lab.folder / "own.py").write_text(IMAGES)
    stale = lab.folder / "stale"
    shutil.copytree(ROOT / "gensweep", stale / "gensweep")
    with (stale / "gensweep/worker/seeds.py").open("a") as file:
        file.write("# changed\n")
    unfit = {
        "images differ from the sweep's": {"IMAGES": "1"},
        "/nowhere/images": {"IMAGES": "missing"},
        "No module named 'scipy.special'": {"GENSWEEP_TEST_LACKS": "scipy.special"},
        "in worker/seeds.py": {"PYTHONPATH": f"{stale}:{lab.environment['PYTHONPATH']}"},
    }
    for environment in unfit.values():
        cluster.add_node(environment, num_cpus=1)
    fit = cluster.add_node(num_cpus=1)
    output = lab.run("launch", "tiny.yaml", "--set", "dataset=own.py:images", "--set", "max_epochs=1")
    named = [line for line in output.splitlines() if "is set aside" in line]
    assert [sum(reason in line for line in named) for reason in unfit] == [1] * 4, output
    assert {entry["raylet"] for entry in lab.epochs_begun()} == {fit}
    assert attempts(lab) == ["done"] * 3


def test_late_nodes_with_other_images_or_that_cannot_start_a_trial_cost_no_run_a_try(lab, cluster):
    (lab.folder / "own.py").write_text(IMAGES)
    (lab.cues / "raise-0.02").touch()
    cluster.add_node(num_cpus=1)
    lab.hold(1)
    launch = lab.start("launch", "tiny.yaml", "--set", "dataset=own.py:images", "--set", "lr=[0.01,0.02]")
    lab.held()
    cluster.add_node({"GENSWEEP_TEST_LACKS": "torch"}, num_cpus=1)
    launch.says("is set aside: it cannot run this gensweep")
    cluster.add_node({"IMAGES": "1"}, num_cpus=1)
    launch.says("images differ from the sweep's")
    lab.release()
    assert "1 of 2 runs done, and 1 failed" in launch.ends(1)
    assert sorted(attempts(lab)) == ["done", "failed", "failed", "failed"]


def test_a_node_that_sees_the_store_late_is_taken_back_and_one_that_never_does_ends_the_launch(lab, cluster):
    (lab.folder / "own.py").write_text(UNMOUNTED)
    (unmounted := lab.folder / "unmounted").touch()
    cluster.add_node({"UNMOUNTED_WHILE": str(unmounted)}, num_cpus=1)
    words = ["launch", "tiny.yaml", "--set", "measures=[own.py:zero]", "--set", "max_epochs=1"]
    assert "not the store that the driver sees" in lab.run(*words, "--patience", 1, status=2).splitlines()[-1]

    launch = lab.start(*words)
    launch.says("Waiting for a fit node")
    assert not attempts(lab)
    unmounted.unlink()
    assert "gets runs again" in launch.ends(0)
    assert attempts(lab) == ["done"] * 3


@no_gpu
def test_an_autoscaler_is_not_left_to_bring_unfit_nodes_for_ever(lab, cluster):
    types = {"gpu": {"resources": {"GPU": 1}, "max_workers": 8}}
    Path(lab.environment["HOME"], "ray_bootstrap_config.yaml").write_text(json.dumps({"available_node_types": types}))
    cluster.add_node(num_cpus=1, num_gpus=1)
    launch = lab.start("launch", "tiny.yaml", "--patience", 10)
    launch.says("If none comes within --patience")
    assert "GPU that torch cannot use" in launch.ends(2).splitlines()[-1]


def test_an_error_of_the_users_and_a_store_that_is_away_for_all_still_end_the_launch(lab, cluster):
    for _ in range(2):
        cluster.add_node(num_cpus=1)
    source = "import os\nfrom torch import nn\n\ndef network(classes):\n    assert 'RAY_RAYLET_PID' not in os.environ\n"
    (lab.folder / "own.py").write_text(source + "    return nn.Sequential(nn.Flatten(), nn.Linear(64, classes))\n")
    output = lab.run("launch", "tiny.yaml", "--set", "model=own.py:network", "--store", "other", status=2)
    assert "Error: Node " in output and "own.py" in output and "set aside" not in output

    lab.hold(3)
    launch = lab.start("launch", "tiny.yaml", "--patience", 1)
    lab.held(2)
    away = lab.store.rename(lab.folder / "away")
    lab.release()
    assert str(lab.store) in launch.ends(1).splitlines()[-1]
    away.rename(lab.store)
    assert {row["state"] for row in lab.status()} == {"pending"}


def test_failed_openings_of_the_store_are_tried_again_by_the_driver_and_the_nodes(lab):
    for cue in ("refuse-open", "die-0.02"):
        (lab.cues / cue).touch()
    output = lab.run("launch", "tiny.yaml", "--set", "lr=[0.01,0.02]", "--set", "max_epochs=3", status=1)
    assert "1 of 2 runs done, and 1 failed" in output and "set aside" not in output
    refused = (lab.cues / "refuse-open").read_text()
    assert refused.count("driver/__main__.py") >= 2 and "default_worker.py" in refused
    (lab.cues / "refuse-open").unlink()
    assert "its process died" in lab.status()[1]["error"]


@no_gpu
def test_a_card_that_torch_cannot_use_is_named_and_the_cpu_is_taken_only_when_asked_for(lab, cluster):
    lab.environment |= (old := {"PATH": nvidia_smi(lab.folder / "bin", "550.54.15", A100)})
    cluster.add_node(old, num_cpus=1)
    for place in (["--address", "local"], []):
        error = lab.run("launch", "--set", "dataset=digits", *place, status=2)
        assert "A100" in error and "550.54.15" in error and "no GPU in sight" not in error
    assert "550.54.15" in lab.run("train", "tiny.yaml", status=2)
    lab.run("launch", "tiny.yaml", "--device", "cpu", "--set", "max_epochs=1")
