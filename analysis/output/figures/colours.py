"""A colour for each value of a hyper-parameter, and the legend."""

import numpy as np
import pandas as pd

from gensweep.analysis.output.figures.drawing import BLUE, RULE, Dots, Label, Mark, blend, shortened, text_width
from gensweep.analysis.output.figures.panel import WIDTH

# Viridis with a darker end, and Okabe and Ito's set: both are safe for colour-blind readers.
_ORDERED = ["#440154", "#3b528b", "#21918c", "#5ec962", "#e0a800"]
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
            blend(_ORDERED, number / (len(bands) - 1)),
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


def legend(name: str, classes: Classes, y: float) -> list[Mark]:
    if not name:
        return []
    title = shortened(name, 110)
    marks: list[Mark] = [Label(4, y, title, bold=True)]
    x = 16 + 1.15 * text_width(title)
    room = (WIDTH - x) / len(classes) - 18
    for text, colour, _ in classes:
        text = shortened(text, room)
        marks += [Dots(np.array([[x, y - 2.8]]), colour, 6), Label(x + 6, y, text)]
        x += text_width(text) + 18
    return marks
