"""`file.py:function` -> a part that can travel: its source (`gathering`), `digest`, and `arguments`."""

from pathlib import Path

from orchestrator.parts.digest import digest
from orchestrator.parts.gathering import gather
from worker import parts
from worker.errors import InputError


def name_part(reference: str, folder: Path) -> parts.Part:
    """Import what the user has named. A relative path starts at `folder`."""
    place, _, function = reference.rpartition(":")
    if not (place and function.isidentifier()):
        raise InputError(f"{reference!r} names no function; write file.py:function or package.module:function.")
    code = gather(place, folder)
    part = parts.Part(f"{Path(place).name}:{function}", digest(code, function), code)
    parts.admit([part])
    parts.load(part.digest)
    return part
