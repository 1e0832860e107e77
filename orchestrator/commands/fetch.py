"""`gensweep fetch`: copy what the analysis needs of a store, and no weights or checkpoints."""

import re
import sys
import tarfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from typing import IO

from gensweep.errors import InputError
from gensweep.orchestrator.view.wording import counted, plain_console
from gensweep.worker.store import Store, layout
from gensweep.worker.store.manifest import read_manifest, require_manifest
from gensweep.worker.store.store import Damaged, parse_object, parse_rows

Files = Iterator[tuple[str, bytes]]
_DATA_SETS = (*layout.SNAPSHOT_SCHEMAS, *layout.SCHEMAS)
_WANTED = re.compile(
    rf"{layout.MANIFEST}|{layout.DIGESTS}|{layout.TRAITS}|{layout.VERSIONS}|({'|'.join(_DATA_SETS)})/\w+\.parquet"
    rf"|{layout.ATTEMPTS}/\w+/{layout.ATTEMPT_NAME}\.({layout.STATUS}|{layout.LOSSES})"
)


def analysis_files(location: str) -> Files:
    """store.json first, and each run's row after its other files, so that a copy cut short is still a store."""
    store = Store(location)
    require_manifest(store)
    finished = list(store.entries("runs"))
    present = {data_set: set(store.entries(data_set)) for data_set in _DATA_SETS}
    paths = [layout.MANIFEST, layout.DIGESTS, layout.TRAITS, layout.VERSIONS]
    paths += [f"{data_set}/{name}" for name in finished for data_set in _DATA_SETS if name in present[data_set]]
    paths += [f"{layout.ATTEMPTS}/{path}" for path in store.entries(layout.ATTEMPTS, recursive=True)]
    paths = list(filter(_WANTED.fullmatch, paths))
    with ThreadPoolExecutor(16) as threads:
        for path, content in zip(paths, threads.map(lambda path: store.load(path, bytes), paths), strict=True):
            if content is not None:
                yield path, content


def write_archive(location: str) -> None:
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
        for path, content in analysis_files(location):
            entry = tarfile.TarInfo(path)
            entry.size = len(content)
            archive.addfile(entry, BytesIO(content))


def unpack(stream: IO[bytes]) -> Files:
    # A stream that ends early means that its sender failed, which the sender's exit status tells.
    with suppress(tarfile.ReadError), tarfile.open(fileobj=stream, mode="r|") as archive:
        for entry in archive:
            if _WANTED.fullmatch(entry.name) and (file := archive.extractfile(entry)):
                yield entry.name, file.read()


def save(files: Iterable[tuple[str, bytes]], destination: str) -> int:
    """Returns how many runs were copied."""
    copy, runs = Store(destination), 0
    if copy.exists(layout.WEIGHTS) or copy.entries(layout.LEASES):
        raise InputError(f"{copy.location} is a store that was trained into; fetch into a new folder.")
    for path, content in files:
        if path == layout.MANIFEST:
            _check_same_sweep(copy, parse_object(content))
            copy.create()
        if path.endswith(".parquet") and not _is_whole(content):
            print(f"Warning: {path} is damaged in the store; launch the sweep again, which mends it.", file=sys.stderr)
            if copy.exists(path):  # from an earlier fetch, when it may have been whole
                continue
        copy.write(path, content)
        runs += path.startswith("runs/")
    return runs


def announce(runs: int, destination: str) -> None:
    plain_console().print(f"Copied {counted(runs, 'finished run')} to {destination}, for `gensweep report`.")


def _is_whole(content: bytes) -> bool:
    with suppress(Exception):  # pyarrow has many ways to refuse broken bytes
        parse_rows(content)
        return True
    return False


def _check_same_sweep(copy: Store, manifest: dict) -> None:
    try:
        earlier = read_manifest(copy)
    except Damaged:
        return
    if earlier and not (
        earlier["name"] == manifest["name"] and earlier["fingerprints"].items() <= manifest["fingerprints"].items()
    ):
        raise InputError(f"{copy.location} holds a copy of another store ({earlier['name']}); fetch into a new folder.")
