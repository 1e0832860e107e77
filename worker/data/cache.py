"""Decode a data set once a node, not once a run."""

import hashlib
import os
from collections.abc import Callable, Container
from contextlib import suppress
from functools import cache, lru_cache, partial
from io import BytesIO
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile

import numpy as np
from filelock import FileLock

from gensweep.errors import InputError
from gensweep.worker.config import DatasetSpec
from gensweep.worker.data.class_folders import find_images, read_images
from gensweep.worker.data.download import Say, quiet
from gensweep.worker.data.info import DatasetInfo, info_of
from gensweep.worker.data.parquet import find_parquet, read_parquet
from gensweep.worker.data.sources import SOURCES, Images
from gensweep.worker.data.tensors import Tensors
from gensweep.worker.data.user_dataset import read_own
from gensweep.worker.files import Folder

_PUBLISHED = "built in"  # the origin of images that no --data names


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gensweep")


@cache
def describe(dataset: DatasetSpec, data: str | None = None, as_is: bool = False) -> DatasetInfo:
    """A published data set's facts are known; any other has to be loaded. For `as_is`, see `loading.load_data`."""
    if dataset.name in SOURCES and not as_is:
        return SOURCES[dataset.name].info
    info = info_of(*load_tensors(dataset, data), as_is)
    return info if is_own(dataset) or as_is else DatasetInfo(info.shape, info.classes, info.train_examples)


def load_tensors(dataset: DatasetSpec, data: str | None = None) -> tuple[Tensors, str]:
    """Any data set and its fingerprint, from the folder or URI `data` if there is one."""
    if is_own(dataset):
        return _read_own(dataset, data)
    images, fingerprint = load_images(dataset, data)
    return images.tensors(), fingerprint


def is_own(dataset: DatasetSpec) -> bool:
    return "code" in dict(dataset.settings)


def load_images(dataset: DatasetSpec | str, data: str | None = None, say: Say = quiet) -> tuple[Images, str]:
    """As `load_tensors`, for a built-in data set."""
    dataset = DatasetSpec(dataset) if isinstance(dataset, str) else dataset
    return cached(dataset.name, *_origin(dataset, data, say))


def cached_download(dataset: DatasetSpec) -> tuple[Images, str] | None:
    """A published data set, if this machine has downloaded and decoded it."""
    return _read_if_whole(_cache_file(dataset.name, _PUBLISHED))


def cached(name: str, origin: str, decode: Callable[[], Images]) -> tuple[Images, str]:
    """The images of `origin` and their fingerprint. One process of a node calls `decode`, and the others wait."""
    path = _cache_file(name, origin)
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
        if found := _read_if_whole(path):
            return found
        folder = Folder(str(path.parent))
        folder.delete_drafts(path.name)
        folder.write(path.name, pack(decode()))
        return _read_cached(path)


def pack(images: Images) -> bytes:
    buffer = BytesIO()
    np.savez(buffer, **images._asdict())
    return buffer.getvalue()


def unpack(file: BinaryIO) -> Images:
    with ZipFile(file) as archive:
        if name := archive.testzip():  # numpy alone skips the checksum of an array whose header makes it too short
            raise BadZipFile(name)
    file.seek(0)
    return Images(*np.load(file, allow_pickle=False).values())


def _cache_file(name: str, origin: str) -> Path:
    return cache_folder() / "images" / f"{name}-{hashlib.sha256(origin.encode()).hexdigest()[:16]}.npz"


def _read_if_whole(path: Path) -> tuple[Images, str] | None:
    with suppress(Exception):  # missing or damaged, which zipfile and numpy report in many ways
        return _read_cached(path)
    return None


@lru_cache(maxsize=2)
def _read_cached(path: Path) -> tuple[Images, str]:
    with path.open("rb") as file:
        images = unpack(file)
    return images, images.fingerprint()


@lru_cache(maxsize=2)
def _read_own(dataset: DatasetSpec, data: str | None) -> tuple[Tensors, str]:
    """Not kept on disk, since nothing tells which files the function reads."""
    tensors = read_own(dataset, data)
    return tensors, tensors.fingerprint()


def _origin(dataset: DatasetSpec, data: str | None, say: Say) -> tuple[str, Callable[[], Images]]:
    """A text that changes whenever the source's files do, and the function that decodes them."""
    if data is None and dataset.name == "folder":
        raise InputError("The data set `folder` has no images of its own; give --data a folder with train/ and test/.")
    if data is None:
        return _PUBLISHED, partial(SOURCES[dataset.name].read, cache_folder() / "downloads", True, say)
    folder = Folder(data)
    if not folder.exists(""):
        raise InputError(f"There is no folder {folder.location}; check --data.")
    if dataset.name == "folder":
        size = dict(dataset.settings)["image_size"]
        assert isinstance(size, int)
        images = find_images(folder, size)
        used = {path for split in images for path, _ in split}
        return f"{size} {_listing(folder, used)}", partial(read_images, folder, images, size)
    source = SOURCES[dataset.name]
    if folder.exists(dataset.name):
        folder = Folder(folder.location_of(dataset.name))
    if splits := find_parquet(folder):
        return _listing(folder, splits["train"] + splits["test"]), partial(read_parquet, folder, splits, source.info)
    if not folder.is_local:
        raise InputError(f"{folder.location} has no train*.parquet and test*.parquet; check --data.")
    # torchvision holds its files to fixed checksums, so they have one version only; but not MNIST's.
    unchecked = {path for path in folder.entries(recursive=True) if "-ubyte" in path}
    return _listing(folder, unchecked), partial(source.read, Path(folder.location_of("")), False)


def _listing(folder: Folder, used: Container[str]) -> str:
    """Only these: a log or a store beside them changes all the time, and each change would cost a cached copy."""
    files = [(path, info.size, info.mtime_ns) for path, info in folder.entries(recursive=True).items() if path in used]
    return repr((folder.location, sorted(files)))
