"""The report's folder: safe file names, and the replacement of an earlier report."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from pyarrow.fs import FileType

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.location import Location
from gensweep.analysis.wording import first_line

_LISTING = "gensweep-files.txt"  # what the last report wrote, which is all that the next one may remove
_IN_EVERY_REPORT = {"runs.csv", "statistics.csv"}
_OURS = re.compile(r"(tables/|figures/)?[a-z0-9][a-z0-9_.-]*\.(csv|tex|md|pdf|svg|html)")


def file_stems(names: Iterable[str]) -> list[str]:
    """For each name a stem that is safe anywhere, and distinct even where case is ignored."""
    stems: dict[str, None] = {}
    for name in names:
        base = stem = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:60].strip("-_") or "unnamed"
        copies = 1
        while stem in stems:
            copies += 1
            stem = f"{base}-{copies}"
        stems[stem] = None
    return list(stems)


def try_folder(folder: Location, origin: Location) -> None:
    """Refuses a folder that cannot take the report, before minutes go into making it."""
    with _writing_to(folder):
        earlier = _listed(folder)
        _spare_source(earlier | _IN_EVERY_REPORT, folder, origin)
        _list(earlier, folder)


def replace_report(files: dict[str, bytes], folder: Location, origin: Location) -> None:
    with _writing_to(folder):
        earlier = _listed(folder)
        _spare_source(earlier | set(files), folder, origin)
        if not earlier >= set(files):  # first, so that an interrupted report leaves no file unlisted
            _list(earlier | set(files), folder)
        folder.remove_drafts(earlier | set(files) | {_LISTING})
        for name, content in files.items():
            (folder / name).write(content)
        if stale := earlier - set(files):
            for name in stale:
                with suppress(FileNotFoundError):
                    folder.filesystem.delete_file((folder / name).path)
            _list(set(files), folder)


@contextmanager
def _writing_to(folder: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AnalysisError(f"Cannot write to {folder} ({first_line(error)}); choose another with --out.") from error


def _spare_source(names: set[str], folder: Location, origin: Location) -> None:
    if any(origin.same_as(folder / name) for name in names):
        raise AnalysisError(f"The report would overwrite its source, {origin}; choose another folder with --out.")


def _listed(folder: Location) -> set[str]:
    if (folder / _LISTING).kind() != FileType.File:
        return set()
    return set(filter(_OURS.fullmatch, (folder / _LISTING).read().decode(errors="replace").splitlines()))


def _list(names: set[str], folder: Location) -> None:
    lines = ["# The files of this report. The next report here replaces or removes them.", *sorted(names)]
    (folder / _LISTING).write("\n".join([*lines, ""]).encode())
