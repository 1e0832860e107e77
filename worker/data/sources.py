"""The published data sets, and how each is read."""

import gzip
import hashlib
import socket
import zlib
from collections.abc import Callable
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from worker.errors import InputError

SILENT_SECONDS = 120  # after which a download is given up; every run on the node waits for it


class Images(NamedTuple):
    """Images are uint8 and (count, height, width, channels); labels are int64."""

    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in self:
            digest.update(repr(array.shape).encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]


class Facts(NamedTuple):
    """What a network and an estimate of cost need to know of a data set."""

    shape: tuple[int, int, int]  # height, width, channels
    classes: int
    train_examples: int


@dataclass(frozen=True)
class Source:
    facts: Facts  # as published
    read: Callable[[Path, bool], Images]  # from a folder, and whether it may download into it


def _from_torchvision(name: str, folder: Path, download: bool, *splits: dict[str, Any]) -> list[Any]:
    from torchvision import datasets

    kind, usual_timeout = getattr(datasets, name), socket.getdefaulttimeout()
    socket.setdefaulttimeout(SILENT_SECONDS)  # torchvision takes none
    try:
        with redirect_stderr(StringIO()):  # its progress bar would tear the live view
            return [kind(folder, download=download, **split) for split in splits]
    except (OSError, RuntimeError, HTTPException) as error:
        if download:
            raise InputError(
                f"Could not download {name.replace('CIFAR', 'CIFAR-')} ({' '.join(str(error).split())}); put "
                f"{getattr(kind, 'url', 'its files')} into {folder} yourself, or give --data a folder with the images "
                "as train*.parquet and test*.parquet."
            ) from error
        files = f"a whole {kind.base_folder} folder" if hasattr(kind, "base_folder") else f"{name}'s own files, whole"
        raise InputError(
            f"{folder} holds neither train*.parquet and test*.parquet nor {files}; give --data a folder that does."
        ) from error
    finally:
        socket.setdefaulttimeout(usual_timeout)


def read_cifar(name: str, folder: Path, download: bool) -> Images:
    train, test = _from_torchvision(name, folder, download, {"train": True}, {"train": False})
    return Images(train.data, np.array(train.targets, np.int64), test.data, np.array(test.targets, np.int64))


def read_svhn(folder: Path, download: bool) -> Images:
    sets = _from_torchvision("SVHN", folder, download, {"split": "train"}, {"split": "test"})
    return Images(*(array for part in sets for array in (part.data.transpose(0, 2, 3, 1), part.labels)))


def read_mnist(name: str, folder: Path, download: bool) -> Images:
    """From torchvision's folder, or from one with the four files themselves, gzipped or not."""
    if download:
        _from_torchvision(name, folder, download, {})
    folder = folder / name / "raw" if (folder / name / "raw").is_dir() else folder
    arrays: list[np.ndarray] = []
    for split in ("train", "t10k"):
        images, labels = _read_idx(folder, f"{split}-images", 3), _read_idx(folder, f"{split}-labels", 1)
        if images.shape != (len(labels), 28, 28) or not len(labels) or labels.max() > 9:
            raise InputError(
                f"The {split} files in {folder} are not 28×28 images with a label of 0 to 9 each; check --data."
            )
        arrays += [images[..., None], labels.astype(np.int64)]
    return Images(*arrays)


def _read_idx(folder: Path, stem: str, dimensions: int) -> np.ndarray:
    paths = sorted(path for path in folder.glob(f"{stem}[-.]idx{dimensions}-ubyte*") if path.is_file())
    if not paths:
        raise InputError(
            f"{folder} holds neither train*.parquet and test*.parquet nor {stem}-idx{dimensions}-ubyte; "
            "give --data a folder that does."
        )
    try:
        content = gzip.decompress(paths[0].read_bytes()) if paths[0].suffix == ".gz" else paths[0].read_bytes()
        shape = np.frombuffer(content, ">u4", dimensions, offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{paths[0]} is not a whole file of MNIST's format ({error}); copy it again.") from error


def read_digits(folder: Path, download: bool) -> Images:
    """scikit-learn's 1,797 digits, which come with it: the first 1,000 to train on, the others to test."""
    from sklearn.datasets import load_digits

    if not download:
        raise InputError(f"{folder} has no train*.parquet and test*.parquet; leave out --data for the built-in digits.")
    digits = load_digits()
    images, labels = digits.images.astype(np.uint8)[..., None], digits.target.astype(np.int64)
    return Images(images[:1000], labels[:1000], images[1000:], labels[1000:])


SOURCES = {
    "cifar10": Source(Facts((32, 32, 3), 10, 50_000), partial(read_cifar, "CIFAR10")),
    "cifar100": Source(Facts((32, 32, 3), 100, 50_000), partial(read_cifar, "CIFAR100")),
    "svhn": Source(Facts((32, 32, 3), 10, 73_257), read_svhn),
    "mnist": Source(Facts((28, 28, 1), 10, 60_000), partial(read_mnist, "MNIST")),
    "fashion_mnist": Source(Facts((28, 28, 1), 10, 60_000), partial(read_mnist, "FashionMNIST")),
    "digits": Source(Facts((8, 8, 1), 10, 1000), read_digits),
}
