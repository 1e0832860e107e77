"""Each group's settings and axes -> the runs of a sweep."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gensweep.errors import InputError
from gensweep.format.settings import AT_DEFAULT, SEEDS
from gensweep.format.snapshots import FINAL
from gensweep.orchestrator.plugins.arguments import bind, lists_at_default
from gensweep.orchestrator.sweep.ranges import check_together
from gensweep.orchestrator.sweep.settings import RUN_SETTINGS, is_own, shapes_weights
from gensweep.orchestrator.sweep.times import EVERY_SNAPSHOT, TIME_KEYS, Times, spelt_out
from gensweep.worker.config import OFFERED, THESIS_MEASURES, MeasureRequest, Run, RunConfig
from gensweep.worker.measures import MeasureConfig
from gensweep.worker.measures.choosing import for_network, request, requests
from gensweep.worker.plugins import Plugin
from gensweep.worker.training.schedule import own_schedule

MAX_RUNS = 100_000


@dataclass(frozen=True)
class Sweep:
    """A checked, expanded sweep. A run that two groups share is listed once for each."""

    name: str
    axes: dict[str, list[str]]  # group -> its grid keys; never a seed
    runs: tuple[Run, ...]
    plugins: tuple[Plugin, ...] = ()  # the user's own
    notes: tuple[str, ...] = ()  # on what may not mean what its writer thinks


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
        axes={group: [key for key in keys if key not in SEEDS] for group, keys in axes.items()},
        runs=tuple(run for group, grid in grids.items() for run in _runs(group, grid)),
        plugins=tuple({plugin: None for grid in grids.values() for _, plugin in plugins_of(grid)}),
    )


def plugins_of(grid: Grid) -> Iterator[tuple[str, Plugin]]:
    """The user's plugins, each with what its settings start with: `model`, say, or a measure's name."""
    for key in (*OFFERED, "measures"):
        for value in grid[key].values if isinstance(grid.get(key), Axis) else [grid.get(key)]:
            for plugin in value if isinstance(value, tuple) else [value]:
                if isinstance(plugin, Plugin):
                    yield plugin.function if key == "measures" else key, plugin


def measure_requests(grid: Grid) -> tuple[MeasureRequest, ...]:
    """Every measure of a grid of measure settings, under each of them that it reads."""
    found: list[MeasureRequest] = []
    for point in _points(grid):
        named = point.pop("measures", THESIS_MEASURES)
        built_in = {key: value for key, value in point.items() if not is_own(key)}
        found += requests(MeasureConfig(tuple(name for name in named if isinstance(name, str)), **built_in))
        for plugin in (plugin for plugin in named if isinstance(plugin, Plugin)):
            settings = bind(plugin, plugin.function, point)
            for key in lists_at_default(plugin, plugin.function, settings):
                del settings[key]
            found.append(request(plugin.function, {key.partition(".")[2]: value for key, value in settings.items()}))
    return tuple(dict.fromkeys(found))


def _axes(grid: Grid) -> dict[str, tuple[Any, ...]]:
    keys = sorted(grid, key=lambda key: (key in SEEDS, key == "seed"))
    return {key: grid[key].values for key in keys if isinstance(grid[key], Axis)}


def _points(grid: Grid) -> list[dict[str, Any]]:
    axes = _axes(grid)
    return [{**grid, **dict(zip(axes, values, strict=True))} for values in itertools.product(*axes.values())]


def _runs(group: str, grid: Grid) -> list[Run]:
    """Points that differ only in how they are measured, or in a setting with no effect, are one run."""
    own_measures = [plugin for _, plugin in plugins_of(grid) if not plugin.slot]
    slots = {plugin.slot for _, plugin in plugins_of(grid)}
    if clash := next((plugin for plugin in own_measures if plugin.function in slots), None):
        raise InputError(f"The measure {clash} would share its keys with your own {clash.function}; rename it.")
    training = {key: value for key, value in grid.items() if shapes_weights(key, own_measures)}
    measures = measure_requests({key: value for key, value in grid.items() if key not in (*training, *TIME_KEYS)})
    snapshots, measure_at = _times(group, grid)
    configs: dict[str, RunConfig] = {}
    for config in map(_config, _points(training)):
        configs.setdefault(config.run_id, config)
    return [Run(config, group, for_network(measures, config), snapshots, measure_at) for config in configs.values()]


def _times(group: str, grid: Grid) -> tuple[Times, Times]:
    asked = grid.get("measure_at", (FINAL,))
    snapshots, measure_at = spelt_out(grid.get("snapshots", ()), asked)
    if EVERY_SNAPSHOT in asked and not snapshots:
        raise InputError(
            f"`measure_at` is snapshots, but the group {group} has none; add `snapshots: log` or "
            "`snapshots: [1, 2, 5]` beside it, or set `measure_at: log`."
        )
    return snapshots, measure_at


def _config(point: dict[str, Any]) -> RunConfig:
    own = {slot: plugin for slot in OFFERED if isinstance(plugin := point.get(slot), Plugin)}
    bound: dict[str, Any] = {}
    at_default: list[str] = []
    for slot, plugin in own.items():
        settings = bind(plugin, slot, point)
        bound |= settings
        at_default += lists_at_default(plugin, slot, settings)
    if at_default:
        bound[AT_DEFAULT] = sorted(at_default)
    built_in = {key: value for key, value in point.items() if key in RUN_SETTINGS}
    built_in.update({slot: plugin.name for slot, plugin in own.items()})
    config = RunConfig(**built_in, own=tuple(sorted(bound.items())))
    check_together(config)
    _check_combination(config)
    if "schedule" in own:
        own_schedule(config)  # which refuses a bad factor
    return config


def _check_combination(config: RunConfig) -> None:
    """Refuses settings that would be ignored."""
    if config.bias and config.arguments("model"):
        raise InputError(
            f"`bias` is for the built-in networks, and {config.model} would ignore it; set bias to false, and if your "
            "function has such an argument, set `model.bias`."
        )
    if config.objective and config.views > 1:
        raise InputError(
            f"The objective {config.objective} calls the network itself, and would ignore `views`; set views to 1, "
            "with `augment: true` for crops and flips."
        )
    if config.label_smoothing and config.objective:
        raise InputError(
            f"The objective {config.objective} would ignore `label_smoothing`; set that to 0, and smooth in the "
            "objective."
        )
    if config.label_smoothing and config.loss != "cross_entropy":
        raise InputError(f"`label_smoothing` is for cross_entropy, and the loss is {config.loss}; set it to 0.")
