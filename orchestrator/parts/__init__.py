"""`file.py:function` -> a part that can travel: its source (`gathering`), `digest`, and `arguments`."""

import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from gensweep.errors import InputError
from gensweep.orchestrator.parts.by_path import CHANGES_PATH
from gensweep.orchestrator.parts.digest import digest, doubts
from gensweep.orchestrator.parts.gathering import gather
from gensweep.worker import parts
from gensweep.worker.debugger import quit_as_interrupt


def name_part(reference: str, folder: Path, slot: str = "") -> parts.Part:
    """Import what the user has named. A relative path starts at `folder`."""
    place, _, function = reference.rpartition(":")
    if not (place and function.isidentifier()):
        raise InputError(f"{reference!r} names no function; write file.py:function or package.module:function.")
    code = find_code(place, folder, slot)
    part = parts.Part(f"{Path(place).name}:{function}", digest(code, function), code, slot)
    parts.admit([part])
    parts.load(part.digest)
    for warning in doubts(code, function):
        _say_once(warning)
    return part


@cache
def _say_once(warning: str) -> None:
    print(warning, file=sys.stderr)


def find_code(place: str, folder: Path, slot: str = "") -> parts.Code:
    """Code that extends `sys.path` is imported first, since only then can the modules there be found."""
    first = gather(place, folder)
    if not any(CHANGES_PATH.search(file.text) for file in first.files.values()):
        return first
    with suppress(Exception, SystemExit), quit_as_interrupt():  # loading a part of it will say so
        parts.import_code(first, slot)
    code = gather(place, folder)
    return replace(code, hidden=tuple(sorted({*first.hidden, *code.files.keys() - first.files.keys()})))
