import pytest

from scripts.gpu_check.rows import Rows
from scripts.gpu_check.setup import REHEARSAL, Setup
from tests.worker.samples import random_images
from tests.worker.test_data_files import write


@pytest.fixture
def data(tmp_path):
    """In CIFAR-10's shape: dark images of class 0, and bright ones of class 1."""
    images = random_images(24, (32, 32, 3))
    for pixels, labels in (images[:2], images[2:]):
        labels[:] = [0, 1] * 12
        pixels[::2] //= 4
    write(tmp_path / "data", images)
    return str(tmp_path / "data")


@pytest.fixture
def setup(data, tmp_path, no_kept_data):
    return Setup(data, tmp_path, REHEARSAL, pretend=True)


@pytest.fixture
def rows(tmp_path):
    return Rows(tmp_path / "out", minutes=24 * 60)  # they count from the start of this process
