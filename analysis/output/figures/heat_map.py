"""Measures × groups for one statistic."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Patch

from gensweep.analysis.findings import remarks
from gensweep.analysis.output.chance import within_chance
from gensweep.analysis.output.figures.labels import TWO_LINES, labels
from gensweep.analysis.output.figures.layout import ReportFigure, framed
from gensweep.analysis.output.figures.style import BLUE, COLUMN_WIDTH, GREY, INK, PAGE_WIDTH, RED, text_width
from gensweep.analysis.output.tables.table import MARK, MISSING, number

TITLES = {
    "tau_gap": "Kendall's τ against the gap",
    "ncmi_min": "Least NCMI",
    "ncmi_mean": "Mean NCMI",
    "partial_rho": "Partial ρ against the gap",
}
_SIGNED = LinearSegmentedColormap.from_list("signed", [RED, "#ffffff", BLUE])
_POSITIVE = LinearSegmentedColormap.from_list("positive", ["#ffffff", BLUE])
_NCMI = ("ncmi_min", "ncmi_mean")
_ROW, _MUTED = 12.5, "#eff0f3"


def heat_map(statistics: pd.DataFrame, statistic: str, measures: list[str]) -> ReportFigure:
    """A row for each of `measures`. A cell within chance is grey, and marked too, since a pale blue looks alike."""
    groups = list(dict.fromkeys(statistics["group"]))
    names, headings = labels(measures, 150), labels(groups, 100, may_wrap=False)
    lines = [line for name in names for line in name.split("\n")]
    left, widest = max(map(text_width, lines)) + 8, max(map(text_width, headings)) + 2
    upright = len(groups) * widest > PAGE_WIDTH - left
    width = len(groups) * (28 if upright else max(widest, 44))
    height = (_ROW if lines == names else TWO_LINES) * len(measures)
    whole, top = max(left + width + 4, COLUMN_WIDTH), 20 + (widest if upright else 10)
    figure = framed(whole, top + height + 28, left=left, right=whole - left - width, top=top, bottom=28)
    axes = figure.add_subplot(facecolor=_MUTED)

    cells = np.full((len(measures), len(groups)), np.nan)
    for row in statistics[statistics["measure"].isin(measures)].itertuples():
        value, x, y = getattr(row, statistic), groups.index(row.group), measures.index(row.measure)
        text, ink = number(value, ".2f").replace("-", "−"), GREY
        if not math.isnan(value):
            if within_chance(row, statistic):
                text += MARK
            else:
                cells[y, x], ink = value, "#ffffff" if abs(value) > 0.72 else INK
        axes.text(x, y, text, ha="center", va="center_baseline", color=ink, label=_hint(row, statistic))
    low, colours = (-1, _SIGNED) if statistic in ("tau_gap", "partial_rho") else (0, _POSITIVE)
    edges = np.arange(len(groups) + 1) - 0.5, np.arange(len(measures) + 1) - 0.5
    axes.grid(False)
    mesh = axes.pcolormesh(*edges, cells, cmap=colours, vmin=low, vmax=1, edgecolors="#ffffff", linewidth=0.8)

    axes.set_xticks(range(len(groups)), headings, rotation=90 if upright else 0)
    axes.set_yticks(range(len(measures)), names, linespacing=1, va="center")
    axes.tick_params(labeltop=True, labelbottom=False, labelcolor=INK, labelsize="medium")
    axes.spines[:].set_visible(False)
    axes.invert_yaxis()
    key = axes.inset_axes(((10 - left) / width, -14 / height, 90 / width, 6 / height))
    figure.colorbar(mesh, key, orientation="horizontal", ticks=range(low, 2)).outline.set_visible(False)
    key.tick_params(bottom=False)
    key.legend([Patch(color=_MUTED)], [f"{MARK} within chance"], loc="center left", bbox_to_anchor=(1.15, 0.5))
    return figure


def _hint(row: Any, statistic: str) -> str:
    """What shows under the pointer in a browser."""
    value, start = getattr(row, statistic), f"{row.measure} in {row.group}, {row.runs} runs"
    if math.isnan(value):
        return f"{start}: {remarks(row.reason).get('ncmi' if statistic in _NCMI else statistic, MISSING)}"
    low, high = (number(getattr(row, f"{statistic}_{end}")) for end in ("low", "high"))
    chance = getattr(row, f"{statistic}_chance", None)
    level = "" if chance is None else f", chance level {number(chance)}"
    return f"{start}: {number(value)}, interval {low} to {high}{level}"
