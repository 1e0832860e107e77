"""An error in the user's code, described on one line."""

import sys
import traceback
from pathlib import Path
from types import FrameType

NEVER_THE_USERS = {"gensweep", "torch", "torchvision", "numpy", *sys.stdlib_module_names}


def describe_error(error: BaseException) -> str:
    """An error on one line, with the last line of the user's that led to it, or else the network's layer."""
    calls = list(traceback.walk_tb(error.__traceback__))[1:]  # the first is where it was caught
    message = str(error).strip().partition("\n")[0].rstrip(".")
    summary = f"{type(error).__name__}: {message}" if message else type(error).__name__
    if place := _users_line(calls):
        return f"{summary}, at {place}"
    if layer := _layer([frame for frame, _ in calls]):
        return f"{summary}, in {layer}"
    return summary


def _users_line(calls: list[tuple[FrameType, int]]) -> str | None:
    foreign = [
        (frame, line)
        for frame, line in calls
        if _package(frame) not in NEVER_THE_USERS and not frame.f_code.co_filename.startswith("<")
    ]
    if not foreign:
        return None
    # Their package may be installed like a library. It is then the first one that we called.
    entered = _package(foreign[0][0])
    theirs = [call for call in foreign if not _is_installed(call[0])]
    frame, line = (theirs or [call for call in foreign if _package(call[0]) == entered])[-1]
    return f"{frame.f_code.co_filename}, line {line}"


def _layer(frames: list[FrameType]) -> str | None:
    nn = sys.modules.get("torch.nn")  # not imported here, since commands that need no torch use this file
    owners = [frame.f_locals.get("self") for frame in frames]
    modules = [owner for owner in owners if nn and isinstance(owner, nn.Module)]
    if not modules:
        return None
    names = {id(layer): name for name, layer in modules[0].named_modules()}
    name, kind = names.get(id(modules[-1])), type(modules[-1]).__name__
    return f"the layer {name!r} ({kind})" if name else kind


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_installed(frame: FrameType) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(frame.f_code.co_filename).parts)
