"""The store's copy of a published data set, as a node without the internet meets it."""

import pickle
from io import BytesIO

import numpy as np
import pytest

from gensweep.errors import InputError
from gensweep.worker.config import DatasetSpec, Options
from gensweep.worker.data.cache import pack
from gensweep.worker.data.stored import DamagedCopy, StoredImages, tensors_for
from gensweep.worker.store import Store
from tests.worker.published import IMAGES, offline  # noqa: F401
from tests.worker.samples import random_images
from tests.worker.test_data_files import assert_equal

CIFAR10, OTHERS = DatasetSpec("cifar10"), random_images(10, (32, 32, 3), seed=1)


def arrays_of(tensors):
    return [tensor.numpy() for tensor in (*tensors.train, *tensors.test)]


def store_with(images, folder):
    folder.mkdir()
    StoredImages(Store(str(folder)), "cifar10").write(images, images.fingerprint())
    return Options(str(folder), "launch")


def test_a_node_reads_the_arrays_once(tmp_path):
    options = store_with(IMAGES, tmp_path / "store")
    assert_equal(arrays_of(tensors_for(CIFAR10, options)[0]), IMAGES)
    (tmp_path / "store/images/cifar10.npz").unlink()
    assert tensors_for(CIFAR10, options)[1] == IMAGES.fingerprint()


def test_what_one_store_holds_never_reaches_the_runs_of_another(tmp_path):
    assert_equal(arrays_of(tensors_for(CIFAR10, store_with(OTHERS, tmp_path / "first"))[0]), OTHERS)
    assert_equal(arrays_of(tensors_for(CIFAR10, store_with(IMAGES, tmp_path / "second"))[0]), IMAGES)
    with pytest.raises(InputError, match="Could not download"):
        tensors_for(CIFAR10, Options(str(tmp_path / "third"), "launch"))


DAMAGE = {
    "cut short": ("npz", lambda content: content[:-100]),
    "one pixel": ("npz", lambda content: content[:1000] + bytes([content[1000] ^ 1]) + content[1001:]),
    "another type": ("npz", lambda content: content.replace(b"|u1", b"|i1")),
    "other images": ("npz", lambda _: pack(OTHERS)),
    "its record cut short": ("json", lambda content: content[:-5]),
    "its record changed": ("json", lambda _: b'{"fingerprint": "0123456789abcdef"}'),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_damaged_copy_is_never_used(tmp_path, case):
    options, (ending, damage) = store_with(IMAGES, tmp_path / "store"), DAMAGE[case]
    stored, path = StoredImages(Store(options.store), "cifar10"), tmp_path / f"store/images/cifar10.{ending}"
    assert stored.is_whole(IMAGES.fingerprint())
    path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):  # also once it is set aside
        with pytest.raises(DamagedCopy, match="launch again"):
            tensors_for(CIFAR10, options)
    assert not stored.is_whole(IMAGES.fingerprint())


@pytest.mark.parametrize("in_an_array", [False, True])
def test_nothing_is_unpickled(tmp_path, in_an_array):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    options, buffer = store_with(IMAGES, tmp_path / "store"), BytesIO()
    np.savez(buffer, *[np.array([Touch()])] * 4) if in_an_array else pickle.dump(Touch(), buffer)
    (tmp_path / "store/images/cifar10.npz").write_bytes(buffer.getvalue())
    with pytest.raises(DamagedCopy):
        tensors_for(CIFAR10, options)
    assert not (tmp_path / "unpickled").exists()
