"""Is a list that a sweep gives for an own setting an axis, or one value? The function's default tells."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.parts.arguments import default_of, takes
from orchestrator.sweep.document import Node
from orchestrator.sweep.grid import Axis, Grid, own_parts
from orchestrator.sweep.settings import read_axis, read_value
from worker.parts import Part

AXIS_UNDER_GRID = "a list of values is an axis; move it under `grid:`"
# Pairs for torch's optimisers, which a function may pass on without a default of its own.
_PAIRS = ("optimizer.betas", "optimizer.etas", "optimizer.step_sizes")

Parts = Sequence[tuple[str, Part]]


@dataclass(frozen=True)
class OwnList:
    """A list that is read once its group's parts are known."""

    node: Node
    may_be_axis: bool  # under `grid:` or in --set


def with_lists_read(grid: Grid, of_all_groups: Parts) -> Grid:
    parts = list(own_parts(grid))
    return {
        key: _read(key, value, _defaults(key, parts) or _defaults(key, of_all_groups))
        if isinstance(value, OwnList)
        else value
        for key, value in grid.items()
    }


def lists_that_are_no_axes(written: Grid, read: Grid) -> Iterator[str]:
    """A note for each, since the same words are an axis for any other setting."""
    for key, value in written.items():
        looks_like_axis = isinstance(value, OwnList) and value.may_be_axis and key not in _PAIRS
        if looks_like_axis and isinstance(read[key], tuple) and len(read[key]) > 1:
            listed = json.dumps(read[key])
            yield (
                f"{key}={listed} is one value and no axis, as its default is a tuple or list; [{listed}] says so. "
                "For a run with each item, give each a group."
            )


def _defaults(key: str, parts: Parts) -> list[Any]:
    """One for each part that takes the setting."""
    slot, _, name = key.partition(".")
    found = [default_of(part, slot, name) for its_slot, part in parts if its_slot == slot and takes(part, slot, name)]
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
    if all(_depth(value) > _depth(default) for default in defaults):
        return Axis(read_axis(key, node))
    if single:
        raise node.error(
            "this list is one value for one part and an axis for another; give each part a group of its own."
        )
    return value


def _depth(value: object) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list | tuple) else 0
