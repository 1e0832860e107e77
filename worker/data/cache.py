"""Decode a data set once a node, not once a run."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
from filelock import FileLock

from worker.data.parquet import find_parquet, read_parquet
from worker.data.sources import SOURCES, Images
from worker.errors import InputError
from worker.files import Folder


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gensweep")


def load_images(dataset: str, data: str | None = None) -> tuple[Images, str]:
    """A data set's images and their fingerprint, from the folder or URI `data` if there is one."""
    origin, decode = _origin(dataset, data)
    path = cache_folder() / "images" / f"{dataset}-{hashlib.sha256(origin.encode()).hexdigest()[:16]}.npz"
    lock = FileLock(path.with_suffix(".lock"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        held = lock.acquire()
    except OSError as error:
        raise InputError(
            f"Cannot keep decoded images in {path.parent} ({error.strerror or error}); "
            "set XDG_CACHE_HOME to a folder that can be written."
        ) from error
    with held:
        with suppress(Exception):  # missing or damaged, which zipfile and numpy report in many ways
            return _read_cached(path)
        buffer = BytesIO()
        np.savez(buffer, *decode())
        Folder(str(path.parent)).write(path.name, buffer.getvalue())
        return _read_cached(path)


@lru_cache(maxsize=2)
def _read_cached(path: Path) -> tuple[Images, str]:
    with ZipFile(path) as archive:
        if archive.testzip():  # numpy alone skips the checksum of an array whose header makes it too short
            raise BadZipFile(path)
    with path.open("rb") as file:
        images = Images(*np.load(file).values())
    return images, images.fingerprint()


def _origin(dataset: str, data: str | None) -> tuple[str, Callable[[], Images]]:
    """A text that changes whenever the source's files do, and the function that decodes them."""
    source = SOURCES[dataset]
    if data is None:
        return "built in", partial(source.read, cache_folder() / "downloads", True)
    folder = Folder(data)
    if not folder.exists(""):
        raise InputError(f"There is no folder {folder.location}; check --data.")
    if folder.exists(dataset):
        folder = Folder(folder.location_of(dataset))
    if splits := find_parquet(folder):
        # Only these: a log or a store beside them changes all the time, and each change would cost a cached copy.
        used, entries = splits["train"] + splits["test"], folder.entries(recursive=True)
        files = [(path, info.size, info.mtime_ns) for path, info in entries.items() if path in used]
        return repr((folder.location, sorted(files))), partial(read_parquet, folder, splits, source)
    if not folder.is_local:
        raise InputError(f"{folder.location} has no train*.parquet and test*.parquet; check --data.")
    # torchvision holds its own files to fixed checksums, so they have one version only.
    return folder.location, partial(source.read, Path(folder.location_of("")), False)
