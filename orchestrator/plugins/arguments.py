"""A plugin's settings, from its function's arguments. A sweep gives them as `model.NAME`, or `MEASURE.NAME`."""

import inspect
import json
import math
from collections.abc import Mapping
from functools import cache
from typing import Any

from gensweep.errors import InputError
from gensweep.worker import plugins
from gensweep.worker.config import OFFERED, RunConfig
from gensweep.worker.plugins import Plugin
from gensweep.worker.values import Value, as_tuples, canonical

# What a plugin is called with, besides its settings: first these, in this order,
FIRST = {
    "dataset": (),
    "model": (),
    "optimizer": ("the weights",),
    "loss": ("the outputs", "the targets"),
    "objective": ("the network", "the inputs", "the targets"),
    "schedule": (),
    "": ("the run",),  # a measure
}
# and then those of these that it names.
SUPPLIED = {
    "dataset": ("data",),
    "model": ("shape", "classes"),
    "optimizer": ("lr",),
    "objective": ("loss",),
    "schedule": ("epoch", "max_epochs"),
}
NOT_TO_IGNORE = ("dropout", "momentum", "weight_decay")
REQUIRED = inspect.Parameter.empty


def takes(plugin: Plugin, slot: str, name: str) -> bool:
    """Whether `slot.name` is a setting of the plugin. A measure's slot is its name."""
    defaults, takes_any = _signature(plugin, plugin.slot)
    is_reserved = name in ("code", *SUPPLIED.get(plugin.slot, ()), *OFFERED.get(slot, ()))
    return not is_reserved and (takes_any or name in defaults)


def keys(plugin: Plugin, slot: str) -> list[str]:
    return [_key(slot, name) for name in _signature(plugin, plugin.slot)[0]]


def default_of(plugin: Plugin, slot: str, name: str) -> Any:
    """None if the argument has no default."""
    default = _signature(plugin, plugin.slot)[0].get(name)
    return None if default is REQUIRED else default


def lists_at_default(plugin: Plugin, slot: str, settings: Mapping[str, Value]) -> list[str]:
    """The keys of the lists that only repeat a default. Unlike other defaults, they are no part of an id."""
    return [
        key
        for key, value in settings.items()
        if isinstance(value, tuple) and _spelt(value) == _spelt(default_of(plugin, slot, key.partition(".")[2]))
    ]


def bind(plugin: Plugin, slot: str, point: Mapping[str, Any]) -> dict[str, Value]:
    """The plugin's digest and every setting that it is called with, by their keys in a sweep."""
    defaults = {_key(slot, name): default for name, default in _signature(plugin, plugin.slot)[0].items()}
    given = {
        key: as_tuples(plugins.like_default(value, defaults.get(key)))
        for key, value in point.items()
        if key in defaults or (key.startswith(f"{slot}.") and takes(plugin, slot, key.partition(".")[2]))
    }
    for name in OFFERED.get(slot, ()):
        if defaults.get(name) is REQUIRED:
            defaults[name] = getattr(RunConfig, name)
        elif name in NOT_TO_IGNORE and name not in defaults and point.get(name):
            raise InputError(f"{plugin} has no argument `{name}`, and would ignore it; add one, or set {name} to 0.")
    if missing := [key for key, default in defaults.items() if default is REQUIRED and key not in given]:
        raise InputError(f"{plugin} needs {' and '.join(missing)}; set it, or give its argument a default.")
    # Spelt out, so that writing a default down makes no new run.
    plain = {key: default for key, default in defaults.items() if _is_plain(default)}
    return plain | given | {f"{slot}.code": plugin.digest}


def _key(slot: str, name: str) -> str:
    return name if name in OFFERED.get(slot, ()) else f"{slot}.{name}"


def _spelt(value: object) -> str | None:
    """As JSON, in which true is not 1. None if no sweep can write it."""
    try:
        return json.dumps(canonical(value))
    except TypeError:
        return None


def _is_plain(value: object) -> bool:
    return value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value))


@cache
def _signature(plugin: Plugin, slot: str) -> tuple[dict[str, Any], bool]:
    """The defaults of the arguments that are settings, and whether it takes any others."""
    arguments = list(inspect.signature(plugins.load(plugin.digest)).parameters.values())
    for place, what in zip(("first", "second", "third"), FIRST[slot], strict=False):
        if not arguments or arguments[0].kind in (arguments[0].KEYWORD_ONLY, arguments[0].VAR_KEYWORD):
            raise InputError(f"{plugin} has no {place} argument for {what}; add one.")
        if arguments[0].kind is not arguments[0].VAR_POSITIONAL:
            del arguments[0]
    named = {a.name: a.default for a in arguments if a.kind in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY)}
    if slot == "optimizer" and "lr" not in named:
        raise InputError(f"{plugin} has no argument `lr`, and would ignore the learning rate; add one.")
    if "code" in named:
        raise InputError(f"{plugin} has an argument `code`, which is the name of its digest; rename it.")
    defaults = {name: default for name, default in named.items() if name not in SUPPLIED.get(slot, ())}
    return defaults, any(a.kind is a.VAR_KEYWORD for a in arguments)
