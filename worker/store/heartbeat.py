"""A thread beside a run that writes its status, losses, checkpoints and snapshots, so training never waits."""

import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import TracebackType
from typing import Any, TypeVar

from gensweep.errors import StoreError
from gensweep.worker.store.attempt import Attempt, Superseded
from gensweep.worker.store.lease import stop_requested

BEAT_SECONDS = 2.0
STOPPING_PATIENCE = 5.0  # seconds; someone is waiting for the run to end
MOST_UNWRITTEN = 8  # snapshots that wait in memory; with more, training waits for the store after all
LOSSES_A_SECOND = 1000  # on average: the whole curve is written each time, so a long one is written less often
T = TypeVar("T")


class Stopped(Exception):
    """The launch was asked to stop."""


def retry(action: Callable[[], T], patience: float) -> T:
    """Try `action` until the store has been out of order for `patience` seconds."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return action()
        except StoreError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(min(BEAT_SECONDS, patience))


class Heartbeat:
    """On leaving, it saves the last epoch and records how the attempt ended."""

    def __init__(self, attempt: Attempt, checkpoint_every: float, patience: float) -> None:
        self.attempt, self.checkpoint_every, self.patience = attempt, checkpoint_every, patience
        self._progress: dict[str, Any] = {}
        self._offered: tuple[Callable[[], bytes], int] | None = None  # a checkpoint, and its epoch
        self._saved: tuple[Callable[[], bytes], int] | None = None
        self._unwritten: deque[tuple[str, Callable[[], bytes]]] = deque()
        self._saved_at = time.monotonic()
        self._losses: list[float] = []
        self._losses_written, self._losses_due = (0, 0), 0.0
        self._ending: Exception | None = None
        self._saving, self._left = threading.RLock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)

    def __enter__(self) -> "Heartbeat":
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._left.set()
        self._thread.join()
        ending: dict[str, Any] = {"state": "stopped" if error else "done"}
        if isinstance(error, Exception) and not isinstance(error, Stopped | Superseded | StoreError):
            summary = f"{type(error).__name__}: {error}".strip()
            ending = {"state": "failed", "error": summary, "traceback": "".join(traceback.format_exception(error))}
        deadline = time.monotonic() + self._patience_after(error)
        with suppress(StoreError):
            if error and not isinstance(error, Superseded):
                retry(self.save, deadline - time.monotonic())
        with suppress(StoreError):
            retry(partial(self.attempt.write_status, **self._progress, **ending), deadline - time.monotonic())

    def _patience_after(self, error: BaseException | None) -> float:
        if isinstance(error, StoreError | Superseded):  # it has been waited for already, or nothing is left to save
            return 0
        return (
            min(self.patience, STOPPING_PATIENCE) if isinstance(error, Stopped | KeyboardInterrupt) else self.patience
        )

    def report(
        self, checkpoint: Callable[[], bytes] | None = None, losses: list[float] | None = None, **progress: Any
    ) -> None:
        """Note how far the run is, and raise if it must not go on. `checkpoint` is called when one is due."""
        self._progress = self._progress | progress
        self._losses = losses or self._losses
        if checkpoint:
            self._offered = checkpoint, len(self._losses)
        if self._ending:
            raise self._ending

    def write_soon(self, path: str, content: Callable[[], bytes]) -> None:
        """Have a file written at the next beat, and before any checkpoint that is offered after it."""
        self._unwritten.append((path, content))
        if len(self._unwritten) > MOST_UNWRITTEN:
            retry(self._write_files, self.patience)

    def save(self) -> None:
        with self._saving:
            offered = self._offered
            self._write_files()
            if offered and offered is not self._saved:
                self.attempt.write_checkpoint(offered[0]())
                self._saved, self._saved_at = offered, time.monotonic()
            self._write_losses()

    def _write_losses(self) -> None:
        with self._saving:
            losses, saved = self._losses, self._saved[1] if self._saved else 0
            if (len(losses), saved) != self._losses_written:
                self.attempt.write_losses(losses, saved)
                self._losses_written = len(losses), saved
                self._losses_due = time.monotonic() + len(losses) / LOSSES_A_SECOND

    def _write_files(self) -> None:
        with self._saving:
            while self._unwritten:
                path, content = self._unwritten[0]
                self.attempt.store.write(path, content())
                self._unwritten.popleft()

    def _keep_beating(self) -> None:
        while not self._left.wait(BEAT_SECONDS):
            try:
                retry(self._beat, self.patience)
            except (Stopped, Superseded, StoreError) as ending:
                self._ending = ending
                return

    def _beat(self) -> None:
        if self._left.is_set():
            return
        self.attempt.check_ownership()
        self._write_files()
        stopping = stop_requested(self.attempt.store, self.attempt.status["launch"])
        if stopping or time.monotonic() - self._saved_at >= self.checkpoint_every:
            self.save()
        elif time.monotonic() >= self._losses_due:
            self._write_losses()
        self.attempt.write_status(**self._progress, state="stopped" if stopping else "running")
        if stopping:
            raise Stopped
