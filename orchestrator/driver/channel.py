"""A folder through which a driver gets its orders, and speaks to the terminals that follow it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from orchestrator.cluster.records import Cluster
from orchestrator.job import Job
from worker.data.cache import cache_folder


@dataclass(frozen=True)
class Orders:
    job: Job
    cluster: Cluster | None  # None starts a Ray of the driver's own
    width: int  # of the terminal, for the report's tables
    is_terminal: bool


class Channel:
    def __init__(self, launch: str) -> None:
        self.folder = cache_folder() / "launches" / re.sub(r"\W", "_", launch)  # a store's lease may supply the name
        self.log = self.folder / "driver.log"
        self._orders, self._messages = self.folder / "orders.json", self.folder / "messages.jsonl"

    @property
    def exists(self) -> bool:
        return self._orders.exists()

    def open(self, orders: Orders) -> None:
        self.folder.mkdir(parents=True, mode=0o700)
        self._messages.touch()
        self._orders.write_bytes(TypeAdapter(Orders).dump_json(orders))

    def orders(self) -> Orders:
        return TypeAdapter(Orders).validate_json(self._orders.read_bytes())

    def say(self, line: str) -> None:
        self._send(line=line)

    def end(self, interrupted: bool = False, report: str = "", error: str = "", exit_status: int = 0) -> None:
        self._send(end={"interrupted": interrupted, "report": report, "error": error, "exit_status": exit_status})

    def listen(self) -> Iterator[dict[str, Any] | None]:
        """Every message from the first on, and None whenever there is no new one."""
        with self._messages.open("rb") as file:
            line = b""
            while True:
                line += file.readline()
                if line.endswith(b"\n"):
                    yield json.loads(line)
                    line = b""
                else:
                    yield None

    def _send(self, **message: Any) -> None:
        with self._messages.open("a") as file:
            file.write(json.dumps(message) + "\n")
