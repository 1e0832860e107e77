"""The data sets, and how each is read."""

import hashlib
from collections.abc import Callable
from contextlib import redirect_stderr
from dataclasses import dataclass
from http.client import HTTPException
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import numpy as np

from worker.errors import InputError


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


@dataclass(frozen=True)
class Source:
    shape: tuple[int, int, int]  # height, width, channels
    classes: int
    train_examples: int  # as published; only estimates of cost use it
    read: Callable[[Path, bool], Images]  # from a folder, and whether it may download into it


def read_cifar10(folder: Path, download: bool) -> Images:
    from torchvision.datasets import CIFAR10

    try:
        with redirect_stderr(StringIO()):  # its progress bar would tear the live view
            train, test = (CIFAR10(folder, train=part, download=download) for part in (True, False))
    except (OSError, RuntimeError, HTTPException) as error:
        if download:
            raise InputError(
                f"Could not download CIFAR-10 ({error}); put {CIFAR10.url} into {folder} yourself, or give --data "
                "a folder with the images as train*.parquet and test*.parquet."
            ) from error
        raise InputError(
            f"{folder} holds neither train*.parquet and test*.parquet nor a whole {CIFAR10.base_folder} folder; "
            "give --data a folder that does."
        ) from error
    return Images(train.data, np.array(train.targets, np.int64), test.data, np.array(test.targets, np.int64))


def read_digits(folder: Path, download: bool) -> Images:
    """scikit-learn's 1,797 digits, which come with it: the first 1,000 to train on, the others to test."""
    from sklearn.datasets import load_digits

    if not download:
        raise InputError(f"{folder} has no train*.parquet and test*.parquet; leave out --data for the built-in digits.")
    digits = load_digits()
    images, labels = digits.images.astype(np.uint8)[..., None], digits.target.astype(np.int64)
    return Images(images[:1000], labels[:1000], images[1000:], labels[1000:])


SOURCES = {
    "cifar10": Source((32, 32, 3), 10, 50_000, read_cifar10),
    "digits": Source((8, 8, 1), 10, 1000, read_digits),
}
