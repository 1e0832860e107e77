"""slurm.sbatch: a sweep as one job."""

import re
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.orchestrator.lab import results, until
from tests.slurm.cluster import NODES, shell
from tests.slurm.jobs import WHOLE_NODES, Submission

NEVER = ["--checkpoint-every", 100_000]  # so that only a stop saves
# With all of Ray's usual ports, but without the dashboard's process, which asks for addresses beyond the namespaces.
NEIGHBOUR = """\
from ray.scripts.scripts import start
from gensweep.orchestrator.driver.connection import without_dashboard
with without_dashboard():
    start(["--head", "--num-cpus=1", "--object-store-memory=100000000", "--disable-usage-stats", "--block"])
"""


def submit(lab, *words, **changes):
    return Submission(lab, "slurm.sbatch", "tiny.yaml", *words, **changes)


def rays_on(slurm, node):
    return slurm.on(node, "ps -ww -C raylet,gcs_server -o pid=,args= || true").splitlines()


@pytest.fixture
def neighbour(lab, slurm):
    """Another's Ray on node1. Its agents would outlive it, and go on listening."""
    environment = lab.environment | {"RAY_AUTH_MODE": "disabled"}
    ray = psutil.Popen([*slurm.words_on("node1"), sys.executable, "-c", NEIGHBOUR], env=environment)
    until(lambda: slurm.on("node1", f"cat {slurm.scratch}/ray/ray_current_cluster || true"))
    yield
    for process in ray.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    ray.wait()


def test_it_keeps_to_its_share_of_nodes_on_which_another_ray_and_another_job_run(lab, slurm, neighbour, unbroken):
    theirs = rays_on(slurm, "node1")
    shell("sbatch --nodes=2 --gres=gpu:1 --output=/dev/null --wrap 'sleep 3600'")  # it gets GPU 0
    lab.hold(3)
    job = submit(lab, resources="--gres=gpu:1 --cpus-per-task=1 --mem=8G")

    assert [entry["gpus"] for entry in job.holds(lab, 2)] == ["1", "1"]
    for node in NODES:
        [raylet] = [line for line in rays_on(slurm, node) if "raylet/raylet" in line and line not in theirs]
        assert ",CPU,1," in raylet and ",GPU,1," in raylet
        assert slurm.on(node, f"stat -c %a {slurm.scratch}/gs-*") == "700\n"
    address = re.search(r"Ray cluster at (\S+): 2 GPUs on 2 nodes", job.output)[1]
    for settings in ({"RAY_AUTH_MODE": "disabled"}, {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "wrong"}):
        words = ["ray", "status", "--address", address]
        asked = subprocess.run(words, env=lab.environment | settings, capture_output=True)
        assert asked.returncode and b"AuthenticationError" in asked.stderr

    lab.release()
    assert "3 of 3 runs done" in job.ends()
    assert results(lab.store) == unbroken
    assert {row["host"] for row in lab.status()} == set(NODES)
    assert (rays_on(slurm, "node1"), rays_on(slurm, "node2")) == (theirs, [])
    assert not any(slurm.on(node, f"find {slurm.scratch} -name 'gs-*'") for node in NODES)


@pytest.mark.parametrize(("resources", "gpus"), [(WHOLE_NODES, 4), ("--gpus=3 --cpus-per-task=2 --mem=8G", 3)])
def test_it_uses_every_gpu_that_it_was_given(lab, resources, gpus):
    lab.hold(1)
    job = submit(lab, resources=resources)
    job.says(f": {gpus} GPUs on 2 nodes")
    job.holds(lab, 3)


def test_a_job_without_gpus_uses_none_and_on_one_node_listens_on_loopback_only(lab, slurm, unbroken):
    lab.hold(3)
    job = submit(lab, nodes=1, resources="--cpus-per-task=1 --mem=8G")
    job.holds(lab, 1)
    assert "1 core on 1 node" in job.output
    listening = [line for line in slurm.on(job.each("NodeList")[0], "ss -Hltnp").splitlines() if "slurm" not in line]
    assert listening and all("127.0.0.1" in line.split()[3] for line in listening), listening
    lab.release()
    job.ends()
    assert results(lab.store) == unbroken


@pytest.mark.parametrize("ending", ["time limit", "main", "cancelling", "gracious"])
def test_at_the_time_limit_or_on_preemption_the_runs_save_and_the_job_runs_again(lab, unbroken, ending):
    lab.hold(5)
    job = submit(lab, *NEVER, partition="main" if ending == "time limit" else ending)
    job.holds(lab, 3)
    assert {row["host"] for row in lab.status()} == set(NODES)
    if ending == "time limit":
        shell(f"scontrol update JobId={job.id} EndTime=now+70")
    else:
        shell("sbatch --partition=urgent --nodes=2 --exclusive --output=/dev/null --wrap true")
    job.says("requeue")
    assert "Stopped with 0 of 3 runs done" in job.output
    lab.release()
    assert job.ends().count("resumed after epoch 5") == 3
    assert job.each("RestartCnt") == ["1"]
    assert results(lab.store) == unbroken


@pytest.mark.parametrize("how", ["scancel", "stop"])
def test_a_job_that_its_user_ends_saves_and_stays_ended(lab, how):
    lab.hold(5)
    job = submit(lab, *NEVER)
    job.holds(lab, 3)
    shell(f"scancel {job.id}") if how == "scancel" else lab.run("stop", lab.store)
    assert "Stopped with 0 of 3" in job.ends("CANCELLED" if how == "scancel" else "FAILED")
    assert job.each("RestartCnt") == ["0"]
    assert len(list(lab.store.glob("attempts/*/*.checkpoint.pt"))) == 3


def test_a_job_in_which_no_run_gets_further_is_not_requeued_for_ever(lab):
    lab.hold(0)
    job = submit(lab, nodes=1)
    job.holds(lab, 1)
    shell(f"scontrol update JobId={job.id} EndTime=now+70")
    assert "no run got further" in job.ends("FAILED")
    assert job.each("RestartCnt") == ["0"]
