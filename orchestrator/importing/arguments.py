"""The arguments of the functions that `import` is given, from --set and from a manifest's cells."""

import ast
import inspect
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from gensweep.analysis.sources.cells import is_missing, label, level
from gensweep.analysis.sources.columns import folded
from gensweep.errors import InputError
from gensweep.orchestrator.plugins.arguments import FIRST, SUPPLIED
from gensweep.worker.plugins import Plugin, load
from gensweep.worker.values import canonical

REQUIRED = inspect.Parameter.empty


class Arguments:
    """Of one plugin. Unlike in a sweep, every one is written `slot.NAME`, also `model.width`."""

    def __init__(self, plugin: Plugin) -> None:
        self.plugin, self.slot = plugin, plugin.slot
        every = inspect.signature(load(plugin.digest)).parameters.values()
        named = [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        self._reserved = ("code", *SUPPLIED.get(self.slot, ()))
        settings = (each for each in named[len(FIRST[self.slot]) :] if each.name not in self._reserved)
        self.defaults = {each.name: each.default for each in settings}
        self._takes_any = any(each.kind is each.VAR_KEYWORD for each in every)

    def find(self, name: str) -> str | None:
        """The argument of that name, in any letter case."""
        return name if name in self.defaults else next((a for a in self.defaults if folded(a) == folded(name)), None)

    def key(self, name: str, origin: str) -> str:
        if name in self._reserved:
            raise InputError(f"{origin}: gensweep itself gives {self.plugin} its `{name}`; rename the argument.")
        if not (self.find(name) or self._takes_any):
            known = f"it takes {', '.join(self.defaults)}" if self.defaults else "it takes none"
            raise InputError(f"{origin}: {self.plugin} has no argument `{name}` ({known}); add it, or rename this.")
        return f"{self.slot}.{self.find(name) or name}"

    def bind(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        """The plugin's settings, from those of `cells` that are its own. An empty cell leaves the default."""
        # Spelt out, so that writing a default down makes no new run.
        bound = {name: canonical(default) for name, default in self.defaults.items() if _is_plain(default)}
        for key, cell in cells.items():
            slot, _, name = key.partition(".")
            if slot == self.slot and name and label(cell):
                bound[name] = _argument(cell, self.defaults.get(name), key)
        if missing := [name for name, default in self.defaults.items() if default is REQUIRED and name not in bound]:
            key = f"{self.slot}.{missing[0]}"
            raise InputError(f"{self.plugin} needs `{missing[0]}`; give it in a column {key}, or with --set {key}=V.")
        return {f"{self.slot}.{name}": value for name, value in bound.items()} | {
            self.slot: self.plugin.name,
            f"{self.slot}.code": self.plugin.digest,
        }


def argument_key(written: str, functions: Mapping[str, Arguments], origin: str) -> str:
    slot, _, name = written.partition(".")
    if not name or slot not in functions:
        keys = " or ".join(f"{slot}.NAME" for slot in functions)
        raise InputError(f"{origin}: only your own functions take arguments here; write {keys}.")
    return functions[slot].key(name, origin)


def read_changes(changes: Sequence[str], functions: Mapping[str, Arguments]) -> dict[str, str]:
    """The text of each --set, by its key."""
    texts: dict[str, str] = {}
    for change in changes:
        written, _, text = (part.strip() for part in change.partition("="))
        if not text:
            raise InputError(f"--set {change!r}: there is no value; write KEY=VALUE, as in model.width=64.")
        if (key := argument_key(written, functions, f"--set {change!r}")) in texts:
            raise InputError(f"--set {change!r}: an earlier --set gives this too; keep one.")
        texts[key] = text
    return texts


def value_of(cell: Any) -> Any:
    """A cell as a number, a truth value, a list or text, whatever the other rows hold. 8.0 is 8."""
    text = label(cell)
    if isinstance(number := level(cell), float) and math.isfinite(number):
        return int(text) if text.isdecimal() else canonical(number)  # a 63-bit seed does not fit a float
    if text.startswith(("[", "(")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return canonical(json.loads(json.dumps(parse(text), allow_nan=False)))
    return {"true": True, "false": False, "": None}.get(text.lower(), text)


def _argument(cell: Any, default: Any, key: str) -> Any:
    if isinstance(default, str):
        return label(cell)  # such as "none", or "101"
    if label(cell) in ("None", "null"):
        return None
    value = value_of(cell)
    is_number = isinstance(default, int | float)  # bool too, and to a function any word is true
    if isinstance(value, str) and (is_number or isinstance(level(cell), float) or isinstance(default, list | tuple)):
        hint = "empty the cell for the default" if is_missing(cell) else "write it as Python would"
        raise InputError(f"{key} is {value!r}, where its default is {default!r}; {hint}.")
    return value


def _is_plain(value: Any) -> bool:
    """Whether JSON can hold it, and a function gets it back as it was."""
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value))
