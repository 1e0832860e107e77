"""A source as a DataFrame for the user, and back."""

import json
from dataclasses import replace
from typing import Any

import pandas as pd

from gensweep.analysis.sources.cells import Text, label, typed
from gensweep.analysis.sources.columns import folded
from gensweep.analysis.sources.curves import thinned
from gensweep.analysis.sources.limits import check_cells
from gensweep.analysis.sources.source import Source
from gensweep.analysis.sources.table import measures_among, typed_source
from gensweep.traits import Traits

_KEY = "gensweep"  # in DataFrame.attrs, which pandas carries through selections and copies
_CARRIED = ("axes", "measures", "settings", "is_store", "provenance", "in_appendix_scales", "measure_settings", "seeds")


def to_frame(source: Source) -> pd.DataFrame:
    frame = pd.DataFrame({name: _column(source, name) for name in source.runs}).reset_index(drop=True)
    frame.attrs[_KEY] = {
        "columns": list(frame),
        **{name: getattr(source, name) for name in _CARRIED},
        "complete": sorted(source.complete),
        "traits": {name: traits and traits._asdict() for name, traits in source.traits.items()},
        "integers": [name for name, cells in source.runs.items() if set(map(type, cells)) == {int, type(None)}],
        # As text, since pandas copies and compares attrs at every step, and saves them as JSON.
        "noise_curves": json.dumps(source.noise_curves.to_dict("list")),
        "curves": json.dumps({run_id: points.tolist() for run_id, points in thinned(source.curves).items()}),
    }
    return frame


def from_frame(frame: pd.DataFrame) -> Source:
    """Rows are numbered as `iloc` counts them. A frame from `to_frame` keeps its store's axes, measures and traits."""
    check_cells("The DataFrame", frame.size)
    source = typed_source(frame, "DataFrame", first_row=0)
    if not (carried := frame.attrs.get(_KEY)):
        return source
    source = replace(source, provenance=carried["provenance"], in_appendix_scales=carried["in_appendix_scales"])
    return _with_sweep(source, carried) if carried["axes"] or carried["is_store"] else source


def _column(source: Source, name: str) -> pd.Series:
    column = source.runs[name]
    if name in ("run_id", "group"):
        return column.map(label)
    if name not in source.dtypes:
        return typed(column)
    cells = pd.Series([str(cell) if isinstance(cell, Text) else cell for cell in column], column.index, object)
    dtype = source.dtypes[name]
    return cells.infer_objects() if pd.api.types.is_object_dtype(dtype) else cells.astype(dtype)


def _with_sweep(source: Source, carried: dict[str, Any]) -> Source:
    # As a table's column, an imported network's `LR` has become `lr`, but its axes know it by the first name.
    respelt = {folded(name): name for name in carried["columns"] if name not in source.runs}
    runs = source.runs.rename(
        columns=lambda name: name if name in carried["columns"] else respelt.get(folded(name), name)
    )
    # An empty cell made floats of these, and a group named after one would be 100.0 where the report has 100.
    runs = runs.assign(**{name: _whole(runs[name]) for name in carried.get("integers", []) if name in runs})
    is_store = carried["is_store"] and "run_id" in runs
    added = measures_among(runs[[name for name in runs if name not in carried["columns"] and name in source.dtypes]])
    every_axis = list(dict.fromkeys(axis for axes in carried["axes"].values() for axis in axes))
    return replace(
        source,
        runs=runs,
        axes={group: carried["axes"].get(group, every_axis) for group in runs["group"].map(label)},
        measures=[name for name in carried["measures"] if name in runs] + added,
        settings=[name for name in carried["settings"] if name in runs],
        seeds=carried.get("seeds", ["seed"]),
        states=["state"],
        bookkeeping=[],
        is_store=is_store,
        measure_settings=carried["measure_settings"],
        complete=frozenset(carried.get("complete", ())),
        traits={name: traits and Traits(**traits) for name, traits in carried.get("traits", {}).items()},
        noise_curves=pd.DataFrame(json.loads(carried.get("noise_curves", "{}")) if is_store else {}),
        curves=_curves(carried.get("curves", "{}")) if is_store else source.curves,
    )


def _curves(text: str) -> pd.DataFrame:
    rows = [(run_id, *point) for run_id, points in json.loads(text).items() for point in points]
    return pd.DataFrame(rows, columns=["run_id", "epoch", "loss"]).astype({"epoch": int, "loss": float})


def _whole(column: pd.Series) -> pd.Series:
    cells = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in column]
    return pd.Series(cells, column.index, object)
