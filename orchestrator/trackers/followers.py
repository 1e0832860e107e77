"""Start and end the processes that follow a store. Whatever happens in one, the job goes on."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryDirectory

from gensweep.errors import StoreError
from gensweep.orchestrator.cluster.identity import ROOT
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.jobs.trackers import require_extras
from gensweep.worker.store.lease import stop_requested

STOPPING_SECONDS = 3  # for a last pass, when someone is waiting for the command to end
NOTICE_SECONDS = 5
# The user's own variables come first.
SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # a follower tries again by itself, after looking what has arrived
    "WANDB_ERROR_REPORTING": "false",
}


class Followers:
    """They follow while it is entered. Leaving it ends them within seconds; `finish` waits until all is sent."""

    def __init__(self, job: Job, say: Callable[[str], None]) -> None:
        require_extras(job.log.trackers)
        self.job, self.say = job, say
        self._followers: list[_Follower] = []

    def __enter__(self) -> "Followers":
        self._followers = [_Follower(name, self.job, self.say) for name in self.job.log.trackers]
        return self

    def __exit__(self, *_: object) -> None:
        deadline = time.monotonic() + STOPPING_SECONDS
        try:
            self._wait(lambda: time.monotonic() > deadline)
        finally:
            for follower in self._followers:
                follower.end()

    def finish(self, is_stopped: Callable[[], bool] = lambda: False) -> None:
        """A follower gives up by itself on a tracker that does not answer. A stop or Ctrl-C ends only the wait."""
        notice = time.monotonic() + NOTICE_SECONDS
        with suppress(KeyboardInterrupt):
            self._wait(lambda: is_stopped() or time.monotonic() > notice)
            if (names := [each.name for each in self._followers if each.is_running]) and not is_stopped():
                self.say(f"Sending the rest to {' and '.join(names)}; Ctrl-C leaves that to the next command.")
                self._wait(lambda: is_stopped() or self._stop_requested())

    def _wait(self, is_over: Callable[[], bool]) -> None:
        for follower in self._followers:
            follower.ask_to_finish()
        while any(follower.is_running for follower in self._followers) and not is_over():
            time.sleep(0.2)

    def _stop_requested(self) -> bool:
        with suppress(StoreError):
            return stop_requested(self.job.store, self.job.options.launch)
        return False


class _Follower:
    """Its input is a line with the request, and then one that asks it to finish. Its output is for the user."""

    def __init__(self, name: str, job: Job, say: Callable[[str], None]) -> None:
        self.name, self._say, self._finishing = name, say, threading.Event()
        path = os.pathsep.join(filter(None, [str(ROOT.parent), os.environ.get("PYTHONPATH")]))
        self._scratch = TemporaryDirectory(ignore_cleanup_errors=True)  # a follower exits without tidying up
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "gensweep.orchestrator.trackers", name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=os.path.expanduser(job.log.folder),
            env=SETTINGS | dict(os.environ) | {"PYTHONPATH": path, "TMPDIR": self._scratch.name},
            encoding="utf-8",
            start_new_session=True,  # so that Ctrl-C does not reach it, and its own children end with it
        )
        request = json.dumps({"store": job.store.location, "sweep": job.sweep.name, "run_ids": list(job.runs)})
        threading.Thread(target=self._ask, args=(request,), daemon=True).start()
        self._relay = threading.Thread(target=self._pass_on_lines, daemon=True)
        self._relay.start()

    @property
    def is_running(self) -> bool:
        return self._relay.is_alive()

    def ask_to_finish(self) -> None:
        self._finishing.set()

    def end(self) -> None:
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._relay.join(1)
        if self._process.wait():
            self._say(f"Not all was sent to {self.name}; the same command sends the rest.")
        self._scratch.cleanup()

    def _ask(self, request: str) -> None:
        with suppress(OSError):
            print(request, file=self._process.stdin, flush=True)
            self._finishing.wait()
            print("finish", file=self._process.stdin, flush=True)

    def _pass_on_lines(self) -> None:
        for line in self._process.stdout or ():
            self._say(line.rstrip("\n"))
