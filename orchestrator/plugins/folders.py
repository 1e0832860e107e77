"""The Python files under a folder of the user's, for code that may run any of them."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from gensweep.errors import InputError
from gensweep.format.layout import MANIFEST

MOST_BYTES = 10_000_000
MOST_FOLDERS = 20_000  # the folder may hold data sets, or be a whole disk
CONTENTS_OF_OTHERS = ({"pyvenv.cfg"}, {"conda-meta"}, {MANIFEST, "attempts"})  # environments and stores
NAMES_OF_OTHERS = {"__pycache__", "site-packages", "dist-packages"}


class TooLarge(InputError):
    pass


def python_files(top: Path) -> Iterator[Path]:
    """The nearest first, and always in the same order. Hidden files, environments and stores are left out."""
    waiting: deque[tuple[Path, tuple[str, ...]]] = deque([(top, ())])
    for _ in range(MOST_FOLDERS):
        if not waiting:
            return
        folder, above = waiting.popleft()
        real, entries = os.path.realpath(folder), _entries(folder)
        if real in above or (above and any(marks <= entries.keys() for marks in CONTENTS_OF_OTHERS)):
            continue  # the first is a link that leads round in a circle
        for name, is_folder in sorted(entries.items()):
            if is_folder and name not in NAMES_OF_OTHERS:
                waiting.append((folder / name, (*above, real)))
            elif name.endswith(".py") and os.path.isfile(folder / name):
                yield folder / name
    if waiting:
        raise TooLarge(f"{top} has over {MOST_FOLDERS} folders.")


def _entries(folder: Path) -> dict[str, bool]:
    """Each name, and whether it is a folder."""
    try:
        with os.scandir(folder) as entries:
            return {entry.name: _is_folder(entry) for entry in entries if not entry.name.startswith(".")}
    except OSError:  # then the user's code cannot look there either
        return {}


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # only the first bears a broken link
