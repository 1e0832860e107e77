"""A colour for each value of a hyper-parameter, and the legend."""

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgba_array
from matplotlib.lines import Line2D

from gensweep.analysis.output.figures.labels import labels
from gensweep.analysis.output.figures.layout import ReportFigure, from_top_left
from gensweep.analysis.output.figures.style import BLUE, PAGE_WIDTH, RULE, SMALL_SIZE, label, text_width

# Viridis with a darker end, and Okabe and Ito's set: both are safe for colour-blind readers.
_ORDERED = LinearSegmentedColormap.from_list("ordered", ["#440154", "#3b528b", "#21918c", "#5ec962", "#e0a800"])
_DISTINCT = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#222222", "#999999"]
_MOST = len(_DISTINCT)

Classes = list[tuple[str, str, np.ndarray]]  # a label, a colour, and which runs have it


def colourings(hparams: pd.DataFrame) -> dict[str, Classes]:
    """The classes under each hyper-parameter that varies; where none does, one class under no name."""
    levels = hparams.astype(object).where(hparams.notna(), "")
    found = {str(name): _classes(values) for name, values in levels.items() if values.nunique() > 1}
    return found or {"": [("", BLUE, np.ones(len(hparams), bool))]}


def _classes(values: pd.Series) -> Classes:
    levels = sorted(values.unique(), key=lambda level: (isinstance(level, str), level))
    if "" in levels and len(levels) > 2:
        return [
            *((text, colour, _among(values != "", runs)) for text, colour, runs in _classes(values[values != ""])),
            ("(empty)", RULE, (values == "").to_numpy()),
        ]
    if any(isinstance(level, str) for level in levels):
        named = levels if len(levels) <= _MOST else levels[: _MOST - 1]
        parts = [(_text(level), (values == level).to_numpy()) for level in named]
        if len(named) < len(levels):
            parts.append((f"{len(levels) - len(named)} others", ~values.isin(named).to_numpy()))
        return [(text, colour, runs) for (text, runs), colour in zip(parts, _DISTINCT, strict=False)]
    bands = np.array_split(np.array(levels), len(levels) if len(levels) <= _MOST else 5)
    return [
        (
            _text(band[0]) if len(band) == 1 else f"{band[0]:.3g} to {band[-1]:.3g}",
            to_hex(_ORDERED(number / (len(bands) - 1))),
            values.isin(band).to_numpy(),
        )
        for number, band in enumerate(bands)
    ]


def _among(chosen: pd.Series, runs: np.ndarray) -> np.ndarray:
    everyone = np.zeros(len(chosen), bool)
    everyone[chosen.to_numpy()] = runs
    return everyone


def _text(level: float | str) -> str:
    return (level or "(empty)") if isinstance(level, str) else f"{level:g}"


def colour_runs(figure: ReportFigure, runs: pd.Index, name: str, classes: Classes) -> None:
    """Give each run's points and lines the colour of its class, in place of any earlier one."""
    colours = to_rgba_array([colour for _, colour, _ in classes])[np.argmax([own for *_, own in classes], axis=0)]
    for collection, own in figure.runs_of.items():
        collection.set_color(colours[runs.get_indexer(own)])
    add_legend(figure, name, classes)


def add_legend(figure: ReportFigure, name: str, classes: Classes) -> None:
    """One line below the title, which starts with the hyper-parameter's name."""
    figure.legends.clear()
    if not name:
        return
    heading = label(name, 90, SMALL_SIZE)
    room = (PAGE_WIDTH - 16 - text_width(heading, SMALL_SIZE)) / len(classes) - 14
    figure.legend(
        [Line2D([], [], linestyle=""), *(Line2D([], [], linestyle="", marker="o", color=c) for _, c, _ in classes)],
        [heading, *labels([text for text, _, _ in classes], room, SMALL_SIZE, may_wrap=False)],
        ncols=len(classes) + 1,
        handlelength=0.6,
        loc="upper left",
        bbox_to_anchor=(0, 1),
        bbox_transform=from_top_left(figure, -3, 16),
    )
