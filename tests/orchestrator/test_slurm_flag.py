"""What `--slurm` does without Slurm's programs. tests/slurm has the rest, under a real one."""

import os

import pytest

from gensweep.orchestrator.cluster.own_ray import keep_to_slurms_gpus
from tests.orchestrator.lab import is_alive, results

IN_A_JOB = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "1", "SLURM_CPUS_ON_NODE": "1"}


def test_a_job_of_one_node_gets_a_ray_of_its_size_that_ends_with_it(lab, unbroken):
    lab.environment |= IN_A_JOB | {"RAY_ADDRESS": "127.0.0.1:1"}
    (lab.cues / "outside").touch()
    lab.hold(2)
    launch = lab.start("launch", "tiny.yaml", "--slurm")
    lab.held()
    processes = launch.descendants()
    [folder] = {process.cwd() for process in processes if process.name() == "gcs_server"}
    lab.release()
    assert "1 core on 1 node" in launch.ends(0)
    assert results(lab.store) == unbroken
    assert not any(map(is_alive, processes)) and not os.path.exists(folder)
    assert not (lab.cues / "outside").read_text()


@pytest.mark.parametrize(
    ("words", "environment", "error"),
    [
        (["launch", "tiny.yaml"], {}, "within a Slurm job"),
        (["train", "tiny.yaml"], {}, "within a Slurm job"),
        (["launch", "tiny.yaml", "--address", "local"], IN_A_JOB, "leave out --address"),
        (["launch", "tiny.yaml"], IN_A_JOB | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}, "without srun"),
        (["measure", "store", "margin", "--redo"], IN_A_JOB, "--drop first"),
    ],
)
def test_a_misuse_is_refused(lab, words, environment, error):
    lab.environment = {name: value for name, value in lab.environment.items() if "SLURM" not in name} | environment
    assert error in lab.run(*words, "--slurm", status=2)
    assert not lab.store.exists()


@pytest.mark.parametrize(("given", "seen"), [(None, ""), ("NoDevFiles", ""), ("2,3", "2,3")])
def test_a_job_sees_only_the_gpus_that_slurm_names(monkeypatch, given, seen):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", given or "")
    if given is None:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    keep_to_slurms_gpus()
    assert os.environ["CUDA_VISIBLE_DEVICES"] == seen


@pytest.mark.skipif(os.cpu_count() < 2, reason="one core is all that there is")
def test_an_embedded_ray_counts_only_the_cores_that_the_command_may_use(lab):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        launch = lab.start("launch", "tiny.yaml", "--only", "lr=0.01", "--device", "cpu")
    finally:
        os.sched_setaffinity(0, cores)
    assert ": 1 core, one trial each" in launch.ends(0)
