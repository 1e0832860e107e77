"""Finds a sweep, and reads its sections and --set."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from gensweep.errors import InputError
from gensweep.orchestrator.plugins.arguments import keys, takes
from gensweep.orchestrator.sweep.axes import Axis, Grid, plugins_of
from gensweep.orchestrator.sweep.distributions import KINDS, read_distribution, read_samples
from gensweep.orchestrator.sweep.document import Node, parse, quoted, unknown_key
from gensweep.orchestrator.sweep.exclusions import read_exclusions
from gensweep.orchestrator.sweep.grid import MAX_RUNS, Sweep
from gensweep.orchestrator.sweep.layers import Layer, Layers, Samples, make_sweep, overlay
from gensweep.orchestrator.sweep.listed import read_listed
from gensweep.orchestrator.sweep.lists import AXIS_UNDER_GRID, OwnList, with_lists_read
from gensweep.orchestrator.sweep.settings import SETTINGS, Keys, is_own, read_axis, read_value, shapes_weights
from gensweep.orchestrator.sweep.times import TIME_KEYS, read_times
from gensweep.worker.plugins import Plugin

MAX_BYTES = 1_000_000

_BUILTIN = Path(__file__).parent / "builtin"
_BESIDE_GRID = ("samples", "runs", "exclude")  # at the top level, or in a group
_SECTIONS = ("name", "base", "grid", "groups", "seeds", *_BESIDE_GRID)
_KEYS = [*SETTINGS, *TIME_KEYS]
_LISTS = ("measures", *TIME_KEYS)  # for which a list is one value
_NOT_IN_NAMES = '/\\:*?"<>|,'
_NAME_RULE = f"start with a letter or digit, end in neither a dot nor a space, and use none of {_NOT_IN_NAMES}"


def load_sweep(source: str, overrides: Sequence[str] = ()) -> Sweep:
    """The sweep in a YAML file, or the built-in one of that name, changed by `--set KEY=VALUE` strings."""
    builtin = {path.stem: path for path in sorted(_BUILTIN.glob("*.yaml"))}
    path = builtin.get(source, Path(source))
    sections = _sections(parse(_read(path, source, list(builtin)), source, folder=path.parent))
    changes = _overrides(overrides)
    if source == "thesis" and "model" in changes:  # these two belong to the network of its `mlp` group
        changes = _overrides(["bias=false", "input_scale=1"]) | changes
    name = _sweep_name(changes.pop("name", sections.get("name")), path, source)
    samples = _samples(changes.pop("samples", None))

    base, shared = _shared(sections)
    last = Layer(dict(_change(key, node) for key, node in changes.items()), samples)
    groups = {group: _group(group, node) for group, node in _entries(sections.get("groups")).items()}
    layers = Layers(base, _layer(shared, sections), groups or {"all": Layer({})}, last)
    _check_own_keys(_written(sections) | changes, layers.grids())
    return make_sweep(name, layers, source)


def measure_grid(measures: tuple[str | Plugin, ...], overrides: Sequence[str]) -> Grid:
    """Measures for finished runs, with their settings from `--set`."""
    changes = _overrides(overrides)
    for key, node in changes.items():
        if key in TIME_KEYS:
            raise node.error("`measure` takes its times from --at, as in --at 1,2 or --at snapshots.")
        if shapes_weights(key, measures) or key in ("name", "seeds", "samples", "measures"):
            raise node.error("only a measure's settings can change once the runs are trained; leave this out.")
    grid = {"measures": measures, **dict(_change(key, node) for key, node in changes.items())}
    _check_own_keys(changes, [grid])
    return with_lists_read(grid, [])


def _written(sections: dict[str, Node]) -> dict[str, Node]:
    """Every key of a setting, at one of its places."""
    groups = list(_entries(sections.get("groups")).values())
    mappings = [sections.get("base"), sections.get("grid"), *groups, *(group.entries().get("grid") for group in groups)]
    for section in (sections, *(group.entries() for group in groups)):
        lists = [section[key] for key in ("runs", "exclude") if key in section and section[key].is_list]
        mappings += [item for each in lists for item in each.items()]
    return {key: node for mapping in mappings for key, node in _entries(mapping).items()}


def _check_own_keys(written: dict[str, Node], grids: Iterable[Grid]) -> None:
    plugins = {found: None for grid in grids for found in plugins_of(grid)}
    for key, node in written.items():
        slot, _, name = key.partition(".")
        if is_own(key) and not any(its_slot == slot and takes(plugin, slot, name) for its_slot, plugin in plugins):
            if slot == "optimizer" and all(its_slot != slot for its_slot, _ in plugins):
                raise node.error(
                    f"there is no key {quoted(key)} for a built-in optimiser; name torch's, as in torch.optim:Adam."
                )
            known = [known for its_slot, plugin in plugins for known in keys(plugin, its_slot)]
            raise node.error(unknown_key(key, list(dict.fromkeys([*known, *SETTINGS]))))


def _read(path: Path, source: str, builtin: list[str]) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"The sweep {source!r} cannot be read ({error.strerror}); "
            f"name a YAML file, or a built-in sweep: {', '.join(builtin)}."
        ) from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{source}: this file is over the limit of 1 MB; check that it is the sweep, or split it up.")
    return data


def _sections(root: Node) -> dict[str, Node]:
    sections = root.entries()
    if not sections:
        raise root.error(f"this sweep is empty; give it at least one of {', '.join(_SECTIONS)}.")
    for key, node in sections.items():
        if key in Keys(_KEYS) and key != "seed":
            places = "`base:`" if key in TIME_KEYS else "`base:` or `grid:`"
            raise node.error(f"a setting cannot stand at the top level; indent it under {places}.")
    return root.entries(_SECTIONS)


def _entries(node: Node | None, allowed: Sequence[str] | None = None) -> dict[str, Node]:
    return node.entries(allowed) if node else {}


def _shared(sections: dict[str, Node]) -> tuple[Grid, Grid]:
    """`base`, and `base` with `grid` and `seeds` over it."""
    for section in ("base", "grid"):
        _refuse_misplaced(sections.get(section))
    base, grid = (_entries(sections.get(section), Keys(_KEYS)) for section in ("base", "grid"))
    fixed = _fixed(base)
    shared = overlay(fixed, _axes(grid))
    if "seeds" in sections:
        if other := (base | grid).get("seed"):
            raise other.error(f"`seeds` on line {sections['seeds'].line} sets this too; keep one of the two.")
        shared["seed"] = Axis(read_axis("seed", sections["seeds"]))
    return fixed, shared


def _refuse_misplaced(section: Node | None) -> None:
    for key, node in _entries(section).items():
        if key in _BESIDE_GRID:
            raise node.error(f"{key} is no setting; move it to the top level, or into a group, beside `grid:`.")


def _layer(grid: Grid, entries: dict[str, Node]) -> Layer:
    samples, listed, exclusions = map(entries.get, _BESIDE_GRID)
    return Layer(grid, _samples(samples), read_listed(listed), read_exclusions(exclusions))


def _samples(node: Node | None) -> Samples | None:
    return Samples(read_samples(node, MAX_RUNS), node) if node else None


def _group(name: str, node: Node) -> Layer:
    if not _is_safe(name):
        raise node.error(f"{quoted(name)} cannot name a group; in at most 100 bytes, {_NAME_RULE}.")
    fixed = node.entries(Keys([*_KEYS, "grid", *_BESIDE_GRID]))
    beside = {key: fixed.pop(key) for key in _BESIDE_GRID if key in fixed}
    _refuse_misplaced(fixed.get("grid"))
    grid = _entries(fixed.pop("grid", None), Keys(_KEYS))
    for key in grid:
        if key in fixed:
            raise grid[key].error(f"this group also fixes {key}, on line {fixed[key].line}; keep one of the two.")
    return _layer(_fixed(fixed) | _axes(grid), beside)


def _fixed(entries: dict[str, Node]) -> dict[str, Any]:
    for key, node in entries.items():
        if node.is_list and key not in _LISTS and not is_own(key):
            raise node.error(f"{AXIS_UNDER_GRID}, or give a single value.")
        if node.is_mapping and key not in _LISTS and not node.entries().keys().isdisjoint(KINDS):
            raise node.error("a distribution is an axis; move it under `grid:`, or give a single value.")
    return {
        key: OwnList(node, may_be_axis=False) if node.is_list and is_own(key) else _value(key, node)
        for key, node in entries.items()
    }


def _value(key: str, node: Node) -> Any:
    return read_times(key, node) if key in TIME_KEYS else read_value(key, node)


def _axes(entries: dict[str, Node]) -> dict[str, Any]:
    return {key: _axis(key, node) for key, node in entries.items()}


def _axis(key: str, node: Node) -> Axis | OwnList:
    if key in TIME_KEYS:
        raise node.error(f"{key} cannot be an axis, since it changes no run; move it under `base:`, or into a group.")
    if node.is_mapping:
        return read_distribution(key, node)
    return OwnList(node, may_be_axis=True) if node.is_list and is_own(key) else Axis(read_axis(key, node))


def _overrides(overrides: Sequence[str]) -> dict[str, Node]:
    known = Keys([*_KEYS, "name", "seeds", "samples"])
    changes: dict[str, Node] = {}
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        origin = f"--set {quoted(override)}"
        if not equals:
            raise InputError(f"{origin}: there is no value; write KEY=VALUE, as in lr=0.01.")
        if key not in known:
            raise InputError(f"{origin}: {unknown_key(key, known)}")
        if key in changes or {"seed", "seeds"} <= {key, *changes}:
            raise InputError(f"{origin}: an earlier --set gives this too; keep one, with a list for several values.")
        changes[key] = parse(os.fsencode(text), origin, numbered=False)
    return changes


def _change(key: str, node: Node) -> tuple[str, Any]:
    if key == "seeds":
        return "seed", Axis(read_axis("seed", node))
    if (node.is_list or node.is_mapping) and key not in _LISTS:
        return key, _axis(key, node)
    return key, _value(key, node)


def _sweep_name(node: Node | None, path: Path, source: str) -> str:
    name = node.text() if node else path.stem
    if _is_safe(name):
        return name
    if node:
        raise node.error(f"{quoted(name)} cannot name the store's folder; in at most 100 bytes, {_NAME_RULE}.")
    raise InputError(f"{source}: {quoted(name)} cannot name the store's folder; add a `name:` to the file.")


def _is_safe(name: str) -> bool:
    """Safe as a folder name on any system, and as a value of --only."""
    return (
        name.isprintable()
        and name[:1].isalnum()
        and name[-1] not in ". "
        and len(name.encode()) <= 100
        and set(name).isdisjoint(_NOT_IN_NAMES)
    )
