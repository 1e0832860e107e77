"""A follower's life: send what has changed in the store, again and again, and once more when asked to finish."""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Protocol

from gensweep.analysis.sources.location import locate
from gensweep.analysis.wording import first_line
from gensweep.orchestrator.trackers.entries import Entry, read_entries

PAUSE_SECONDS = 5.0  # between two passes
REST_FACTOR = 10  # a pause is also this many times as long as reading the store, which may be large
SILENCE_SECONDS = 20  # after which the last pass gives up on a tracker


class Tracker(Protocol):
    """Making one asks nothing of a server. After an error it is thrown away."""

    place: str  # where the runs go, for the user

    def update(self, entries: list[Entry], others: list[Entry]) -> Iterator[None]:
        """Send what it lacks of `entries`, and yield after each answer. `others` are the sweep's other runs."""


class Follower:
    def __init__(self, name: str, store: str, sweep: str, run_ids: list[str], say: Callable[[str], None]) -> None:
        self.name, self.store, self.sweep, self.run_ids, self.say = name, store, sweep, set(run_ids), say
        self.finishing, self.has_sent_all = threading.Event(), False
        self.waiting_since: float | None = None  # for the tracker
        self._tracker: Tracker | None = None
        self._pause, self._place, self._is_failing = PAUSE_SECONDS, "", False

    def follow(self) -> None:
        while not self.finishing.is_set():
            self._try_to_send()
            self.finishing.wait(self._pause)
        self.has_sent_all = self._try_to_send() or self._try_to_send()

    def _try_to_send(self) -> bool:
        try:
            self._send()
        except Exception as error:  # each library has errors of its own
            if not self._is_failing:
                cause = f"{type(error).__name__}: {first_line(error)[:300]}"
                self.say(f"Cannot log to {self.name} ({cause}). The runs go on, and are sent once that works.")
            self._tracker, self._is_failing = None, True
        else:
            if self._is_failing:
                self.say(f"Logging to {self.name} works again.")
            self._is_failing = False
        self.waiting_since = None
        return not self._is_failing

    def _send(self) -> None:
        store = locate(self.store)
        self._tracker = tracker = self._tracker or import_module(f"{__package__}.to_{self.name}").Tracker(
            self.sweep, store
        )
        if tracker.place != self._place:
            self._place = tracker.place
            self.say(f"Logging to {self.name}: {tracker.place}.")
        started = time.monotonic()
        entries = read_entries(store, self.sweep, self.run_ids)
        self.waiting_since = time.monotonic()
        self._pause = max(PAUSE_SECONDS, REST_FACTOR * (self.waiting_since - started))
        if entries:
            own = [entry for entry in entries if entry.run_id in self.run_ids]
            for _ in tracker.update(own, [entry for entry in entries if entry.run_id not in self.run_ids]):
                self.waiting_since = time.monotonic()


def _finish_when_asked(follower: Follower) -> None:
    """If the input ends first, the command was killed, and the next one may have a follower soon."""
    for _ in sys.stdin:
        follower.finishing.set()
    os.killpg(os.getpid(), signal.SIGKILL)  # the group that it leads


def main(name: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # Slurm sends it to every process, and the runs save after it
    lines = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8", errors="replace")
    os.dup2(2, 1)  # the libraries print too
    follower = Follower(name, **json.loads(sys.stdin.readline()), say=lambda line: print(line, file=lines))
    threading.Thread(target=_finish_when_asked, args=(follower,), daemon=True).start()
    work = threading.Thread(target=follower.follow, daemon=True)
    work.start()
    follower.finishing.wait()
    asked = time.monotonic()
    while work.is_alive():
        work.join(0.2)
        if (since := follower.waiting_since) and time.monotonic() - max(since, asked) > SILENCE_SECONDS:
            follower.say(f"{name} has not answered for {SILENCE_SECONDS} seconds.")
            break
    os._exit(0 if follower.has_sent_all else 1)  # a library's own shutdown may wait for its server


if __name__ == "__main__":
    main(sys.argv[1])
