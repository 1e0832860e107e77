"""A file or folder behind a path or URI, through pyarrow.fs."""

import glob
import os
import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace

import pyarrow as pa
from pyarrow import fs

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.wording import first_line


@dataclass(frozen=True)
class Location:
    filesystem: fs.FileSystem
    path: str
    label: str  # for messages: a URI's credentials and options are not in it
    sheet: str | None = None  # of a workbook, from an address such as runs.xlsx#Sheet2

    def __str__(self) -> str:
        return self.label

    def __truediv__(self, name: str) -> "Location":
        return Location(self.filesystem, f"{self.path.rstrip('/')}/{name}", f"{self.label.rstrip('/')}/{name}")

    @property
    def is_local(self) -> bool:
        return self.filesystem.type_name == "local"

    def kind(self) -> fs.FileType:
        return self.filesystem.get_file_info(self.path).type

    def size(self) -> int:
        return self.filesystem.get_file_info(self.path).size or 0

    def same_as(self, other: "Location") -> bool:
        if self.is_local and other.is_local:
            return os.path.exists(self.path) and os.path.exists(other.path) and os.path.samefile(self.path, other.path)
        return self.label == other.label

    def files(self) -> list[str]:
        """The files at any depth below this folder, relative to it; none if there is no such folder."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=True))
        return sorted(info.path.removeprefix(self.path).lstrip("/") for info in found if info.is_file)

    def read(self) -> bytes:
        with self.filesystem.open_input_stream(self.path, compression=None) as stream:
            return stream.read()

    def write(self, data: bytes) -> None:
        """Replace the file, so that a reader sees the old one or the new one, whole."""
        if not self.is_local:  # an object appears only once it is complete
            with self.filesystem.open_output_stream(self.path) as stream:
                stream.write(data)
            return
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        draft = _draft(self.path, uuid.uuid4().hex)
        try:
            with open(draft, "wb") as file:
                file.write(data)
            os.replace(draft, self.path)
        finally:
            if os.path.exists(draft):
                os.remove(draft)

    def remove_drafts(self, names: Iterable[str]) -> None:
        """What a writer that was killed has left of these files of this folder."""
        for name in names if self.is_local else ():
            for draft in glob.glob(_draft(glob.escape((self / name).path), "[0-9a-f]" * 32)):
                os.remove(draft)


def _draft(path: str, token: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name}.{token}.tmp")


def locate(address: str) -> Location:
    if workbook := re.fullmatch(r"(.+\.xlsx)#([^/]+)", address, re.IGNORECASE):
        return replace(locate(workbook[1]), sheet=workbook[2])
    if "://" not in address:
        return Location(fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(address)), address or ".")
    scheme = address.partition("://")[0]
    try:
        filesystem, path = fs.FileSystem.from_uri(address)
    except (OSError, pa.ArrowException) as error:
        cause = first_line(str(error).replace(address, f"{scheme}://..."))
        raise AnalysisError(f"Cannot open the URI ({cause}); check its spelling and your credentials.") from error
    return Location(filesystem, path, f"{scheme}://{path}")
