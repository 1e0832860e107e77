"""A small CIFAR-10 in the published layout, and an unsteady download site on loopback."""

import hashlib
import pickle
import re
import socket
import tarfile
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO

import numpy as np
import pytest
from torchvision.datasets import CIFAR10

from gensweep.worker.data import download
from tests.worker.samples import random_images

IMAGES = random_images(10, (32, 32, 3))
ARCHIVE = "cifar-10-python.tar.gz"


def md5(content):
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def batch_file(pixels, labels):
    """A row is an image's red plane, then its green, then its blue."""
    rows = [np.concatenate([image[..., channel].ravel() for channel in range(3)]) for image in pixels]
    return pickle.dumps({"data": np.stack(rows), "labels": labels.tolist()})


@cache
def small_cifar():
    """The archive, and the attributes with which torchvision's class accepts it."""
    parts = zip(np.split(IMAGES.train_images, 5), np.split(IMAGES.train_labels, 5), strict=True)
    train = {f"data_batch_{number}": batch_file(*part) for number, part in enumerate(parts, start=1)}
    test, meta = batch_file(*IMAGES[2:]), pickle.dumps({"label_names": list("abcdefghij")})
    buffer = BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in (train | {"test_batch": test, "batches.meta": meta}).items():
            member = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            member.size = len(content)
            tar.addfile(member, BytesIO(content))
    return buffer.getvalue(), {
        "train_list": [[name, md5(content)] for name, content in train.items()],
        "test_list": [["test_batch", md5(test)]],
        "meta": {"filename": "batches.meta", "key": "label_names", "md5": md5(meta)},
        "tgz_md5": md5(buffer.getvalue()),
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, wanted = self.server, re.fullmatch(r"bytes=(\d+)-", self.headers["Range"] or "")
        start, content = int(wanted[1]) if wanted and site.resumes else 0, site.files[self.path[1:]]
        site.starts.append(start)
        if site.reply:
            self.wfile.write(site.reply)
        elif start >= len(content):
            self.send_error(416)
        else:
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", len(content) - start)
            self.end_headers()
            self.wfile.write(content[start:][: site.breaks_after])

    def log_message(self, *_):
        pass


@contextmanager
def download_site():
    """`starts` has each request's first byte. `reply` replaces every answer, and `breaks_after` cuts each short."""
    with HTTPServer(("127.0.0.1", 0), Handler) as site:
        site.files, site.starts = {ARCHIVE: small_cifar()[0]}, []
        site.reply, site.breaks_after, site.resumes = None, None, True
        site.url = f"http://127.0.0.1:{site.server_port}/"
        thread = threading.Thread(target=site.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield site
        finally:
            site.shutdown()
            thread.join()


@contextmanager
def dead_address():
    with socket.socket() as held:  # bound, so that no one else takes it, but not listening
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/"


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """In a module that imports this, CIFAR-10 is the small one, and its site is down."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(download, "PAUSES", (0, 0))
    with dead_address() as url:
        for name, value in (small_cifar()[1] | {"url": url + ARCHIVE}).items():
            monkeypatch.setattr(CIFAR10, name, value)
        yield
