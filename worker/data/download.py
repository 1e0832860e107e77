"""Download a file over a slow or unsteady link: with progress, with retries, and from where it last broke off."""

import time
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from gensweep.errors import InputError

SILENT_SECONDS = 120  # after which a connection counts as broken
PAUSES = (1, 2, 4, 8, 16, 32)  # seconds before each further try; a try that gets further than any before starts anew
PROGRESS_SECONDS = 5  # at least, between two lines of progress

Say = Callable[[str], None]


def quiet(line: str) -> None:
    """For a caller that shows no progress."""


class RemoteFile(NamedTuple):
    urls: list[str]  # mirrors, the best first
    md5: str
    path: Path

    @property
    def draft(self) -> Path:
        return self.path.with_name(f".{self.path.name}.part")

    @property
    def bytes_here(self) -> int:
        return self.draft.stat().st_size if self.draft.exists() else 0


def download_file(file: RemoteFile, title: str, say: Say = quiet) -> None:
    """Afterwards `file.path` has the right checksum. `title` names the data set in messages."""
    if _is_whole(file.path, file.md5):
        return
    furthest, pauses = file.bytes_here, iter(PAUSES)
    resumed = f", going on after {_megabytes(furthest)}" if furthest else ""
    say(f"Downloading {title} from {file.urls[0]}{resumed}.")
    while cause := _try_mirrors(file, say):
        if file.bytes_here > furthest:
            furthest, pauses = file.bytes_here, iter(PAUSES)
        if (pause := next(pauses, None)) is None:
            raise InputError(
                f"Could not download {title} ({cause}). Run the command again, which goes on where this broke off; or "
                f"put {file.urls[0]} into {file.path.parent} yourself; or give --data a folder with the images as "
                "train*.parquet and test*.parquet."
            )
        say(f"The download failed ({cause}); trying again in {pause} s.")
        time.sleep(pause)
    say(f"Downloaded {file.path.name}, {_megabytes(file.path.stat().st_size)}.")


def _try_mirrors(file: RemoteFile, say: Say) -> str | None:
    """None once the file is in place, or else why the first mirror failed."""
    causes = []
    for url in file.urls:
        try:
            _receive(url, file, say)
            if not _is_whole(file.draft, file.md5):
                file.draft.unlink()
                raise OSError("what arrived has the wrong checksum")
            file.draft.replace(file.path)
            return None
        except (OSError, HTTPException) as error:
            causes.append(error.reason if type(error) is URLError else error)
    return " ".join(str(causes[0]).split()) or repr(causes[0])


def _receive(url: str, file: RemoteFile, say: Say) -> None:
    """Add what the draft lacks. torchvision cannot, and an HTTP library's retries end where the body begins."""
    file.path.parent.mkdir(parents=True, exist_ok=True)
    headers = {"User-Agent": "gensweep"} | ({"Range": f"bytes={file.bytes_here}-"} if file.bytes_here else {})
    try:
        response = urlopen(Request(url, headers=headers), timeout=SILENT_SECONDS)
    except HTTPError as error:
        error.close()
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # nothing is left to add
            return
        raise
    with response:
        if response.headers.get_content_type() == "text/html":  # a login page must not replace an hour's download
            raise OSError("a web page came instead of the file")
        with file.draft.open("ab" if response.status == HTTPStatus.PARTIAL_CONTENT else "wb") as draft:
            progress = _Progress(file.path.name, draft.tell(), response.length, say)
            while chunk := response.read1(1 << 20):
                draft.write(chunk)
                progress.show(draft.tell())
        if response.length:
            raise OSError(f"the connection closed with {_megabytes(response.length)} to go")


class _Progress:
    """A line for each tenth of a slow download."""

    def __init__(self, name: str, start: int, left: int | None, say: Say) -> None:
        self.name, self.total, self.say = name, start + left if left else None, say
        self.shown, self.shown_at = start, time.monotonic()

    def show(self, done: int) -> None:
        step = self.total / 10 if self.total else 20e6
        is_due = done // step > self.shown // step and time.monotonic() - self.shown_at >= PROGRESS_SECONDS
        if is_due and done != self.total:
            self.shown, self.shown_at = done, time.monotonic()
            self.say(f"  {self.name}: {_megabytes(done)}" + (f" of {_megabytes(self.total)}" if self.total else ""))


def _is_whole(path: Path, md5: str) -> bool:
    from torchvision.datasets.utils import check_integrity

    return check_integrity(path, md5)


def _megabytes(count: int) -> str:
    return f"{count / 1e6:,.1f} MB"
