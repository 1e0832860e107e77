"""Reading and writing a store's files."""

import json
import re
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from worker.files import Folder
from worker.store import layout

Row = dict[str, Any]
Result = dict[str, list[Row]]  # a run's rows in each data set
T = TypeVar("T")


class Damaged(Exception):
    """The file, whose path is the message, exists but cannot be read."""


class Store(Folder):
    def load(self, path: str, parse: Callable[[bytes], T]) -> T | None:
        """The parsed file, or None if there is none."""
        try:
            content = self.read(path)
        except FileNotFoundError:
            return None
        try:
            return parse(content)
        except MemoryError:
            raise
        except Exception as error:  # each parser has its own ways to refuse broken bytes
            raise Damaged(path) from error

    def salvage(self, path: str, parse: Callable[[bytes], T]) -> T | None:
        """As `load`, but a damaged file is set aside and counts as missing."""
        try:
            return self.load(path, parse)
        except Damaged:
            self.set_aside(path)
            return None

    def set_aside(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self.write(f"{layout.DAMAGED}/{path}.{secrets.token_hex(2)}", self.read(path))
            self.delete(path)

    def damaged(self) -> dict[str, str]:
        """The files that were set aside: where each lies now, and where it was."""
        files = [path for path, info in self.entries(layout.DAMAGED, recursive=True).items() if info.is_file]
        return {f"{layout.DAMAGED}/{path}": str(PurePosixPath(path).with_suffix("")) for path in files}

    def write_json(self, path: str, value: Any) -> None:
        self.write(path, json.dumps(value).encode())

    def attempts(self, run_id: str) -> dict[str, set[str]]:
        """A run's attempts, the earliest first, each with the kinds of file that it has."""
        found: dict[str, set[str]] = {}
        for name in sorted(self.entries(layout.attempts_folder(run_id))):
            if match := re.fullmatch(rf"({layout.ATTEMPT_NAME})\.(.+)", name):
                found.setdefault(match[1], set()).add(match[2])
        return found

    def status(self, run_id: str, attempt: str) -> Row:
        """An attempt's status; empty if it cannot be read, which loses nothing that a run needs."""
        with suppress(Damaged):
            return self.load(layout.attempt_file(run_id, attempt, layout.STATUS), parse_object) or {}
        return {}

    def publish(self, run_id: str, result: Result) -> None:
        for data_set, schema in layout.SCHEMAS.items():
            buffer = pa.BufferOutputStream()
            pq.write_table(pa.Table.from_pylist([row | {"run_id": run_id} for row in result[data_set]], schema), buffer)
            self.write(layout.table_file(data_set, run_id), buffer.getvalue().to_pybytes())


def parse_object(content: bytes) -> Row:
    return {**json.loads(content)}


def parse_rows(content: bytes, columns: Sequence[str] | None = None) -> list[Row]:
    return pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False).to_pylist()
