"""A source as a DataFrame for the user, and back."""

from dataclasses import replace

import pandas as pd

from analysis.cells import label, typed
from analysis.sources.layout import Grid
from analysis.sources.limits import check_cells
from analysis.sources.source import Source
from analysis.sources.table import table_source

_KEY = "gensweep"  # in DataFrame.attrs, which pandas carries through selections and copies
_CARRIED = ("axes", "measures", "settings", "is_store", "provenance", "in_appendix_scales", "measure_settings")


def to_frame(source: Source) -> pd.DataFrame:
    columns = {
        name: column.map(label) if name in ("run_id", "group") else typed(column)
        for name, column in source.runs.items()
    }
    frame = pd.DataFrame(columns).reset_index(drop=True)
    frame.attrs[_KEY] = {"columns": list(frame), **{name: getattr(source, name) for name in _CARRIED}}
    return frame


def from_frame(frame: pd.DataFrame) -> Source:
    """Rows are numbered as `iloc` counts them. A frame from `to_frame` keeps its source's axes and measures."""
    check_cells("The DataFrame", frame.size)
    carried = dict(frame.attrs.get(_KEY, {}))
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)
    cells = frame.astype(object).where(frame.notna(), None)
    source = table_source(Grid(list(map(str, frame)), dict(enumerate(cells.to_numpy().tolist()))), "DataFrame")
    if not carried:
        return source
    loaded, runs = carried.pop("columns"), source.runs
    added = [name for name in source.measures if name not in loaded]
    carried["measures"] = [name for name in carried["measures"] if name in runs] + added
    carried["settings"] = [name for name in carried["settings"] if name in runs]
    every_axis = list(dict.fromkeys(axis for axes in carried["axes"].values() for axis in axes))
    carried["axes"] = {group: carried["axes"].get(group, every_axis) for group in source.axes}
    carried["is_store"] &= "run_id" in runs
    return replace(source, **carried)
