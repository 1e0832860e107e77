"""What the cluster has to offer now, and what its autoscaler may bring."""

import time
from collections.abc import Callable

import ray

from orchestrator.cluster.records import Cluster
from orchestrator.driver.checks import Node, node_name
from orchestrator.view.wording import counted
from worker.errors import InputError

UNITS = {"GPU": "GPU", "CPU": "core"}
AUTOSCALER_LOG = "its log is /tmp/ray/session_latest/logs/monitor.log on the head"


class Capacity:
    def __init__(self, cluster: Cluster | None, say: Callable[[str], None]) -> None:
        self.say = say
        config = cluster.config if cluster else {}
        most = config.get("max_workers", 0)
        self._worker_types = [t for t in config.get("available_node_types", {}).values() if t.get("max_workers", most)]
        self._known: dict[str, Node] | None = None
        self._waiting_for: str | None = None

    def choose_device(self, wanted: str) -> str:
        """The resource that each trial asks for. What no node has, and no autoscaler can bring, is an error."""
        while wanted != "cpu" and not self._may_get("GPU") and self._first_worker_is_due():
            self._wait_for(f"the autoscaler to start a worker; {AUTOSCALER_LOG}. --device cpu goes on without one")
            time.sleep(1)
        self._waiting_for = None
        device = wanted.upper() if wanted != "auto" else "GPU" if self._may_get("GPU") else "CPU"
        if not (self._may_get(device) or (device == "CPU" and self._worker_types)):
            raise InputError(
                f"Each run needs a {UNITS[device]}, and no node has one or can be started with one; add such a node"
                + (", or leave out --device gpu." if device == "GPU" else ".")
            )
        return device

    def nodes(self, device: str) -> list[Node]:
        return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get(device)]

    def describe(self, device: str, nodes: list[Node]) -> str:
        return counted(int(sum(node["Resources"][device] for node in nodes)), UNITS[device])

    def report_changes(self, device: str, is_idle: bool) -> None:
        """Say which nodes came and went, and what the runs wait for if none is running."""
        nodes = {node["NodeID"]: node for node in self.nodes(device)}
        known, self._known = nodes if self._known is None else self._known, nodes
        for node_id in known.keys() - nodes.keys():
            self.say(f"Node {node_name(known[node_id])} was lost; its runs go on elsewhere, from their checkpoints.")
        for node_id in nodes.keys() - known.keys():
            self.say(f"Node {node_name(nodes[node_id])} joined, with {self.describe(device, [nodes[node_id]])}.")
        if not is_idle:
            self._waiting_for = None
        elif nodes:
            self._wait_for(f"a free {UNITS[device]}: other jobs are using all of them")
        elif self._worker_types:
            self._wait_for(f"the autoscaler to start a node with a {UNITS[device]}; {AUTOSCALER_LOG}")
        else:
            self._wait_for(f"a node with a {UNITS[device]} to join: there is none left")

    def _wait_for(self, what: str) -> None:
        if what != self._waiting_for:
            self.say(f"Waiting for {what}.")
        self._waiting_for = what

    def _may_get(self, device: str) -> bool:
        return bool(self.nodes(device)) or any(t.get("resources", {}).get(device) for t in self._worker_types)

    def _first_worker_is_due(self) -> bool:
        """`ray up` returns once the head is up, and what a lab's workers have is not known until they join."""
        return any(t.get("min_workers") for t in self._worker_types) and sum(n["Alive"] for n in ray.nodes()) < 2
