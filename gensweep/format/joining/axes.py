"""The settings that become axes of a group because the stores that share its name differ in them."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from gensweep.format.settings import AT_DEFAULT, LATER_SETTINGS, SEEDS

Settings = Mapping[str, Any]
_NO_EFFECT = object()  # as momentum has under Adam


def added_axes(parts: Sequence[Sequence[Settings]], axes: Sequence[str], is_imported: bool) -> list[str]:
    """`parts` are the settings of the group's runs in each store, and `axes` those that any of them declares.

    Without these axes, runs of different configurations would pass for repeats of one.
    """
    runs = [settings for part in parts for settings in part]
    added = []
    for name in dict.fromkeys(name for settings in runs for name in settings):
        if name in (*axes, *SEEDS, AT_DEFAULT) or not _varies(name, runs, is_imported):
            continue
        # One that varies within a store may only go with an axis, as `init` does with `model`.
        is_fixed_in_each = not any(_varies(name, part, is_imported) for part in parts)
        if is_fixed_in_each or not _goes_with(axes, name, runs, is_imported):
            added.append(name)
    return added


def _goes_with(axes: Sequence[str], name: str, runs: Sequence[Settings], is_imported: bool) -> bool:
    """Whether runs that agree in the axes agree in this setting too."""
    cells = defaultdict(list)
    for settings in runs:
        cells[tuple(_value(axis, settings, is_imported) for axis in axes)].append(settings)
    return not any(_varies(name, cell, is_imported) for cell in cells.values())


def _varies(name: str, runs: Sequence[Settings], is_imported: bool) -> bool:
    return len({_value(name, settings, is_imported) for settings in runs} - {_NO_EFFECT}) > 1


def _value(name: str, settings: Settings, is_imported: bool) -> object:
    """What a run had of a setting, even if it leaves that out. None stands for a plugin's default."""
    if name in settings.get(AT_DEFAULT, ()):
        return None
    if name in settings:
        return json.dumps(settings[name]) if isinstance(settings[name], list | dict) else settings[name]
    if is_imported or ("." in name and f"{name.partition('.')[0]}.code" in settings):
        return None
    return LATER_SETTINGS[name] if name in LATER_SETTINGS and name != "sam_rho" else _NO_EFFECT
