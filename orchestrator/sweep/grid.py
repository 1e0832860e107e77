"""Each group's settings and axes -> the runs of a sweep."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from orchestrator.sweep.settings import RUN_SETTINGS
from worker.config import MeasureConfig, MeasureRequest, Run, RunConfig
from worker.errors import InputError
from worker.measures import requests

MAX_RUNS = 100_000


@dataclass(frozen=True)
class Sweep:
    """A checked, expanded sweep. A run that two groups share is listed once for each."""

    name: str
    axes: dict[str, list[str]]  # group -> its grid keys; never seed
    runs: tuple[Run, ...]


@dataclass(frozen=True)
class Axis:
    """The values that a setting takes in turn."""

    values: tuple[Any, ...]


Grid = Mapping[str, Any]  # setting -> its value, or an Axis


def expand(name: str, grids: Mapping[str, Grid], origin: str) -> Sweep:
    """Every combination of each group's axes, in the order written, with seeds innermost."""
    axes = {group: _axes(grid) for group, grid in grids.items()}
    count = sum(math.prod(map(len, values.values())) for values in axes.values())
    if count > MAX_RUNS:
        raise InputError(
            f"{origin}: this sweep has {count:,} runs, over the limit of {MAX_RUNS:,}; shorten an axis or split it up."
        )
    return Sweep(
        name=name,
        axes={group: [key for key in keys if key != "seed"] for group, keys in axes.items()},
        runs=tuple(run for group, grid in grids.items() for run in _runs(group, grid)),
    )


def _axes(grid: Grid) -> dict[str, tuple[Any, ...]]:
    keys = sorted(grid, key=lambda key: key == "seed")
    return {key: grid[key].values for key in keys if isinstance(grid[key], Axis)}


def _points(grid: Grid) -> list[dict[str, Any]]:
    axes = _axes(grid)
    return [{**grid, **dict(zip(axes, values, strict=True))} for values in itertools.product(*axes.values())]


def _runs(group: str, grid: Grid) -> list[Run]:
    """Points that differ only in how they are measured, or in a setting with no effect, are one run."""
    training = {key: value for key, value in grid.items() if key in RUN_SETTINGS}
    measuring = {key: value for key, value in grid.items() if key not in RUN_SETTINGS}
    measures: dict[MeasureRequest, None] = {}
    for point in _points(measuring):
        measures |= dict.fromkeys(requests(MeasureConfig(**point)))
    configs: dict[str, RunConfig] = {}
    for point in _points(training):
        config = RunConfig(**point)
        configs.setdefault(config.run_id, config)
    merged = tuple(measures)
    return [Run(config, group, merged) for config in configs.values()]
