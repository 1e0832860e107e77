"""gpu_check.json, written after every row. Each row has a process and a time limit, so a crash or a hang costs one."""

import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import psutil

from gensweep.errors import InputError
from gensweep.worker.files import Folder

Row = dict[str, Any]
FILE = "gpu_check.json"
ENDING_SECONDS = 4  # kept back for the summary, and for Python's own exit
# A fork inherits the libraries and the images, which would take seconds to load. So this process never starts CUDA.
FORK = get_context("fork")


class Rows:
    def __init__(self, out: Path, minutes: float, **heading: Any) -> None:
        self.out, self.seconds = Folder(str(out)), 60 * minutes
        self.started = time.monotonic() - (time.time() - psutil.Process().create_time())
        self.all: dict[str, Row] = {}
        self.notes = {"minutes": minutes, **heading, "projection": {}}
        self.out.create()
        self.note()

    @property
    def passed(self) -> dict[str, Row]:
        return {name: row for name, row in self.all.items() if row["status"] == "passed"}

    def note(self, **notes: Any) -> None:
        self.notes |= notes | {"seconds": round(time.monotonic() - self.started, 1)}
        self.out.write(FILE, json.dumps(self.notes | {"rows": self.all}, indent=1).encode())

    def run(self, name: str, work: Callable[[], Row], share: float) -> Row:
        """Record what `work` returns within its `share` of the minutes. It fails by raising, or with an "error"."""
        row = self._record(name, work, share)
        print(f"{name}: {row['status']}, {row.get('error') or str(row['seconds']) + ' s'}", file=sys.stderr)
        return row

    def require(self, name: str, work: Callable[[], Row]) -> Row:
        """A row without which no other can pass."""
        if error := (row := self._record(name, work, share=1)).get("error"):
            raise InputError(error)
        return row

    def _record(self, name: str, work: Callable[[], Row], share: float) -> Row:
        started = time.monotonic()
        limit = min(share * self.seconds, self.started + self.seconds - ENDING_SECONDS - started)
        if limit > 0:
            log = f"logs/{name.replace(':', '').replace(' ', '-')}.txt"
            self.out.write(log, b"")
            row = {"log": log} | _in_own_process(work, Path(self.out.location_of(log)), limit)
        else:
            row = {"status": "not reached", "error": "no time was left; give more --minutes"}
        status = "failed" if row.get("error") else "passed"
        row = self.all[name] = {"status": status, "seconds": round(time.monotonic() - started, 1), **row}
        self.note()
        return row


def _in_own_process(work: Callable[[], Row], log: Path, limit: float) -> Row:
    answers, sender = FORK.Pipe(duplex=False)
    process = FORK.Process(target=_answer, args=(work, log, sender))
    process.start()
    assert process.pid
    os.setpgid(process.pid, process.pid)  # so that all that it starts can be ended with it
    try:
        if not wait([answers, process.sentinel], limit):
            return {"status": "out of time", "error": f"it was ended after {limit:.0f} s; give more --minutes"}
        if answers.poll():
            return answers.recv()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join(ENDING_SECONDS / 2)  # one that is stuck in the driver does not even die
    return {"error": f"its process died, with status {process.exitcode}"}


def _answer(work: Callable[[], Row], log: Path, sender: Connection) -> None:
    os.setpgid(0, 0)  # here too, as either process may come to it first
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1), os.dup2(file.fileno(), 2)
    try:
        row = work()
    except Exception as error:
        traceback.print_exc()
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        row = {"error": kind + str(error).strip().partition("\n")[0]}
    sys.stdout.flush(), sys.stderr.flush()
    sender.send(row)
