"""The stores that a merge joins, read and checked. Nothing here writes, not even to set a damaged file aside."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from typing import NamedTuple, TypeVar
from zipfile import BadZipFile, ZipFile

from gensweep.errors import InputError, StoreError
from gensweep.format import layout
from gensweep.format.joining.records import Records
from gensweep.format.joining.results import JOINED_ROW_BY_ROW, Copy
from gensweep.format.states import RESULTS
from gensweep.worker.store.manifest import read_digests, require_manifest
from gensweep.worker.store.store import Damaged, Result, Row, Store, is_imported, parse_object, parse_rows_of

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Part:
    """A source, or what the destination holds already."""

    store: Store
    records: Records
    is_destination: bool
    damaged: set[str] = field(default_factory=set)  # the files found so

    def whole(self, path: str, parse: Callable[[bytes], T]) -> T | None:
        """None if the file is missing or damaged."""
        try:
            return self.store.load(path, parse)
        except Damaged:
            self.damaged.add(path)
            return None

    def rows(self, data_set: str, run_id: str) -> list[Row] | None:
        return self.whole(layout.table_file(data_set, run_id), partial(parse_rows_of, run_id))

    def row(self, run_id: str) -> Row | None:
        return self.whole(layout.table_file("runs", run_id), lambda content: _only(parse_rows_of(run_id, content)))

    def run_ids(self) -> set[str]:
        """Also those of earlier sweeps, and those without a result."""
        names = (*self.store.names("runs"), *self.store.names(layout.ATTEMPTS))
        return {match[1] for name in names if (match := re.fullmatch(rf"({layout.RUN_ID})(\.parquet)?", name))}

    def require_presence(self) -> None:
        """A store that is away must not pass for one that lacks a run."""
        if not self.store.exists(layout.MANIFEST):
            raise StoreError(f"{self.store.location} has gone away; bring it back, then run the command again.")


class Found(NamedTuple):
    """A part's result of a run."""

    part: Part
    copy: Copy
    curve: list[Row]
    needs_seal: bool  # whether any of it comes from the sealed result


def open_part(store: Store, name: str, is_destination: bool = False) -> Part:
    manifest = require_manifest(store)
    try:
        traits, versions = (store.load(path, parse_object) or {} for path in (layout.TRAITS, layout.VERSIONS))
    except Damaged as error:
        raise InputError(f"{store.location_of(str(error))} {layout.DAMAGED_RECORD}") from error
    named, removed = versions.get("named", {}), versions.get("removed", [])
    return Part(store, Records(name, manifest, read_digests(store), traits, named, removed), is_destination)


def find_result(part: Part, run_id: str) -> Found | None:
    """From the Parquet files. The sealed result stands in for those that are lost, if it is of the same training."""
    published = part.row(run_id)
    row, tables = published, {name: part.rows(name, run_id) for name in ("curves", "measures") if published}
    needs_seal = not published or tables["measures"] is None or not (tables["curves"] or is_imported(published))
    sealed = _latest_seal(part, run_id) if needs_seal else None
    if sealed and published and sealed["runs"][0]["attempt"] != published["attempt"]:
        sealed = None
    if sealed:
        row = published or sealed["runs"][0] | {"run_id": run_id}
        tables = {name: tables.get(name) or sealed[name] for name in ("curves", "measures")}
    if not row:
        return None
    for name in layout.SNAPSHOT_SCHEMAS:
        tables[name] = [each for each in part.rows(name, run_id) or [] if each["attempt"] == row["attempt"]]
    if published and (part.row(run_id) or {}).get("attempt") != published["attempt"]:
        return find_result(part, run_id)  # a launch has just replaced it, so these rows may be of two trainings
    curve = tables["curves"] or []
    rows = {name: tables[name] or [] for name in JOINED_ROW_BY_ROW}
    copy = Copy(part.records, row, [epoch["loss"] for epoch in curve], rows, part.is_destination, not published)
    return Found(part, copy, curve, bool(sealed))


def checked_archive(content: bytes) -> bytes:
    """Weights, checkpoints and images are zip archives. They are checked and copied as bytes, and never unpickled."""
    with ZipFile(BytesIO(content)) as archive:
        if archive.testzip():
            raise BadZipFile
    return content


def _latest_seal(part: Part, run_id: str) -> Result | None:
    def parse(content: bytes) -> Result:
        sealed = parse_object(content)
        return {"runs": [_only(sealed["runs"])], "curves": sealed["curves"], "measures": sealed["measures"]}

    for name, kinds in reversed(part.store.attempts(run_id).items()):
        if layout.SEAL in kinds and (sealed := part.whole(layout.attempt_file(run_id, name, layout.SEAL), parse)):
            return sealed
    return None


def _only(rows: list[Row]) -> Row:
    """A run's one row. Its attempt names a folder, so it must be no path."""
    (row,) = rows
    if row["state"] not in RESULTS or not re.fullmatch(layout.ATTEMPT_NAME, row["attempt"]):
        raise ValueError("not a result")
    return row
