"""One attempt at a run, and the commit that keeps a result whole when two copies of the run are alive.

An attempt writes only files with its own name until it commits. It seals its result, checks that no later attempt
has begun, and then publishes. A later attempt begins, and then looks for a seal. So either the earlier one sees the
later and gives way, or the later one sees the seal and publishes that same result. Only whole-file writes and
listings are needed, which a bucket has too.
"""

import secrets
import socket
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from gensweep.errors import StoreError
from gensweep.format import layout
from gensweep.worker.store.store import Result, Row, Store, is_imported, parse_object, parse_rows_of

T = TypeVar("T")
_WHILE_TRAINING = {layout.CHECKPOINT, layout.LOSSES}


class Superseded(Exception):
    """A later attempt has taken the run over."""


class Attempt:
    def __init__(self, store: Store, run_id: str, launch: str) -> None:
        self.store, self.run_id = store, run_id
        count = max((int(name.partition("-")[0]) for name in store.attempts(run_id)), default=0)
        self.name = f"{count + 1:04d}-{secrets.token_hex(4)}"
        self.status: Row = {"state": "running", "launch": launch, "host": socket.gethostname()}
        self.write_status()

    def write_status(self, **changes: Any) -> None:
        self.status |= changes
        self.store.write_json(self._file(layout.STATUS), self.status | {"updated": time.time()})

    def check_ownership(self) -> dict[str, set[str]]:
        """The run's attempts, if this one is still the latest."""
        attempts = self.store.attempts(self.run_id)
        if self.name not in attempts:
            raise StoreError(f"{self.store.location} has gone away; bring it back, then run the command again.")
        if max(attempts) != self.name:
            raise Superseded
        return attempts

    def earlier_result(self) -> Result | None:
        """The result that this attempt must keep to, if the run has one."""
        if sealed := self._latest(layout.SEAL, parse_object):
            return sealed
        # The row first: the others were written before it.
        published = {data_set: self._published(data_set) for data_set in reversed(layout.SCHEMAS)}
        if published["runs"] and (published["curves"] or is_imported(published["runs"][0])):
            return published
        if published["runs"]:  # the run is trained anew, and this row must not stand beside the new measures
            self.store.set_aside(layout.table_file("runs", self.run_id))
        return None

    def latest_checkpoint(self, parse: Callable[[bytes], T]) -> T | None:
        return self._latest(layout.CHECKPOINT, parse)

    def write_checkpoint(self, content: bytes) -> None:
        self.store.write(self._file(layout.CHECKPOINT), content)

    def write_losses(self, losses: list[float], saved: int) -> None:
        """The first `saved` are in a checkpoint. After a kill the others are trained again, and may then differ."""
        self.store.write_json(self._file(layout.LOSSES), {"losses": losses, "saved": saved})

    def commit(self, result: Result) -> None:
        self.store.write_json(self._file(layout.SEAL), result)
        attempts, owner = self.check_ownership(), result["runs"][0]["attempt"]
        for row in self._published("runs"):
            if row["attempt"] != owner:
                self._set_aside_result(row["attempt"])
        self.store.publish(self.run_id, result)
        for name, kinds in attempts.items():
            for kind in kinds & (_WHILE_TRAINING if name == self.name else {*_WHILE_TRAINING, layout.SEAL}):
                self.store.delete(layout.attempt_file(self.run_id, name, kind))
            if name != owner:
                for path in self._files_of_weights(name):
                    self.store.delete(path)

    def commit_measures(self, result: Result) -> None:
        """As `commit`, for a result that this attempt has committed, and whose measures have changed since."""
        self.store.write_json(self._file(layout.SEAL), result)
        self.check_ownership()
        for data_set in ("measures", "runs"):
            self.store.write_rows(data_set, self.run_id, result[data_set])

    def snapshot_rows(self, data_set: str, result: Result) -> list[Row]:
        """The result's rows in one of SNAPSHOT_SCHEMAS."""
        rows = self._published(data_set)
        self.check_ownership()  # a store that is away has not lost them
        return [row for row in rows if row["attempt"] == result["runs"][0]["attempt"]]

    def commit_snapshot_rows(self, data_set: str, rows: list[Row], result: Result) -> None:
        """They need no seal: each names its result, and any that a late copy of the run overwrites are made again."""
        self.check_ownership()
        self.store.write_rows(data_set, self.run_id, [row | {"attempt": result["runs"][0]["attempt"]} for row in rows])

    def _set_aside_result(self, attempt: str) -> None:
        """All that is left of one that is being replaced. Its row goes early, so that no reader sees rows of both."""
        tables = [
            layout.table_file(name, self.run_id) for name in (*layout.SNAPSHOT_SCHEMAS, *reversed(layout.SCHEMAS))
        ]
        for path in [*self._files_of_weights(attempt), *tables]:
            self.store.set_aside(path, layout.REPLACED)

    def _files_of_weights(self, attempt: str) -> list[str]:
        folder = layout.weights_folder(self.run_id, attempt)
        return [f"{folder}/{name}" for name in self.store.entries(folder) if not name.startswith(".")]

    def _published(self, data_set: str) -> list[Row]:
        return self.store.salvage(layout.table_file(data_set, self.run_id), partial(parse_rows_of, self.run_id)) or []

    def _latest(self, kind: str, parse: Callable[[bytes], T]) -> T | None:
        for name, kinds in reversed(self.check_ownership().items()):
            if kind in kinds and (found := self.store.salvage(layout.attempt_file(self.run_id, name, kind), parse)):
                return found
        return None

    def _file(self, kind: str) -> str:
        return layout.attempt_file(self.run_id, self.name, kind)
