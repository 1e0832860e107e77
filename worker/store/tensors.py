"""Weights and checkpoints as bytes."""

from io import BytesIO
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch


def dump_tensors(value: object) -> bytes:
    torch.serialization.set_crc32_options(True)  # the user's code may have turned them off
    buffer = BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def parse_tensors(content: bytes) -> Any:
    """The file is a zip archive with a checksum for each entry, which torch writes but does not check."""
    with ZipFile(BytesIO(content)) as archive:
        # torch reads nothing for an entry whose attributes call it a folder, and no checksum covers those.
        if archive.testzip() or any(entry.external_attr for entry in archive.infolist()):
            raise BadZipFile
    return torch.load(BytesIO(content), map_location="cpu", weights_only=True)
