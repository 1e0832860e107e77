"""`file.py:function` -> a plugin that can travel: its source (`bundle`), `digest`, and `arguments`."""

import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from gensweep.errors import InputError
from gensweep.orchestrator.plugins.bundle import bundle
from gensweep.orchestrator.plugins.by_path import CHANGES_PATH
from gensweep.orchestrator.plugins.digest import digest, doubts
from gensweep.traits import traits_of
from gensweep.worker import plugins
from gensweep.worker.debugger import quit_as_interrupt


def name_plugin(reference: str, folder: Path, slot: str = "") -> plugins.Plugin:
    """Import what the user has named. A relative path starts at `folder`."""
    place, _, function = reference.rpartition(":")
    if not (place and function.isidentifier()):
        raise InputError(f"{reference!r} names no function; write file.py:function or package.module:function.")
    code = find_code(place, folder, slot)
    plugin = plugins.Plugin(f"{Path(place).name}:{function}", digest(code, function), code, slot)
    plugins.admit([plugin])
    traits = traits_of(plugins.load(plugin.digest))
    for warning in doubts(code, function):
        _say_once(warning)
    return replace(plugin, traits=traits)


@cache
def _say_once(warning: str) -> None:
    print(warning, file=sys.stderr)


def find_code(place: str, folder: Path, slot: str = "") -> plugins.Code:
    """Code that extends `sys.path` is imported first, since only then can the modules there be found."""
    first = bundle(place, folder)
    if not any(CHANGES_PATH.search(file.text) for file in first.files.values()):
        return first
    with suppress(Exception, SystemExit), quit_as_interrupt():  # loading a plugin from it will say so
        plugins.import_code(first, slot)
    code = bundle(place, folder)
    return replace(code, hidden=tuple(sorted({*first.hidden, *code.files.keys() - first.files.keys()})))
