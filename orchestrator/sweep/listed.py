"""`runs`: configurations that are listed by hand, beside those of a grid."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from gensweep.format.settings import SEEDS
from gensweep.orchestrator.sweep.axes import Grid
from gensweep.orchestrator.sweep.document import Node
from gensweep.orchestrator.sweep.exclusions import read_settings_list
from gensweep.orchestrator.sweep.lists import OwnList, may_be_axis
from gensweep.orchestrator.sweep.settings import is_own, read_value, shapes_weights
from gensweep.worker.config import RunConfig


def read_listed(node: Node | None) -> list[Grid]:
    items = [entries for _, entries in read_settings_list(node)]
    if node and not items:
        raise node.error("this lists no runs; add one, as in `- {lr: 0.1, width: 8}`, or remove the key.")
    return [{key: _read(key, entry) for key, entry in entries.items()} for entries in items]


def training_axes(grid: Grid) -> list[str]:
    """Those that make configurations. The others make repeats, or measures."""
    return [key for key, value in grid.items() if may_be_axis(value) and shapes_weights(key) and key not in SEEDS]


def completed(entry: Grid, grid: Grid, base: Grid, changes: Grid) -> Grid:
    """A listed run has the group's settings, with `base` or the default in place of each axis. --set wins over all."""
    axes = [key for key in training_axes(grid) if key not in changes]
    kept = {key: value for key, value in grid.items() if key not in axes}
    own = {key: base[key] for key in axes if key in base} | dict(entry)
    return kept | {key: value for key, value in own.items() if key not in changes}


def describe_defaults(listed: Sequence[Grid], grid: Grid) -> Iterator[str]:
    """Whoever expected the listed runs to be crossed with the grid must hear that they are not."""
    if keys := [key for key in training_axes(grid) if any(key not in each for each in listed)]:
        yield (
            f"`runs` are not crossed with the grid, so one that does not give {' or '.join(keys)} has the default; "
            "to choose another value, give it in the run or in `base`."
        )


def varying_keys(keys: Sequence[str], configs: Sequence[RunConfig]) -> tuple[list[str], list[str]]:
    """Those of the keys that vary where they have an effect, and those among them whose values seldom recur."""
    without_seeds = ({key: value for key, value in each.settings().items() if key not in SEEDS} for each in configs)
    distinct = {repr(each): each for each in without_seeds}.values()
    counts = {key: _count_values(key, distinct) for key in keys}
    varying = [key for key in keys if len(counts[key]) > 1]
    return varying, [key for key in varying if 2 * list(counts[key].values()).count(1) > counts[key].total()]


def _count_values(key: str, settings: Collection[dict[str, Any]]) -> Counter[str]:
    """A run that lacks a plugin's setting has its default, if it has that plugin."""
    code = f"{key.partition('.')[0]}.code"
    plugins = {each.get(code) for each in settings if key in each and is_own(key)}
    return Counter(repr(each.get(key)) for each in settings if key in each or each.get(code) in plugins)


def _read(key: str, node: Node) -> object:
    if node.is_list and is_own(key):
        return OwnList(node, may_be_axis=False)
    if node.is_list or node.is_mapping:
        raise node.error("a listed run has one value of a setting; list a run for each, or use `grid:`.")
    return read_value(key, node)
