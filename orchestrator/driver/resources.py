"""What the cluster has to offer, how that changes, and what the runs wait for."""

import time
from collections.abc import Callable, Set

import ray

from gensweep.errors import InputError
from gensweep.orchestrator.cluster.records import Cluster
from gensweep.orchestrator.driver.autoscaler import Autoscaler
from gensweep.orchestrator.driver.nodes import Node, live_nodes, node_name
from gensweep.orchestrator.driver.placement import Placement
from gensweep.orchestrator.view.wording import counted
from gensweep.worker.config import Options

UNITS = {"GPU": "GPU", "CPU": "core"}


def resource_of(options: Options) -> str:
    """Ray's name for the device that each run needs."""
    return options.device.upper()


def share_of(options: Options) -> float:
    """Of a device, for each run. Ray counts in ten-thousandths, and must not round up."""
    return (10_000 // options.runs_per_gpu) / 10_000


class Resources:
    def __init__(self, cluster: Cluster | None, say: Callable[[str], None]) -> None:
        self.say, self.autoscaler = say, Autoscaler(cluster.config if cluster else {})
        self._is_foreign = bool(cluster and cluster.is_foreign)
        self._its_log = f"its log is {self.autoscaler.log} on the head"
        self._known: dict[str, Node] | None = None
        self._waiting_for: str | None = None

    def choose_device(self, wanted: str) -> str:
        """The resource that each trial asks for. What no node has, and no autoscaler can bring, is an error."""
        while wanted != "cpu" and not self._may_get("GPU") and self.autoscaler.first_worker_is_due():
            self._wait_for(f"the autoscaler to start a worker; {self._its_log}. --device cpu goes on without one")
            self._tell_autoscaler_errors()
            time.sleep(1)
        self._waiting_for = None
        device = wanted.upper() if wanted != "auto" else "GPU" if self._may_get("GPU") else "CPU"
        if self._is_foreign and wanted != "auto":  # the trials' demand is what makes its autoscaler bring a node
            return device
        if self._is_foreign and not self._may_get(device):
            raise InputError(
                "No node of this Ray has a GPU or a core to offer. If its autoscaler can bring one, say which with "
                "--device gpu or --device cpu, and the launch waits for it."
            )
        if self._is_foreign and device == "CPU":
            self.say("No node has a GPU now. If this Ray's autoscaler can bring one, --device gpu waits for it.")
        if not (self._may_get(device) or (device == "CPU" and self.autoscaler.exists)):
            raise InputError(
                f"Each run needs a {UNITS[device]}, and no node has one or can be started with one; add such a node"
                + (", or leave out --device gpu." if device == "GPU" else ".")
            )
        return device

    def nodes(self, device: str) -> list[Node]:
        return [node for node in live_nodes().values() if node["Resources"].get(device)]

    def describe(self, device: str, nodes: list[Node]) -> str:
        return counted(int(sum(node["Resources"][device] for node in nodes)), UNITS[device])

    def report_changes(self, device: str, unfit: Set[str] = frozenset()) -> None:
        """Say which nodes came and went, and why the autoscaler brings none."""
        nodes = {node["NodeID"]: node for node in self.nodes(device)}
        known, self._known = nodes if self._known is None else self._known, nodes
        for node_id in known.keys() - nodes.keys():
            fate = "has left" if node_id in unfit else "was lost; its runs go on elsewhere, from their checkpoints"
            self.say(f"Node {node_name(known[node_id])} {fate}.")
        for node_id in nodes.keys() - known.keys():
            self.say(f"Node {node_name(nodes[node_id])} joined, with {self.describe(device, [nodes[node_id]])}.")
        self._tell_autoscaler_errors()

    def report_wait(self, device: str, share: float, unfit: Set[str]) -> None:
        """Say what the runs wait for, when none is running."""
        unit, nodes = UNITS[device], self.nodes(device)
        aside = [node for node in nodes if node["NodeID"] in unfit]
        free = ray.available_resources().get(device, 0) - sum(node["Resources"][device] for node in aside)
        if nodes and aside == nodes:
            self._wait_for("a fit node: all are set aside. If none comes within --patience, the launch ends")
        elif not nodes and self.autoscaler.exists:
            self._wait_for(f"the autoscaler to start a node with a {unit}; {self._its_log}")
        elif not nodes and self._is_foreign:
            self._wait_for(f"a node with a {unit} to join; if this Ray has an autoscaler, `ray status` shows its work")
        elif not nodes:
            self._wait_for(f"a node with a {unit} to join: there is none left")
        elif Placement.placed():
            self._wait_for(f"the runs' processes to start: they have their {unit}s, and are slow to load")
        elif free < share:
            self._wait_for(f"a free {unit}: other jobs are using all of them")
        else:
            self._wait_for(f"Ray to place the runs, although not every {unit} is taken; `ray status` shows more")

    def end_wait(self) -> None:
        self._waiting_for = None

    def _wait_for(self, what: str) -> None:
        if what != self._waiting_for:
            self.say(f"Waiting for {what}.")
        self._waiting_for = what

    def _tell_autoscaler_errors(self) -> None:
        for line in self.autoscaler.new_errors():
            self.say(line)

    def _may_get(self, device: str) -> bool:
        return bool(self.nodes(device)) or self.autoscaler.offers(device)
