"""Is a list that a sweep gives for an own setting an axis, or one value? The function's default tells."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gensweep.orchestrator.plugins.arguments import default_of, takes
from gensweep.orchestrator.sweep.axes import Axis, Grid, plugins_of
from gensweep.orchestrator.sweep.document import Node
from gensweep.orchestrator.sweep.settings import read_axis, read_value
from gensweep.worker.plugins import Plugin

AXIS_UNDER_GRID = "a list of values is an axis; move it under `grid:`"
# Pairs for torch's optimisers, which a function may pass on without a default of its own.
_PAIRS = ("optimizer.betas", "optimizer.etas", "optimizer.step_sizes")

Plugins = Sequence[tuple[str, Plugin]]


@dataclass(frozen=True)
class OwnList:
    """A list that is read once its group's plugins are known."""

    node: Node
    may_be_axis: bool  # under `grid:` or in --set


def may_be_axis(value: object) -> bool:
    return isinstance(value, Axis) or (isinstance(value, OwnList) and value.may_be_axis)


def with_lists_read(grid: Grid, of_all_groups: Plugins) -> Grid:
    plugins = list(plugins_of(grid))
    return {
        key: _read(key, value, defaults_of(key, plugins) or defaults_of(key, of_all_groups))
        if isinstance(value, OwnList)
        else value
        for key, value in grid.items()
    }


def axes_that_may_be_lists(grid: Grid, of_all_groups: Plugins) -> Iterator[str]:
    """A note for each axis of plain values whose setting has a list for its default."""
    for key, written in grid.items():
        if isinstance(written, OwnList) and written.may_be_axis:
            value, defaults = read_value(key, written.node), defaults_of(key, list(plugins_of(grid)) or of_all_groups)
            if _is_always_axis(key, value) and any(map(_depth, defaults)):
                listed = json.dumps(value)
                yield f"{key}={listed} is an axis, with a run for each item; for one list, write [{listed}]."


def _is_always_axis(key: str, value: object) -> bool:
    """`kernel: [3, 5]` is one, though the default be (3, 3). But no optimiser takes one number for its `betas`."""
    return _depth(value) == 1 and not key.startswith("optimizer.")


def defaults_of(key: str, plugins: Plugins) -> list[Any]:
    """One for each plugin that takes the setting."""
    slot, _, name = key.partition(".")
    found = [
        default_of(plugin, slot, name) for its_slot, plugin in plugins if its_slot == slot and takes(plugin, slot, name)
    ]
    return [() if default is None and key in _PAIRS else default for default in found]


def _read(key: str, written: OwnList, defaults: list[Any]) -> Any:
    node = written.node
    single = [default for default in defaults if isinstance(default, int | float | str)]
    value = read_value(key, node)
    if not written.may_be_axis:
        if single:
            raise node.error(
                f"the default is {single[0]!r}, so {AXIS_UNDER_GRID}, where [[1, 2]] gives a list as one value."
            )
        return value
    if _is_always_axis(key, value) or all(_depth(value) > _depth(default) for default in defaults):
        return Axis(read_axis(key, node))
    if single:
        raise node.error(
            "this list is one value for one plugin and an axis for another; give each plugin a group of its own."
        )
    return value


def _depth(value: object) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list | tuple) else 0
