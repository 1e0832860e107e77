"""A folder through which a driver gets its job, and speaks to the terminals that follow it."""

import fcntl
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

from pydantic import TypeAdapter

from gensweep.orchestrator.jobs.job import Job
from gensweep.worker.data.cache import cache_folder


class Channel:
    def __init__(self, launch: str) -> None:
        self.folder = cache_folder() / "launches" / re.sub(r"\W", "_", launch)  # a store's lease may supply the name
        self.log = self.folder / "driver.log"
        self._job_file, self._messages = self.folder / "job.json", self.folder / "messages.jsonl"

    @property
    def exists(self) -> bool:
        return self._job_file.exists()

    def open(self, job: Job) -> BinaryIO:
        """Returns the log for the driver, with a lock that lasts for as long as any process has it open."""
        self._remove_abandoned(job.options.store)
        self.folder.mkdir(parents=True, mode=0o700)
        self._messages.touch()
        self._job_file.write_bytes(TypeAdapter(Job).dump_json(job))
        log = self.log.open("wb")
        fcntl.flock(log, fcntl.LOCK_EX)
        return log

    def job(self) -> Job:
        return TypeAdapter(Job).validate_json(self._job_file.read_bytes())

    def say(self, line: str) -> None:
        self._send(line=line)

    def end(
        self,
        interrupted: bool = False,
        report: str = "",
        report_error: str = "",
        screens: Sequence[str] = (),
        error: str = "",
        exit_status: int = 0,
    ) -> None:
        outcome = {"interrupted": interrupted, "report": report, "report_error": report_error, "screens": screens}
        self._send(end=outcome | {"error": error, "exit_status": exit_status})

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

    def _remove_abandoned(self, store: str) -> None:
        """A kill leaves its channel, and so does an error, for the log. Both last until that store's next launch."""
        for other in (Channel(folder.name) for folder in self.folder.parent.glob("*")):
            with suppress(OSError, ValueError, LookupError), other.log.open("r+b") as log:
                if json.loads(other._job_file.read_bytes())["options"]["store"] == store:
                    fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(other.folder)

    def _send(self, **message: Any) -> None:
        with self._messages.open("a") as file:
            file.write(json.dumps(message) + "\n")
