"""Reading and writing a store's files."""

import json
import os
import re
import secrets
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from gensweep.errors import InputError
from gensweep.format import checksum, layout
from gensweep.worker.files import Folder
from gensweep.worker.store.outline import COLUMNS, Outline, dump_outline, find_outline, outline_of

Row = dict[str, Any]
Result = dict[str, list[Row]]  # a run's rows in each data set
T = TypeVar("T")
_ATTEMPT_FILE = re.compile(rf"({layout.ATTEMPT_NAME})\.(.+)")


class Damaged(Exception):
    """The file, whose path is the message, exists but cannot be read."""


class Store(Folder):
    def __init__(self, location: str) -> None:
        super().__init__(location)
        if self.is_local and os.path.isfile(self._root):
            raise InputError(
                f"{self.location} is a file, and a store is a folder; give a launch's --store. "
                "A table of runs has no networks, so only `gensweep report` takes one."
            )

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

    def set_aside(self, path: str, folder: str = layout.DAMAGED) -> None:
        with suppress(FileNotFoundError):
            self.write(f"{folder}/{path}.{secrets.token_hex(2)}", self.read(path))
            self.delete(path)

    def damaged(self) -> dict[str, str]:
        """The files that were set aside: where each lies now, and where it was."""
        files = [path for path, info in self.entries(layout.DAMAGED, recursive=True).items() if info.is_file]
        return {f"{layout.DAMAGED}/{path}": str(PurePosixPath(path).with_suffix("")) for path in files}

    def write_json(self, path: str, value: Row) -> None:
        self.write(path, checksum.filled_in(json.dumps(value | {"checksum": checksum.BLANK}).encode()))

    def attempts(self, run_id: str) -> dict[str, set[str]]:
        """A run's attempts, the earliest first, each with the kinds of file that it has."""
        found: dict[str, set[str]] = {}
        for name in sorted(self.names(layout.attempts_folder(run_id))):
            if match := _ATTEMPT_FILE.fullmatch(name):
                found.setdefault(match[1], set()).add(match[2])
        return found

    def status(self, run_id: str, attempt: str) -> Row:
        """An attempt's status; empty if it cannot be read, which loses nothing that a run needs."""
        with suppress(Damaged):
            return self.load(layout.attempt_file(run_id, attempt, layout.STATUS), parse_object) or {}
        return {}

    def delete_checkpoints(self, run_ids: Container[str]) -> None:
        """For finished runs, which keep one only if they were killed in their commit."""
        for path in self.entries(layout.ATTEMPTS, recursive=True):
            if path.endswith(f".{layout.CHECKPOINT}") and path.partition("/")[0] in run_ids:
                self.delete(f"{layout.ATTEMPTS}/{path}")

    def publish(self, run_id: str, result: Result) -> None:
        for data_set in layout.SCHEMAS:
            self.write_rows(data_set, run_id, result[data_set])

    def write_rows(self, data_set: str, run_id: str, rows: list[Row]) -> None:
        schema = (layout.SCHEMAS | layout.SNAPSHOT_SCHEMAS)[data_set]
        table = pa.Table.from_pylist([row | {"run_id": run_id} for row in rows], schema)
        path, outlined = layout.table_file(data_set, run_id), table.select(COLUMNS[data_set]).to_pylist()
        self.write(path, _dump_table(table, dump_outline(path, outline_of(data_set, outlined))))

    def outline(self, data_set: str, run_id: str) -> Outline | None:
        """That of a run's file in a data set, or None if there is no file. The whole file is checked."""
        path = layout.table_file(data_set, run_id)

        def parse(content: bytes) -> Outline:
            if (found := find_outline(path, content)) is not None:
                return found
            return outline_of(data_set, parse_rows_of(run_id, content, COLUMNS[data_set]))

        return self.load(path, parse)


def is_imported(row: Row) -> bool:
    """Of a run's row in `runs`. Its state does not tell, since an imported run can have diverged."""
    return row["epochs"] is None


def remedy_for(imported: bool) -> str:
    """What brings back a run's lost or damaged files."""
    return "import its manifest again" if imported else "launch its sweep again, which trains it anew"


def _dump_table(table: pa.Table, outline: str) -> bytes:
    buffer = pa.BufferOutputStream()
    # Statistics would make a run's row half as large again, and every byte is read and checked by each survey.
    with pq.ParquetWriter(buffer, table.schema, write_page_checksum=True, write_statistics=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"outline": outline, "checksum": checksum.BLANK})  # the checksum comes last
    return checksum.filled_in(buffer.getvalue().to_pybytes())


def parse_object(content: bytes) -> Row:
    parsed = {**json.loads(checksum.verified(content))}
    parsed.pop("checksum", None)
    return parsed


def parse_rows(content: bytes, columns: Sequence[str] | None = None) -> list[Row]:
    file = pq.ParquetFile(pa.BufferReader(checksum.verified(content)), page_checksum_verification=True)
    return file.read(columns, use_threads=False).to_pylist()


def parse_rows_of(run_id: str, content: bytes, columns: Sequence[str] | None = None) -> list[Row]:
    """A whole file under another run's name is damaged too."""
    rows = parse_rows(content, columns and list(dict.fromkeys(["run_id", *columns])))
    if any(row["run_id"] != run_id for row in rows):
        raise ValueError("another run's rows")
    return rows
