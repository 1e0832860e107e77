"""Dictionaries in cells, such as the `config` and `summary` that W&B's API gives, as a column a key."""

import ast
import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.cells import is_missing, label
from gensweep.analysis.sources.limits import check_cells
from gensweep.analysis.sources.trackers import PREFIXES


def flatten(record: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """{"config": {"lr": 1}} as {"config.lr": 1}."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and "value" in value and value.keys() <= {"value", "desc"}:
            value = value["value"]  # as W&B stores a setting
        if isinstance(value, dict) and "_type" in value:
            continue  # W&B's histograms and images, whose numbers are sizes in bytes and pixels
        found = flatten(value, f"{name}.") if isinstance(value, dict) else {name: value}
        if clashes := [column for column in found if column in flat and label(flat[column]) != label(found[column])]:
            raise AnalysisError(f"A run has two different values for {clashes[0]!r}; rename one of those keys.")
        flat |= found
    return flat


def spread(runs: pd.DataFrame, source: str) -> pd.DataFrame:
    """The table with a column added for each key. Text is read as a dictionary only in a column such as `config`."""
    for name, column in runs.items():
        cells = _parsed(column) if str(name).lower() in PREFIXES else column.to_dict()
        if records := {row: flatten(cell, f"{name}.") for row, cell in cells.items() if isinstance(cell, dict)}:
            keys = [key for key in dict.fromkeys(key for each in records.values() for key in each) if key not in runs]
            check_cells(source, len(runs) * (runs.shape[1] + len(keys)))
            added = [[records.get(row, {}).get(key) for key in keys] for row in runs.index]
            runs = pd.concat([runs, pd.DataFrame(added, runs.index, keys, dtype=object)], axis="columns")
    return runs


def _parsed(column: pd.Series) -> dict[Any, Any]:
    cells = {row: _dictionary(cell) for row, cell in column.items() if not is_missing(cell)}
    unread = [row for row, cell in cells.items() if cell is None]
    if 0 < len(unread) < len(cells):
        raise AnalysisError(
            f"Row {unread[0]} of column {column.name!r} is not a dictionary of plain values, as others are; "
            "correct it, or export each key as a column."
        )
    return cells


def _dictionary(cell: Any) -> dict[Any, Any] | None:
    if isinstance(cell, dict):
        return cell
    if not label(cell).startswith("{"):
        return None
    for parse in (json.loads, _python_literal):
        try:
            value = parse(label(cell))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return value if isinstance(value, dict) else None
    return None


class _PrintedNumbers(ast.NodeTransformer):
    """Python prints nan, inf and np.float64(0.5), which are no literals."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(float(node.id)) if node.id in ("nan", "inf") else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        is_numpy = ast.unparse(node.func).startswith(("np.float", "np.int")) and len(node.args) == 1
        return self.visit(node.args[0]) if is_numpy else node


def _python_literal(text: str) -> Any:
    return ast.literal_eval(_PrintedNumbers().visit(ast.parse(text, mode="eval")))
