"""Each group's settings and axes -> the runs of a sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gensweep.errors import InputError
from gensweep.format.settings import AT_DEFAULT, SAMPLED, SEEDS
from gensweep.format.snapshots import FINAL
from gensweep.orchestrator.plugins.arguments import bind, lists_at_default
from gensweep.orchestrator.sweep.axes import Grid, axis_keys, plugins_of, points, sampled_keys
from gensweep.orchestrator.sweep.exclusions import Exclusion
from gensweep.orchestrator.sweep.listed import varying_keys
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
    axes: dict[str, list[str]]  # group -> its hyper-parameters, and a SAMPLED entry for each to bin; never a seed
    runs: tuple[Run, ...]
    plugins: tuple[Plugin, ...] = ()  # the user's own
    notes: tuple[str, ...] = ()  # on what may not mean what its writer thinks
    excluded_by: frozenset[str] = frozenset()  # the keys that `exclude` names
    sampled_groups: frozenset[str] = frozenset()  # those that `samples` enlarges


@dataclass(frozen=True)
class Group:
    """What a sweep file says of one group."""

    grid: Grid
    listed: Sequence[Grid] = ()  # its `runs`, each with all its settings
    only_listed: bool = False  # the grid has no axes, and so no run of its own
    exclusions: Sequence[Exclusion] = ()

    @property
    def grids(self) -> Sequence[Grid]:
        return self.listed if self.only_listed else [self.grid, *self.listed]


def expand(name: str, groups: Mapping[str, Group], origin: str) -> Sweep:
    """Every combination of each group's axes, in the order written, with seeds innermost; then its listed runs."""
    runs = {group: _runs(group, each) for group, each in groups.items()}
    if not any(runs.values()):
        raise InputError(f"{origin}: `exclude` leaves out every run; remove an entry, or add a setting to narrow it.")
    grids = [grid for group in groups.values() for grid in group.grids]
    return Sweep(
        name=name,
        axes={group: _axes(groups[group], its_runs) for group, its_runs in runs.items() if its_runs},
        runs=tuple(run for its_runs in runs.values() for run in its_runs),
        plugins=tuple({plugin: None for grid in grids for _, plugin in plugins_of(grid)}),
        notes=tuple(f"`exclude` leaves out every run of the group {group}." for group in runs if not runs[group]),
        excluded_by=frozenset(key for group in groups.values() for each in group.exclusions for key in each.values),
        sampled_groups=frozenset(group for group, each in groups.items() if sampled_keys(each.grid)),
    )


def check_size(count: int, origin: str, is_all: bool = True) -> None:
    if count > MAX_RUNS:
        raise InputError(
            f"{origin}: this sweep has {'' if is_all else 'at least '}{count:,} runs, over the limit of {MAX_RUNS:,}; "
            "shorten an axis, draw fewer samples, or split it up."
        )


def measure_requests(grid: Grid) -> tuple[MeasureRequest, ...]:
    """Every measure of a grid of measure settings, under each of them that it reads."""
    found: list[MeasureRequest] = []
    for point in points(grid):
        named = point.pop("measures", THESIS_MEASURES)
        built_in = {key: value for key, value in point.items() if not is_own(key)}
        found += requests(MeasureConfig(tuple(name for name in named if isinstance(name, str)), **built_in))
        for plugin in (plugin for plugin in named if isinstance(plugin, Plugin)):
            settings = bind(plugin, plugin.function, point)
            for key in lists_at_default(plugin, plugin.function, settings):
                del settings[key]
            found.append(request(plugin.function, {key.partition(".")[2]: value for key, value in settings.items()}))
    return tuple(dict.fromkeys(found))


def _axes(group: Group, runs: Sequence[Run]) -> list[str]:
    """The grid's axes, and the settings in which listed runs differ."""
    keys = [key for key in axis_keys(group.grid) if key not in SEEDS]
    sampled = [key for key in sampled_keys(group.grid) if group.grid[key].is_range]
    if group.listed:
        first, *others = group.grids
        written = {key: None for grid in group.grids for key in grid if key not in SEEDS}
        listed = [key for key in written if any(grid.get(key) != first.get(key) for grid in others)]
        varying, scattered = varying_keys(listed, [run.config for run in runs])
        sampled += [key for key in scattered if key not in keys]
        keys += [key for key in varying if key not in keys]
    return keys + [SAMPLED + key for key in sampled]


def _runs(name: str, group: Group) -> list[Run]:
    """Points that differ only in how they are measured, or in a setting with no effect, are one run."""
    plugins = {plugin: None for grid in group.grids for _, plugin in plugins_of(grid)}
    own_measures = [plugin for plugin in plugins if not plugin.slot]
    slots = {plugin.slot for plugin in plugins}
    if clash := next((plugin for plugin in own_measures if plugin.function in slots), None):
        raise InputError(f"The measure {clash} would share its keys with your own {clash.function}; rename it.")
    measuring = [key for key in group.grid if not shapes_weights(key, own_measures)]
    measures = measure_requests({key: group.grid[key] for key in measuring if key not in TIME_KEYS})
    snapshots, measure_at = _times(name, group.grid)
    configs: dict[str, RunConfig] = {}
    for grid in group.grids:
        exclusions = group.exclusions if grid is group.grid else ()  # a run that is listed is wanted
        for point in points({key: value for key, value in grid.items() if key not in measuring}):
            # Before the checks, so that a combination that would be refused can be left out. Every entry is asked.
            if not [each for each in exclusions if each.leaves_out(name, point)]:
                config = _config(point)
                configs.setdefault(config.run_id, config)
    return [Run(config, name, for_network(measures, config), snapshots, measure_at) for config in configs.values()]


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
