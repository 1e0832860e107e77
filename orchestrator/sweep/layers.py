"""Lays a sweep's sections over one another: base, grid, group, then --set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gensweep.orchestrator.plugins.interference import interferences
from gensweep.orchestrator.sweep.axes import Grid, count_points, plugins_of, sampled_keys
from gensweep.orchestrator.sweep.distributions import (
    describe_repeats,
    dimensions_of,
    distributions_of,
    drawn,
    ranges_that_may_be_fractions,
)
from gensweep.orchestrator.sweep.document import Node
from gensweep.orchestrator.sweep.exclusions import Exclusion, check_used
from gensweep.orchestrator.sweep.grid import Group, Sweep, check_size, expand
from gensweep.orchestrator.sweep.listed import completed, describe_defaults, training_axes
from gensweep.orchestrator.sweep.lists import Plugins, axes_that_may_be_lists, may_be_axis, with_lists_read


class Samples(NamedTuple):
    draws: int
    node: Node


@dataclass(frozen=True)
class Layer:
    """What the top level, a group or --set says."""

    grid: Grid
    samples: Samples | None = None
    listed: Sequence[Grid] = ()
    exclusions: Sequence[Exclusion] = ()


@dataclass(frozen=True)
class Layers:
    base: Grid
    shared: Layer  # its grid includes `base`
    groups: dict[str, Layer]
    changes: Layer

    def grid_of(self, group: Layer) -> Grid:
        return overlay(self.shared.grid, group.grid, self.changes.grid)

    def grids(self) -> Iterator[Grid]:
        """All that may name a plugin."""
        yield from map(self.grid_of, self.groups.values())
        for layer in (self.shared, *self.groups.values()):
            yield from layer.listed


def overlay(*layers: Grid) -> dict[str, Any]:
    """Later layers win. An axis stands where its setting first became one, so that runs come in the order written."""
    grid: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if not may_be_axis(grid.get(key)):
                grid.pop(key, None)
            grid[key] = value
    return grid


def make_sweep(name: str, layers: Layers, origin: str) -> Sweep:
    _check_samples_are_used(layers)
    plugins = list({found: None for grid in layers.grids() for found in plugins_of(grid)})
    groups, notes, count = {}, [], 0
    for group_name, own in layers.groups.items():
        group = groups[group_name] = _group(layers, own, plugins)
        count += sum(map(count_points, group.grids))
        if group.listed or sampled_keys(group.grid):  # these take time, so stop before the next group
            check_size(count, origin, is_all=len(groups) == len(layers.groups))
        grid = layers.grid_of(own)
        notes += [*axes_that_may_be_lists(grid, plugins), *ranges_that_may_be_fractions(grid, plugins)]
        notes += [*describe_repeats(group.grid), *describe_defaults(group.listed, group.grid)]
    check_size(count, origin)
    sweep = expand(name, groups, origin)
    notes += [*sweep.notes, *_check_exclusions(layers)]
    return replace(sweep, notes=(*dict.fromkeys(notes), *interferences(sweep.plugins)))


def _group(layers: Layers, own: Layer, plugins: Plugins) -> Group:
    shared, changes = layers.shared, layers.changes
    grid = with_lists_read(layers.grid_of(own), plugins)
    samples = changes.samples or own.samples or shared.samples
    dimensions = dimensions_of([shared.grid, changes.grid], own.grid)
    grid = drawn(grid, dimensions, samples.draws if samples else None, plugins)

    # As over the shared grid, what a group fixes wins over the shared runs.
    fixed = [key for key, value in own.grid.items() if not may_be_axis(value)]
    entries = [{key: value for key, value in entry.items() if key not in fixed} for entry in shared.listed]
    listed = [completed(entry, grid, layers.base, changes.grid) for entry in (*entries, *own.listed)]
    return Group(
        grid,
        [with_lists_read(each, plugins) for each in listed],
        only_listed=bool(listed) and not training_axes(shared.grid) and not training_axes(own.grid),
        exclusions=[*shared.exclusions, *own.exclusions],
    )


def _check_samples_are_used(layers: Layers) -> None:
    """It may stay where --set fixes the last distribution."""
    every = [layers.shared, *layers.groups.values(), layers.changes]
    if not any(distributions_of(layer.grid) for layer in every):
        for samples in (layer.samples for layer in every if layer.samples):
            raise samples.node.error(
                "no axis is a distribution, so there is nothing to draw; "
                "write one under `grid:`, as in `lr: {log_uniform: [1e-4, 0.1]}`, or remove `samples`."
            )


def _check_exclusions(layers: Layers) -> Iterator[str]:
    written = [layers.shared, *layers.groups.values()]
    unsettled = {*layers.changes.grid, *(key for layer in written for key in distributions_of(layer.grid))}
    for layer in written:
        for exclusion in layer.exclusions:
            yield from check_used(exclusion, unsettled)
