"""The published data sets, and how each is read."""

import gzip
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from gensweep.errors import InputError
from gensweep.worker.data.download import RemoteFile, Say, download_file, quiet
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.data.tensors import Split, Tensors


class Images(NamedTuple):
    """Images are uint8 and (count, height, width, channels); labels are int64."""

    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray

    def tensors(self) -> Tensors:
        tensors = [torch.from_numpy(np.require(array, requirements="W")) for array in self]
        return Tensors(Split(*tensors[:2]), Split(*tensors[2:]))

    def fingerprint(self) -> str:
        return self.tensors().fingerprint()


@dataclass(frozen=True)
class PublishedDataset:
    info: DatasetInfo  # as published
    read: Callable[..., Images]  # from a folder, whether it may download into it, and optionally where progress goes
    is_bundled: bool = False  # with a library, so that every node has it


def _from_torchvision(name: str, folder: Path, download: bool, say: Say, *splits: dict[str, Any]) -> list[Any]:
    from torchvision import datasets

    kind, title = getattr(datasets, name), name.replace("CIFAR", "CIFAR-")
    if download:
        for file in _published_files(kind, folder):
            download_file(file, title, say)
    try:
        return [kind(folder, download=download, **split) for split in splits]  # which finds the files, and unpacks
    except (OSError, RuntimeError) as error:
        if download:
            raise InputError(
                f"Could not unpack {title} in {folder} ({error}); make room on the disk, or remove the folder."
            ) from error
        files = f"a whole {kind.base_folder} folder" if hasattr(kind, "base_folder") else f"{name}'s own files, whole"
        raise InputError(
            f"{folder} holds neither train*.parquet and test*.parquet nor {files}; give --data a folder that does."
        ) from error


def _published_files(kind: Any, folder: Path) -> list[RemoteFile]:
    """What torchvision's class would download: its addresses and checksums, and where it looks for each file."""
    from torchvision import datasets

    if issubclass(kind, datasets.MNIST):
        raw = folder / kind.__name__ / "raw"
        return [RemoteFile([mirror + name for mirror in kind.mirrors], md5, raw / name) for name, md5 in kind.resources]
    if issubclass(kind, datasets.SVHN):
        splits = (kind.split_list[split] for split in ("train", "test"))
        return [RemoteFile([url], md5, folder / name) for url, name, md5 in splits]
    batches = kind.train_list + kind.test_list
    if all(datasets.utils.check_integrity(folder / kind.base_folder / name, md5) for name, md5 in batches):
        return []
    urls = dict.fromkeys([kind.url, kind.url.replace("https:", "http:")])  # for a machine that lacks certificates
    return [RemoteFile(list(urls), kind.tgz_md5, folder / kind.filename)]


def read_cifar(name: str, folder: Path, download: bool, say: Say = quiet) -> Images:
    train, test = _from_torchvision(name, folder, download, say, {"train": True}, {"train": False})
    return Images(train.data, np.array(train.targets, np.int64), test.data, np.array(test.targets, np.int64))


def read_svhn(folder: Path, download: bool, say: Say = quiet) -> Images:
    sets = _from_torchvision("SVHN", folder, download, say, {"split": "train"}, {"split": "test"})
    return Images(*(array for part in sets for array in (part.data.transpose(0, 2, 3, 1), part.labels)))


def read_mnist(name: str, folder: Path, download: bool, say: Say = quiet) -> Images:
    """From torchvision's folder, or from one with the four files themselves, gzipped or not."""
    if download:
        _from_torchvision(name, folder, download, say, {})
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


def read_digits(folder: Path, download: bool, say: Say = quiet) -> Images:
    """scikit-learn's 1,797 digits, which come with it: the first 1,000 to train on, the others to test."""
    from sklearn.datasets import load_digits

    if not download:
        raise InputError(f"{folder} has no train*.parquet and test*.parquet; leave out --data for the built-in digits.")
    digits = load_digits()
    images, labels = digits.images.astype(np.uint8)[..., None], digits.target.astype(np.int64)
    return Images(images[:1000], labels[:1000], images[1000:], labels[1000:])


SOURCES = {
    "cifar10": PublishedDataset(DatasetInfo((32, 32, 3), 10, 50_000), partial(read_cifar, "CIFAR10")),
    "cifar100": PublishedDataset(DatasetInfo((32, 32, 3), 100, 50_000), partial(read_cifar, "CIFAR100")),
    "svhn": PublishedDataset(DatasetInfo((32, 32, 3), 10, 73_257), read_svhn),
    "mnist": PublishedDataset(DatasetInfo((28, 28, 1), 10, 60_000), partial(read_mnist, "MNIST")),
    "fashion_mnist": PublishedDataset(DatasetInfo((28, 28, 1), 10, 60_000), partial(read_mnist, "FashionMNIST")),
    "digits": PublishedDataset(DatasetInfo((8, 8, 1), 10, 1000), read_digits, is_bundled=True),
}
