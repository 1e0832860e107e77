"""Published data sets, from a server on this machine."""

import socket

import numpy as np
import pytest
from scipy.io import savemat
from torchvision.datasets import CIFAR10, SVHN, FashionMNIST

from gensweep.errors import InputError
from gensweep.worker.data import cache, download
from gensweep.worker.data.cache import cache_folder, load_images
from tests.worker.published import ARCHIVE, IMAGES, dead_address, download_site, md5, offline, small_cifar  # noqa: F401
from tests.worker.samples import random_images
from tests.worker.test_data_files import assert_equal
from tests.worker.test_data_sets import write_idx


@pytest.fixture
def archive():
    return small_cifar()[0]


@pytest.fixture
def server(monkeypatch):
    with download_site() as site:
        monkeypatch.setattr(CIFAR10, "url", site.url + ARCHIVE)
        yield site


def assert_loads(data=None):
    for array, expected in zip(load_images("cifar10", data)[0], IMAGES, strict=True):
        np.testing.assert_array_equal(array, expected, strict=True)


def test_a_download_gives_the_images_once_and_shows_no_progress_bar(server, capsys):
    assert_loads()
    requests = len(server.starts)
    assert_loads()
    assert_loads(str(cache_folder() / "downloads"))  # torchvision's own folder works as --data
    assert len(server.starts) == requests > 0
    assert "%" not in (printed := "".join(capsys.readouterr())) and "B/s" not in printed


def test_a_failed_download_says_what_to_do_and_that_works(archive):
    with pytest.raises(InputError, match=r"Could not download CIFAR-10.*--data") as error:
        load_images("cifar10")
    folder = cache_folder() / "downloads"
    assert f"put {CIFAR10.url} into {folder}" in str(error.value)
    (folder / CIFAR10.filename).write_bytes(archive)
    assert_loads()


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.0 503 Busy\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\n<html>Sign in</html>",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nffff\r\ncut short",
    ],
    ids=["refused", "another file", "cut short"],
)
def test_a_bad_download_is_explained_and_can_be_tried_again(server, reply):
    server.reply = reply
    with pytest.raises(InputError, match="Could not download CIFAR-10"):
        load_images("cifar10")
    server.reply = None
    assert_loads()


def test_a_download_that_stalls_is_given_up(monkeypatch):
    monkeypatch.setattr(download, "SILENT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(CIFAR10, "url", f"http://127.0.0.1:{silent.getsockname()[1]}/{CIFAR10.filename}")
        with pytest.raises(InputError, match=r"Could not download CIFAR-10 \(timed out\)"):
            load_images("cifar10")
    assert socket.getdefaulttimeout() is None


def test_a_link_that_keeps_breaking_brings_each_byte_once_and_says_how_far_it_is(server, archive, monkeypatch):
    monkeypatch.setattr(download, "PROGRESS_SECONDS", 0)
    server.breaks_after, lines = len(archive) // 7, []
    assert_equal(load_images("cifar10", say=lines.append)[0], IMAGES)
    assert server.starts == list(range(0, len(archive), server.breaks_after))
    assert len(server.starts) > len(download.PAUSES) + 1
    assert lines[0] == f"Downloading CIFAR-10 from {CIFAR10.url}."
    assert lines[-1].startswith(f"Downloaded {ARCHIVE}")
    assert sum("trying again" in line for line in lines) == len(server.starts) - 1
    assert 5 <= sum(" MB of " in line for line in lines) <= 10


@pytest.mark.parametrize(
    ("draft", "resumes", "starts"),
    [("begun", True, [1000]), ("begun", False, [0]), ("spoilt", True, [1000, 0]), ("whole", True, [None])],
)
def test_the_next_command_goes_on_with_what_has_arrived(server, archive, draft, resumes, starts):
    (folder := cache_folder() / "downloads").mkdir(parents=True)
    content = {"begun": archive[:1000], "spoilt": bytes(1000), "whole": archive}[draft]
    (folder / f".{ARCHIVE}.part").write_bytes(content)
    server.resumes = resumes
    assert_loads()
    assert server.starts == [len(archive) if start is None else start for start in starts]
    assert not list(folder.glob(".*"))


def test_a_login_page_does_not_replace_what_has_arrived(server, archive):
    (folder := cache_folder() / "downloads").mkdir(parents=True)
    (folder / f".{ARCHIVE}.part").write_bytes(archive[:1000])
    server.reply = b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<html>Sign in</html>"
    with pytest.raises(InputError, match="a web page"):
        load_images("cifar10")
    assert (folder / f".{ARCHIVE}.part").read_bytes() == archive[:1000]


def test_a_site_that_never_gets_further_is_given_up(server):
    server.resumes, server.breaks_after = False, 1000
    with pytest.raises(InputError, match="the connection closed"):
        load_images("cifar10")
    assert len(server.starts) == len(download.PAUSES) + 1


def test_an_unpacked_folder_needs_no_archive(server):
    assert_loads()
    for path in [cache_folder() / "downloads" / ARCHIVE, *cache_folder().glob("images/*.npz")]:
        path.unlink()
    cache._read_cached.cache_clear()
    assert_loads()
    assert server.starts == [0]


def test_mnists_four_files_come_from_the_mirror_that_answers(server, tmp_path, monkeypatch):
    write_idx(tmp_path, images := random_images(5, (28, 28, 1)), ".gz")
    server.files, server.breaks_after = {path.name: path.read_bytes() for path in tmp_path.glob("*.gz")}, 2000
    monkeypatch.setattr(FashionMNIST, "resources", [(name, md5(content)) for name, content in server.files.items()])
    with dead_address() as dead:
        monkeypatch.setattr(FashionMNIST, "mirrors", [dead, server.url])
        assert_equal(load_images("fashion_mnist")[0], images)
    assert server.starts.count(0) == 4


def test_svhns_two_files_are_downloaded(server, tmp_path, monkeypatch):
    splits, server.breaks_after = {}, 20_000
    for split, (pixels, labels) in {"train": IMAGES[:2], "test": IMAGES[2:]}.items():
        savemat(tmp_path / "split.mat", {"X": pixels.transpose(1, 2, 3, 0), "y": labels[:, None]})
        content = server.files[f"{split}.mat"] = (tmp_path / "split.mat").read_bytes()
        splits[split] = [f"{server.url}{split}.mat", f"{split}.mat", md5(content)]
    monkeypatch.setattr(SVHN, "split_list", splits)
    assert_equal(load_images("svhn")[0], IMAGES)
    assert server.starts == [0, 20_000] * 2
