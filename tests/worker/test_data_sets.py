"""MNIST's files, SVHN, CIFAR-100 and folders by class, each written here in its published layout."""

import gzip
import hashlib
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from torchvision.datasets import CIFAR100, SVHN

from gensweep.errors import InputError
from gensweep.worker.config import RunConfig
from gensweep.worker.data import class_folders
from gensweep.worker.data.cache import describe, load_images
from gensweep.worker.data.info import DatasetInfo
from tests.worker.samples import random_images

DEBIANS = Path("/usr/share/datasets/fashion-mnist")
FOLDER = RunConfig(dataset="folder", image_size=6).dataset_spec


def assert_loads(dataset, folder, expected):
    for array, wanted in zip(load_images(dataset, str(folder))[0], expected, strict=True):
        np.testing.assert_array_equal(array, wanted, strict=True)


def md5(path):
    return hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()


def write_idx(folder, images, ending=""):
    folder.mkdir(parents=True, exist_ok=True)
    names = [f"{split}-{kind}-ubyte" for split in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
    for name, array in zip(names, images, strict=True):
        array = array.squeeze().astype(np.uint8)
        content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
        (folder / f"{name}{ending}").write_bytes(gzip.compress(content) if ending else content)


@pytest.mark.parametrize(("place", "ending"), [("", ""), ("", ".gz"), ("FashionMNIST/raw", "")])
def test_mnists_files_are_read_and_read_again_when_they_change(tmp_path, place, ending):
    write_idx(tmp_path / "MNIST/raw", random_images(5, (28, 28, 1), 9))
    for seed in (0, 1):
        write_idx(tmp_path / place, images := random_images(5 + seed, (28, 28, 1), seed), ending)
        assert_loads("fashion_mnist", tmp_path, images)


@pytest.mark.parametrize("ending", ["", ".gz"])
def test_a_cut_file_is_named(tmp_path, ending):
    write_idx(tmp_path, random_images(5, (28, 28, 1)), ending)
    file = tmp_path / f"t10k-images-idx3-ubyte{ending}"
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"t10k-images.* is not a whole file"):
        load_images("mnist", str(tmp_path))


@pytest.mark.skipif(not DEBIANS.exists(), reason="Debian's dataset-fashion-mnist is not installed")
def test_fashion_mnist_has_its_published_counts():
    images, _ = load_images("fashion_mnist", str(DEBIANS))
    assert images.train_images.shape == (60_000, 28, 28, 1) and np.bincount(images.test_labels).tolist() == [1000] * 10


def test_svhn_is_read_with_its_tens_as_zeros(tmp_path, monkeypatch):
    images = random_images(30, (32, 32, 3))
    for split, (pixels, labels) in {"train": images[:2], "test": images[2:]}.items():
        file = tmp_path / f"{split}_32x32.mat"
        savemat(file, {"X": np.moveaxis(pixels, 0, 3), "y": np.where(labels, labels, 10)[:, None]})
        monkeypatch.setitem(SVHN.split_list, split, ["", file.name, md5(file)])
    assert_loads("svhn", tmp_path, images)


def test_cifar100_is_read_with_its_fine_labels(tmp_path, monkeypatch):
    images, folder = random_images(4, (32, 32, 3)), tmp_path / "cifar-100-python"
    images = images._replace(train_labels=images.train_labels + 90)
    folder.mkdir()
    for split, (pixels, labels) in {"train": images[:2], "test": images[2:]}.items():
        content = {"data": pixels.transpose(0, 3, 1, 2).reshape(4, -1), "fine_labels": labels.tolist()}
        (folder / split).write_bytes(pickle.dumps(content))
        monkeypatch.setattr(CIFAR100, f"{split}_list", [[split, md5(folder / split)]])
    (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": []}))
    monkeypatch.setitem(CIFAR100.meta, "md5", md5(folder / "meta"))
    assert_loads("cifar100", tmp_path, images)


def paint(folder, colours, size=(6, 6)):
    for name, colour in colours.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB" if isinstance(colour, tuple) else "L", size, colour).save(folder / name, "PNG")


def test_a_folder_by_class_is_read_as_people_leave_it(tmp_path):
    paint(tmp_path, {"Train/dog/a.PNG": (1, 2, 3), "Train/cat/day 1/b.png": 7, "val/dog/c.png": (4, 5, 6)}, (30, 12))
    for stray in ("Train/cat/Thumbs.db", "Train/cat/._b.png", "Train/.DS_Store", "cover.png"):
        (tmp_path / stray).write_text("no image")
    train, test = (np.tile(np.uint8(c)[:, None, None], (1, 6, 6, 1)) for c in ([(7, 7, 7), (1, 2, 3)], [(4, 5, 6)]))
    assert_loads(FOLDER, tmp_path, [train, np.array([0, 1]), test, np.array([1])])
    assert describe(FOLDER, str(tmp_path)) == DatasetInfo((6, 6, 3), 2, 2)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a/1.png", "b/1.png"], "no images in train/"),
        (["train/a/1.png", "train/b/1.png"], "no images in test/"),
        (["train/a/1.png", "train/b/1.png", "test/B/1.png"], "test/B/1.png is in no folder of a class"),
        (["train/a/1.png", "train/2.png", "test/a/1.png"], "train/2.png is in no folder of a class"),
        (["train/a/1.png", "test/a/1.png"], "one class"),
        ([f"{split}/{name}/1.png" for split in ("train", "test") for name in "abc"], "6 images of 6×6 are over"),
    ],
)
def test_a_folder_that_cannot_be_meant_is_refused(tmp_path, names, cause, monkeypatch):
    monkeypatch.setattr(class_folders, "MOST_VALUES", 500)
    paint(tmp_path, dict.fromkeys(names, 0))
    with pytest.raises(InputError, match=cause):
        load_images(FOLDER, str(tmp_path))
