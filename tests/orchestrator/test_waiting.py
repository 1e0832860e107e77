"""What a launch says while no run can start."""

import subprocess
import sys

import yaml
from ray.autoscaler._private.util import prepare_config

from tests.orchestrator.failing_provider import DENIED
from tests.orchestrator.lab import ROOT
from tests.orchestrator.ray_cluster import cluster_for

ANOTHER_JOB = """\
import sys, ray
ray.init(sys.argv[1])
ray.get((group := ray.util.placement_group([{"CPU": 1}])).ready())
print("taken", flush=True)
sys.stdin.read()
"""


def test_the_autoscalers_own_errors_are_shown_once_each(lab):
    config = yaml.safe_load((ROOT / "cluster-aws.yaml").read_text())
    config["provider"] = {"type": "external", "module": "tests.orchestrator.failing_provider.FailingProvider"}
    config |= {"file_mounts": {}, "cluster_synced_files": []}
    lab.environment |= {"AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    with cluster_for(lab, prepare_config(config)):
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
