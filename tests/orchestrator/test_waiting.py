"""What a launch says while no run can start."""

import json
import subprocess
import sys
from pathlib import Path

import yaml
from ray.autoscaler._private.util import prepare_config

from tests.orchestrator.failing_provider import DENIED
from tests.orchestrator.lab import ROOT, until
from tests.orchestrator.ray_cluster import PRETEND, cluster_for

ANOTHER_JOB = """\
import sys, ray
ray.init(sys.argv[1])
ray.get((group := ray.util.placement_group([{"CPU": 1}])).ready())
print("taken", flush=True)
sys.stdin.read()
"""


def failing_autoscaler():
    config = yaml.safe_load((ROOT / "cluster-aws.yaml").read_text())
    config["provider"] = {"type": "external", "module": "tests.orchestrator.failing_provider.FailingProvider"}
    return prepare_config(config | {"file_mounts": {}, "cluster_synced_files": []})


def test_on_a_ray_that_others_started_device_gpu_asks_its_autoscaler_and_waits(lab, tmp_path):
    lab.environment |= {"AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    with cluster_for(lab, failing_autoscaler()) as cluster:
        (tmp_path / ".ray").symlink_to(Path(lab.environment["HOME"], ".ray"))  # its token
        lab.environment |= {"HOME": str(tmp_path)}  # where gensweep finds no cluster file, as under KubeRay
        launch = lab.start("launch", "tiny.yaml", "--only", "lr=0.01", "--device", "gpu")
        launch.says("Waiting for a node with a GPU")
        log = Path(lab.environment["RAY_TMPDIR"], "ray/session_latest/logs/monitor.log")
        until(lambda: DENIED in log.read_text())  # it has seen the demand, and tried to start a node
        cluster.add_node(PRETEND, num_cpus=1, num_gpus=1)
        assert "1 of 1 run done" in launch.ends(0)


def test_device_gpu_is_refused_where_the_cluster_file_has_none(lab, cluster):
    config = {"available_node_types": {"cpu": {"resources": {"CPU": 1}, "max_workers": 2}}}
    Path(lab.environment["HOME"], "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    assert "no node has one" in lab.run("launch", "tiny.yaml", "--device", "gpu", status=2)


def test_the_autoscalers_own_errors_are_shown_once_each(lab):
    lab.environment |= {"AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    with cluster_for(lab, failing_autoscaler()):
        launch = lab.start("launch", "tiny.yaml", "--only", "lr=0.01")
        launch.says("The autoscaler reports: ValueError: Unknown parameter in input: InstanceTyp")
        [denied] = [line for line in launch.output.splitlines() if DENIED in line]
        assert "UnauthorizedOperation" in denied and "docs/clusters.md" in denied
        assert launch.output.count("The autoscaler reports") == 2


def test_other_jobs_are_blamed_only_while_they_hold_the_cores(lab, cluster):
    cluster.add_node(num_cpus=1)
    (lab.cues / "slow-start").touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", ANOTHER_JOB, cluster.address], env=lab.environment, **pipes) as job:
        assert b"taken\n" in job.stdout
        launch = lab.start("launch", "tiny.yaml", "--only", "lr=0.01")
        launch.says("Waiting for a free core: other jobs are using all of them.")
    launch.says("Waiting for the runs' processes to start")
    (lab.cues / "slow-start").unlink()
    assert "other jobs" not in launch.ends(0).partition("processes to start")[2]
