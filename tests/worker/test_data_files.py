"""Image Parquet, and the cache of decoded images."""

import os
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from gensweep.errors import InputError
from gensweep.worker.data import cache
from gensweep.worker.data.cache import load_images
from tests.worker.samples import random_images

CIFAR10 = Path(os.environ.get("GENSWEEP_CIFAR10") or Path(__file__).parents[3] / "shared/data/cifar10-jpeg").resolve()
IMAGES = random_images(6, (32, 32, 3))


def png(pixels):
    buffer = BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def table(pixels, labels, column="img"):
    return pa.table({column: [{"bytes": png(image), "path": None} for image in pixels], "label": labels})


def write(folder, images=IMAGES):
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(table(*images[:2]), folder / "train.parquet")
    pq.write_table(table(*images[2:]), folder / "test.parquet")
    return str(folder)


def load_anew(data):
    """As another process on the same node would."""
    cache._read_cached.cache_clear()
    return load_images("cifar10", data)


def assert_equal(images, expected=IMAGES):
    for array, wanted in zip(images, expected, strict=True):
        np.testing.assert_array_equal(array, wanted, strict=True)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def decodings(monkeypatch):
    calls, read = [], cache.read_parquet
    monkeypatch.setattr(cache, "read_parquet", lambda *arguments: calls.append(1) or read(*arguments))
    return calls


def test_digits_are_scikit_learns_with_none_in_both_sets():
    images, digits = load_images("digits")[0], load_digits()
    assert len(images.train_labels) == 1000
    assert (np.concatenate(images[::2])[..., 0] == digits.images).all()
    assert (np.concatenate(images[1::2]) == digits.target).all()


@pytest.mark.parametrize("below", ["", "plain_text", "cifar10"])
def test_shards_are_read_in_order_wherever_they_lie(folder, below):
    write(folder / below)
    (folder / below / "train.parquet").unlink()
    for shard, rows in [(1, slice(2, 6)), (0, slice(0, 2))]:
        part = table(IMAGES.train_images[rows], IMAGES.train_labels[rows].astype(np.int8), "image")
        pq.write_table(part, folder / below / f"train-0000{shard}-of-00002.parquet")
    (folder / ".cache").mkdir()
    (folder / ".cache" / "train.parquet").write_text("a download tool's leftovers")
    assert_equal(load_images("cifar10", str(folder))[0])
    assert_equal(load_images("cifar10", folder.as_uri())[0])


def one_row(content, label=0):
    return pa.table({"img": [{"bytes": content}], "label": pa.array([label], pa.int64())})


GOOD = png(IMAGES.train_images[0])
BAD_TABLES = {
    "no label": (one_row(GOOD).drop_columns("label"), "named `label`"),
    "no images": (one_row(GOOD).drop_columns("img"), "encoded images"),
    "names for labels": (pa.table({"img": [{"bytes": GOOD}], "label": ["cat"]}), "whole numbers"),
    "text for bytes": (one_row("cat.png"), "row 1, holds no image"),
    "label too large": (one_row(GOOD, 10), "row 1, has the label 10"),
    "unlabelled": (one_row(GOOD, -1), "row 1, has the label -1"),
    "null label": (one_row(GOOD, None), "row 1, has the label None"),
    "null image": (one_row(None), "row 1, holds no image"),
    "no picture": (one_row(b"<html>"), "row 1, holds no image"),
    "half a picture": (one_row(GOOD[:200]), "row 1, holds no image"),
    "short header": (one_row(GOOD[:11] + b"\x01" + GOOD[12:]), "row 1, holds no image"),
    "wrong size": (one_row(png(np.zeros((28, 30), np.uint8))), "row 1, is 30×28 pixels"),
    "16 bits": (one_row(png(np.full((32, 32), 999, np.uint16))), "row 1, has more than 8 bits"),
    "empty": (one_row(GOOD).slice(0, 0), "no test images"),
}


@pytest.mark.parametrize("case", BAD_TABLES)
def test_a_bad_table_is_named_with_its_fault(folder, case):
    content, message = BAD_TABLES[case]
    write(folder)
    pq.write_table(content, folder / "test.parquet")
    with pytest.raises(InputError, match=message) as error:
        load_images("cifar10", str(folder))
    assert str(folder) in str(error.value)


