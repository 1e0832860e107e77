"""Measures × groups for one statistic."""

import math

import pandas as pd

from gensweep.analysis.output.chance import within_chance
from gensweep.analysis.output.figures.drawing import (
    BLUE,
    GREY,
    INK,
    RED,
    Box,
    Drawing,
    Label,
    Mark,
    blend,
    shortened,
    text_width,
)
from gensweep.analysis.output.tables.table import MISSING, number

TITLES = {"tau_gap": "Kendall's τ against the gap", "ncmi_min": "Least NCMI", "ncmi_mean": "Mean NCMI"}
_ROW, _MUTED = 17, "#f3f4f6"


def heat_map(statistics: pd.DataFrame, statistic: str) -> Drawing | None:
    if statistics[statistic].isna().all():
        return None
    measures, groups = (list(dict.fromkeys(statistics[column])) for column in ("measure", "group"))
    left = max(text_width(shortened(name)) for name in measures) + 14
    widest = max(text_width(shortened(name, 130)) for name in groups) + 4
    upright = len(groups) * widest > 640 - left
    column = 38 if upright else max(widest, 60)
    top = 26 + (widest if upright else 12)
    bottom = top + _ROW * len(measures)
    drawing = Drawing(TITLES[statistic], max(left + column * len(groups) + 4, 330), bottom + 36)
    marks = drawing.marks
    marks.append(Label(4, 12, drawing.title, size=9, bold=True))
    xs = {name: left + column * k for k, name in enumerate(groups)}
    ys = {name: top + _ROW * k for k, name in enumerate(measures)}
    for name, x in xs.items():
        text, middle = shortened(name, 130), x + column / 2
        marks.append(Label(middle + 2, top - 4, text, angle=90) if upright else Label(middle, top - 5, text, "middle"))
    marks += [Label(left - 6, y + 11, shortened(name), "end") for name, y in ys.items()]
    for row in statistics.itertuples():
        value, x, y = getattr(row, statistic), xs[row.group], ys[row.measure]
        text, hint = number(value, ".2f").replace("-", "−"), f"{row.measure} in {row.group}, {row.runs} runs: "
        if math.isnan(value):
            text, fill, ink, hint = MISSING, "#ffffff", GREY, hint + row.reason
        else:
            low, high, chance = (number(getattr(row, f"{statistic}_{end}")) for end in ("low", "high", "chance"))
            hint += f"{number(value)}, interval {low} to {high}, chance level {chance}"
            fill, ink = _colour(value), "#ffffff" if abs(value) > 0.72 else INK
            if within_chance(row, statistic):
                text, fill, ink = f"({text})", _MUTED, GREY
        marks += [Box(x, y, column - 1, _ROW - 1, fill, hint), Label(x + column / 2, y + 11, text, "middle", ink)]
    marks += _key(-1 if statistic == "tau_gap" else 0, bottom + 10)
    return drawing


def _colour(value: float) -> str:
    return blend(["#f4f7fb", BLUE] if value >= 0 else ["#fbf5f3", RED], abs(value))


def _key(low: int, y: float) -> list[Mark]:
    marks: list[Mark] = [Box(14 + 6 * k, y, 6.2, 8, _colour(low + (1 - low) * (k + 0.5) / 20)) for k in range(20)]
    marks += [
        Label(14 + 120 * (tick - low) / (1 - low), y + 18, str(tick).replace("-", "−"), "middle", GREY, 7)
        for tick in range(low, 2)
    ]
    note = Label(176, y + 7, "(within chance)", colour=GREY, size=7)
    return [*marks, Box(156, y, 16, 8, _MUTED), note]
