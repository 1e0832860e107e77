"""A Ray cluster on loopback, kept in a process of its own so that each node can have its own environment."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

PRETEND = {"GENSWEEP_PRETEND_GPUS": "1"}


class RayCluster:
    """Its head offers no resources. gensweep finds it by the record that Ray leaves, as it would on a real head."""

    def __init__(self, environment):
        self.process = subprocess.Popen(
            [sys.executable, __file__], env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.address = self._answer()

    def add_node(self, environment=None, **resources):
        """Returns the id of its raylet's process."""
        return self._ask({"add": resources, "environment": environment or {}})

    def remove_node(self, raylet):
        self._ask({"remove": raylet})

    def close(self):
        self.process.communicate(timeout=60)

    def _ask(self, request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self._answer()

    def _answer(self):
        return next(json.loads(line[1:]) for line in self.process.stdout if line.startswith("="))


@contextmanager
def cluster_for(lab, autoscaler=None):
    """`autoscaler` is a cluster file's content, for Ray's own autoscaler to run on."""
    folder = tempfile.mkdtemp(prefix="gs", dir="/tmp")
    lab.environment |= {"RAY_TMPDIR": folder, "HOME": folder}
    if autoscaler:
        Path(folder, "ray_bootstrap_config.yaml").write_text(json.dumps(autoscaler))
    cluster = RayCluster(lab.environment | {"RAY_enable_autoscaler_v2": "0"})
    try:
        yield cluster
    finally:
        lab.close()
        cluster.close()
        shutil.rmtree(folder, ignore_errors=True)


def serve():
    from ray.cluster_utils import Cluster

    from gensweep.orchestrator.driver.connection import without_dashboard

    soon_missed = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    soon_missed |= {"health_check_timeout_ms": 2000, "health_check_failure_threshold": 3}
    cluster, nodes, file = Cluster(), {}, Path.home() / "ray_bootstrap_config.yaml"
    autoscaler = {"autoscaling_config": str(file), "no_monitor": False} if file.exists() else {}
    try:
        with without_dashboard():
            cluster.add_node(num_cpus=0, include_dashboard=False, _system_config=soon_missed, **autoscaler)
        print(f"={json.dumps(cluster.address)}", flush=True)
        for request in map(json.loads, sys.stdin):
            if "add" in request:
                with patch.dict(os.environ, request["environment"]):
                    node = cluster.add_node(**request["add"])
                raylet = node.all_processes["raylet"][0].process.pid
                nodes[raylet] = node
            else:
                cluster.remove_node(nodes.pop(raylet := request["remove"]), allow_graceful=False)
            print(f"={raylet}", flush=True)
    finally:
        for node in [*nodes.values(), cluster.head_node]:
            node.kill_all_processes(check_alive=False, allow_graceful=False)


if __name__ == "__main__":
    serve()