def test_a_file_cut_short_is_named(folder):
    write(folder)
    os.truncate(folder / "train.parquet", 500)
    with pytest.raises(InputError, match=r"train\.parquet is not whole Parquet"):
        load_images("cifar10", str(folder))


def test_a_wrong_folder_says_what_is_missing(folder):
    def refused(path, message):
        with pytest.raises(InputError, match=message):
            load_images("cifar10", str(path))

    refused(folder, "There is no folder")
    folder.mkdir()
    refused(folder, "holds neither")
    write(folder / "a")
    write(folder / "b")
    refused(folder, r"several folders \(a, b\)")
    refused(folder / "a" / "train.parquet", "There is no folder")
    (folder / "a" / "test.parquet").unlink()
    refused(folder / "a", r"no test\*\.parquet")


def test_images_are_decoded_once_a_node_and_again_when_they_change(folder, decodings):
    data = write(folder)
    with ThreadPoolExecutor(4) as pool:
        (fingerprint,) = {fingerprint for _, fingerprint in pool.map(load_anew, [data] * 4)}
    assert len(decodings) == 1
    other = random_images(6, (32, 32, 3), seed=1)
    images, other_fingerprint = load_images("cifar10", write(folder, other))
    assert_equal(images, other)
    assert len(decodings) == 2 and other_fingerprint != fingerprint


def test_other_files_in_the_folder_cause_no_decoding(folder, decodings):
    load_anew(write(folder))
    (folder / "launch.log").write_text("epoch 1")
    load_anew(str(folder))
    assert len(decodings) == 1


def test_the_fingerprint_follows_the_content_alone(folder):
    assert load_anew(write(folder / "a"))[1] == load_anew(write(folder / "b"))[1]
    for part in range(4):
        changed = random_images(6, (32, 32, 3))
        changed[part].flat[-1] ^= 1
        assert changed.fingerprint() != IMAGES.fingerprint()


def in_directory(offset, value):
    """Changes a byte of the first entry in the zip file's directory."""

    def damage(content):
        place = content.index(b"PK\x01\x02") + offset
        return content[:place] + bytes([value]) + content[place + 1 :]

    return damage


DAMAGE = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[:5000],
    "zeros": lambda content: bytes(len(content)),
    "pixels": lambda content: content[:5000] + bytes(8) + content[5008:],
    "shape": lambda content: content.replace(b"(6, 32, 32, 3)", b"(2, 32, 32, 3)", 1),
    "header": lambda content: content.replace(b"(6, 32, 32, 3)", b"(6, 32, 32, 3(", 1),
    "compression": in_directory(10, 99),
    "flags": in_directory(8, 1),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_damaged_cache_is_made_again(folder, decodings, case):
    load_anew(write(folder))
    (path,) = cache.cache_folder().rglob("*.npz")
    path.write_bytes(DAMAGE[case](path.read_bytes()))
    assert_equal(load_anew(str(folder))[0])
    load_anew(str(folder))
    assert len(decodings) == 2


def test_a_cache_that_cannot_be_written_says_how_to_move_it(tmp_path, monkeypatch):
    (tmp_path / "cache").write_text("a file in the way")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with pytest.raises(InputError, match="XDG_CACHE_HOME"):
        load_images("digits")


@pytest.mark.skipif(not CIFAR10.is_dir(), reason="no CIFAR-10 Parquet; set GENSWEEP_CIFAR10 to its folder")
def test_the_real_cifar10_has_its_published_sizes_and_colours():
    images, _ = load_images("cifar10", str(CIFAR10))
    cache._read_cached.cache_clear()
    assert images.train_images.shape == (50_000, 32, 32, 3) and images.test_images.shape == (10_000, 32, 32, 3)
    assert np.bincount(images.train_labels).tolist() == [5000] * 10
    assert np.bincount(images.test_labels).tolist() == [1000] * 10
    sample = images.train_images[::7] / 255
    assert sample.mean((0, 1, 2)) == pytest.approx([0.4914, 0.4822, 0.4465], abs=0.005)
    assert sample.std((0, 1, 2)) == pytest.approx([0.2470, 0.2435, 0.2616], abs=0.005)
    blue = sample[..., 2].mean((1, 2))
    by_class = [blue[images.train_labels[::7] == label].mean() for label in range(10)]
    assert set(np.argsort(by_class)[-2:]) == {0, 8}  # aeroplanes and ships, so the labels go with their images
