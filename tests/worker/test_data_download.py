"""CIFAR-10 through torchvision, from a server on this machine."""

import hashlib
import pickle
import socket
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO

import numpy as np
import pytest
from torchvision.datasets import CIFAR10

from tests.worker.samples import random_images
from worker.data import download
from worker.data.cache import cache_folder, load_images
from worker.errors import InputError

IMAGES = random_images(10, (32, 32, 3))


def batch_file(pixels, labels):
    """A row is an image's red plane, then its green, then its blue."""
    rows = [np.concatenate([image[..., channel].ravel() for channel in range(3)]) for image in pixels]
    return pickle.dumps({"data": np.stack(rows), "labels": labels.tolist()})


def md5(content):
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


@pytest.fixture(autouse=True)
def closed_port(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(download, "PAUSES", (0, 0))
    with socket.socket() as held:  # bound, so that no one else takes it, but not listening
        held.bind(("127.0.0.1", 0))
        monkeypatch.setattr(CIFAR10, "url", f"http://127.0.0.1:{held.getsockname()[1]}/{CIFAR10.filename}")
        yield


@pytest.fixture
def archive(monkeypatch):
    parts = zip(np.split(IMAGES.train_images, 5), np.split(IMAGES.train_labels, 5), strict=True)
    train = {f"data_batch_{number}": batch_file(*part) for number, part in enumerate(parts, start=1)}
    test, meta = batch_file(*IMAGES[2:]), pickle.dumps({"label_names": list("abcdefghij")})
    buffer = BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in (train | {"test_batch": test, "batches.meta": meta}).items():
            member = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            member.size = len(content)
            tar.addfile(member, BytesIO(content))
    monkeypatch.setattr(CIFAR10, "train_list", [[name, md5(content)] for name, content in train.items()])
    monkeypatch.setattr(CIFAR10, "test_list", [["test_batch", md5(test)]])
    monkeypatch.setattr(CIFAR10, "meta", CIFAR10.meta | {"md5": md5(meta)})
    monkeypatch.setattr(CIFAR10, "tgz_md5", md5(buffer.getvalue()))
    return buffer.getvalue()


@pytest.fixture
def server(closed_port, archive, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests += 1
            self.wfile.write(self.server.reply)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.reply = 0, b"HTTP/1.0 200 OK\r\n\r\n" + archive
        monkeypatch.setattr(CIFAR10, "url", f"http://127.0.0.1:{server.server_port}/{CIFAR10.filename}")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def assert_loads(data=None):
    for array, expected in zip(load_images("cifar10", data)[0], IMAGES, strict=True):
        np.testing.assert_array_equal(array, expected, strict=True)


def test_a_download_gives_the_images_once_and_shows_no_progress_bar(server, capsys):
    assert_loads()
    requests = server.requests
    assert_loads()
    assert_loads(str(cache_folder() / "downloads"))  # torchvision's own folder works as --data
    assert server.requests == requests > 0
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
    good, server.reply = server.reply, reply
    with pytest.raises(InputError, match="Could not download CIFAR-10"):
        load_images("cifar10")
    server.reply = good
    assert_loads()


def test_a_download_that_stalls_is_given_up(monkeypatch):
    monkeypatch.setattr(download, "SILENT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(CIFAR10, "url", f"http://127.0.0.1:{silent.getsockname()[1]}/{CIFAR10.filename}")
        with pytest.raises(InputError, match=r"Could not download CIFAR-10 \(timed out\)"):
            load_images("cifar10")
    assert socket.getdefaulttimeout() is None
