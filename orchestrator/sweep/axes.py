"""A grid's axes, listed or drawn, and the points that they make."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gensweep.format.settings import SEEDS
from gensweep.worker.config import OFFERED
from gensweep.worker.plugins import Plugin


@dataclass(frozen=True)
class Axis:
    """The values that a setting takes in turn."""

    values: tuple[Any, ...]


@dataclass(frozen=True)
class Draws(Axis):
    """A sampled axis. All of a grid's take their values together: the first of each, then the second, and so on."""

    is_range: bool  # and no choice


Grid = Mapping[str, Any]  # setting -> its value, or an Axis


def axis_keys(grid: Grid) -> list[str]:
    """In the order written, with seeds last."""
    keys = sorted(grid, key=lambda key: (key in SEEDS, key == "seed"))
    return [key for key in keys if isinstance(grid[key], Axis)]


def sampled_keys(grid: Grid) -> list[str]:
    return [key for key, value in grid.items() if isinstance(value, Draws)]


def count_points(grid: Grid) -> int:
    return math.prod(len(grid[keys[0]].values) for keys in _crossed(grid))


def points(grid: Grid) -> Iterator[dict[str, Any]]:
    """Every combination, with the last axis changing fastest."""
    crossed = _crossed(grid)
    keys = list(itertools.chain(*crossed))
    for rows in itertools.product(*(zip(*(grid[key].values for key in each), strict=True) for each in crossed)):
        yield {**grid, **dict(zip(keys, itertools.chain(*rows), strict=True))}


def plugins_of(grid: Grid) -> Iterator[tuple[str, Plugin]]:
    """The user's plugins, each with what its settings start with: `model`, say, or a measure's name."""
    for key in (*OFFERED, "measures"):
        for value in grid[key].values if isinstance(grid.get(key), Axis) else [grid.get(key)]:
            for plugin in value if isinstance(value, tuple) else [value]:
                if isinstance(plugin, Plugin):
                    yield plugin.function if key == "measures" else key, plugin


def _crossed(grid: Grid) -> list[list[str]]:
    """What is crossed: the sampled axes as one, outermost so that more samples come last, and each of the others."""
    sampled = sampled_keys(grid)
    listed = [[key] for key in axis_keys(grid) if key not in sampled]
    return [sampled, *listed] if sampled else listed
