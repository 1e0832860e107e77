"""A manifest: a table with a row for each network that was trained elsewhere."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyarrow.fs import FileType

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.cells import Unclear, holds_numbers, is_missing, label, level
from gensweep.analysis.sources.location import locate
from gensweep.analysis.sources.source import UNGROUPED, Source
from gensweep.analysis.sources.table import read_table
from gensweep.errors import InputError
from gensweep.orchestrator.importing.arguments import Arguments, argument_key, read_changes, value_of
from gensweep.orchestrator.importing.columns import name_columns, plain_name
from gensweep.worker.imported import is_argument
from gensweep.worker.plugins import Plugin

NO_SETTINGS = ("checkpoint", "initial", "group")


@dataclass(frozen=True)
class ManifestRow:
    number: int  # in the file
    checkpoint: str
    initial: str | None
    group: str
    settings: dict[str, Any]  # its hyper-parameters and seed, and the data set, model and loss with their arguments
    stated_accuracy: float | None  # on the test set, if the manifest has it


@dataclass(frozen=True)
class Manifest:
    path: Path
    rows: list[ManifestRow]


def read_manifest_table(
    address: str, plugins: Sequence[Plugin], loss: str, changes: Sequence[str], say: Callable[[str], None]
) -> Manifest:
    """`loss` is the name of a built-in one, unless one of `plugins` is the loss."""
    functions = {plugin.slot: Arguments(plugin) for plugin in plugins}
    fixed = read_changes(changes, functions)
    path, table = _read_table(address)
    for note in table.notes:
        say(note)
    columns = _with_argument_keys(name_columns(table, address, say), functions, fixed)
    _warn_of_unpassed(columns, functions, fixed, say)
    numeric = {name for name, column in columns.items() if holds_numbers(table.runs[column])}
    stated = [column for column in table.runs if plain_name(column) in ("test_accuracy", "test_acc")]
    rows = []
    for number, written in table.runs.iterrows():
        cells = {name: written[column] for name, column in columns.items()}
        cells |= {name: None for name in numeric if is_missing(cells[name]) and not is_argument(name)}
        try:
            settings = {"loss": loss} | _settings(cells | fixed, functions)
        except InputError as error:
            raise InputError(f"Row {number} of {address}: {error}") from None
        initial = None if is_missing(cells.get("initial")) else label(cells["initial"])
        accuracy = level(written[stated[0]]) if stated else None
        accuracy = accuracy if isinstance(accuracy, float) else None
        group = label(cells["group"]) or UNGROUPED
        rows.append(ManifestRow(int(number), label(cells["checkpoint"]), initial, group, settings, accuracy))
    return Manifest(path, rows)


def _read_table(address: str) -> tuple[Path, Source]:
    if "://" in address:
        raise InputError("A manifest and its checkpoints are read from this machine's disk; copy them here.")
    file = locate(address)
    try:
        if file.kind() != FileType.File:
            raise InputError(
                f"There is no file {address}; give a table with a column `checkpoint`, and a row a network."
            )
        return Path(file.path), read_table(file)
    except (AnalysisError, OSError) as error:
        raise InputError(str(error)) from error


def _with_argument_keys(
    columns: Mapping[str, str], functions: Mapping[str, Arguments], fixed: Mapping[str, str]
) -> dict[str, str]:
    """The columns, with those for a function spelt as it spells its arguments."""
    keyed: dict[str, str] = {}
    for name, column in columns.items():
        key = argument_key(name, functions, f"The column {column!r}") if is_argument(name) else name
        if key in fixed or key in keyed:
            other = "--set" if key in fixed else f"the column {keyed[key]!r}"
            raise InputError(f"The column {column!r} and {other} both give {key}; keep one.")
        keyed[key] = column
    return keyed


def _warn_of_unpassed(
    columns: Mapping[str, str], functions: Mapping[str, Arguments], fixed: Mapping[str, str], say: Callable[[str], None]
) -> None:
    """Weights fit a network with another activation just as well, so nothing else would show this slip."""
    for slot, function in functions.items():
        for column in columns.values():
            if (name := function.find(column)) and f"{slot}.{name}" not in {*columns, *fixed}:
                say(
                    f"Warning: the column {column} is not passed to {function.plugin}, which has an argument of that "
                    f"name; to pass it, call the column {slot}.{name}."
                )


def _settings(cells: Mapping[str, Any], functions: Mapping[str, Arguments]) -> dict[str, Any]:
    for name, cell in cells.items():
        if isinstance(cell, Unclear):
            raise InputError(f"{name} is {cell.text!r}, which {cell.why}.")
    if not label(cells["checkpoint"]):
        raise InputError("its checkpoint is empty; name the file, or delete the row.")
    settings = {name: value_of(cell) for name, cell in cells.items() if not (name in NO_SETTINGS or is_argument(name))}
    if settings.get("seed") is None:
        settings["seed"] = 0
    if type(settings["seed"]) is not int or not abs(settings["seed"]) < 2**63:
        raise InputError(f"its seed is {settings['seed']!r}; give a whole number, of at most 63 bits.")
    for function in functions.values():
        settings |= function.bind(cells)
    return settings
