"""What a cluster's autoscaler may bring, and why it has not."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gensweep.orchestrator.driver.nodes import is_head, live_nodes

RECORD_START = re.compile(r"^(?=\d{4}-\d\d-\d\d \d\d:)", re.MULTILINE)
PASS_ROLE = " The head's role must be allowed to pass the workers' on: see \"AWS\" in docs/clusters.md."


class Autoscaler:
    """Its errors are read from its log: the status that it publishes has only some of them."""

    def __init__(self, config: dict[str, Any]) -> None:
        most = config.get("max_workers", 0)
        self._types = [t for t in config.get("available_node_types", {}).values() if t.get("max_workers", most)]
        self._most_workers = min(most or float("inf"), sum(t.get("max_workers", most) for t in self._types))
        [socket] = [node["RayletSocketName"] for node in live_nodes().values() if is_head(node)]
        self.log = Path(socket).parents[1] / "logs" / "monitor.log"
        self._read_to = self.log.stat().st_size if self.exists and self.log.exists() else 0
        self._told: set[str] = set()

    @property
    def exists(self) -> bool:
        return bool(self._types)

    def offers(self, device: str) -> bool:
        return any(t.get("resources", {}).get(device) for t in self._types)

    def can_add_a_node(self) -> bool:
        return _workers() < self._most_workers

    def first_worker_is_due(self) -> bool:
        """`ray up` returns once the head is up, and what a lab's workers have is not known until they join."""
        return any(t.get("min_workers") for t in self._types) and not _workers()

    def new_errors(self) -> Iterator[str]:
        """Each once, although the autoscaler tries again every few seconds."""
        for error in filter(None, map(_error_in, RECORD_START.split(self._new_text()))):
            if error not in self._told:
                self._told.add(error)
                yield f"The autoscaler reports: {error}" + (PASS_ROLE if "iam:PassRole" in error else "")

    def _new_text(self) -> str:
        if not (self.exists and self.log.exists()):
            return ""
        with self.log.open("rb") as file:
            file.seek(self._read_to if self._read_to <= self.log.stat().st_size else 0)  # it may have been rotated
            text = file.read()
            self._read_to = file.tell()
        return text.decode(errors="replace")


def _workers() -> int:
    return sum(not is_head(node) for node in live_nodes().values())


def _error_in(record: str) -> str | None:
    if refusal := re.search(r"Failed to launch .*? of type (\S+)\. \((.*?)\): (.*)", record):
        error = f"a node of type {refusal[1]} was refused ({refusal[2]}): {refusal[3]}"
    elif node := re.search(r"Terminating the node with id (\S+).*\(launch failed\)", record):
        error = f"the setup commands failed on the node {node[1]}; `ray monitor` shows their output."
    elif raised := re.findall(r"^(?:  .*\n)+(\S.*)", record.partition("Traceback (most recent")[2], re.MULTILINE):
        error = raised[-1]
    else:
        return None
    return error.partition(" Encoded authorization failure message")[0].strip()  # AWS's differs each time
