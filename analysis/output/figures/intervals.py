"""A group's measures with their intervals, beside the hyper-parameters and the ceiling, for one column of a paper."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gensweep.analysis.output.chance import within_chance
from gensweep.analysis.output.figures.labels import TWO_LINES, labels
from gensweep.analysis.output.figures.layout import ReportFigure, framed
from gensweep.analysis.output.figures.style import BLUE, COLUMN_WIDTH, GREY, INK, RED, RULE, text_width
from gensweep.analysis.output.tables.table import MISSING

_ROW, _TOP, _BAND = 10.5, 27, "#e2e5ea"


def intervals(measures: pd.DataFrame, rival: pd.DataFrame, tau_hparams: float, ceiling: float) -> ReportFigure:
    """`measures` are rows of the statistics, in the order to show, and `rival` the best hyper-parameter's, if any."""
    names = labels([*measures["measure"], *(f"{name} alone" for name in rival["measure"])], 96)
    lines = [line for name in names for line in name.split("\n")]
    # Hyper-parameters with a negative τ predict nothing, whereas a measure is judged by the size of its τ.
    limits = [(tau_hparams, "± all hyper-parameters", RED, "--"), (ceiling, "± ceiling", INK, ":")]
    limits = [limit for limit in limits if limit[0] > 0]
    height, bottom = (_ROW if lines == names else TWO_LINES) * len(names), 38 if limits else 28
    left, has_ncmi = max(map(text_width, lines)) + 5, measures["ncmi_min"].notna().any()
    figure = framed(COLUMN_WIDTH, _TOP + height + bottom, left=left, right=5, top=_TOP, bottom=bottom)
    grid = figure.add_gridspec(1, 2, width_ratios=[3.4, 1], wspace=0.14) if has_ncmi else figure.add_gridspec()

    axes = figure.add_subplot(grid[0], title="τ against the gap", xlim=(-1.04, 1.04))
    _plot_rows(axes, measures, "tau_gap", 0, BLUE)
    _plot_rows(axes, rival, "tau_gap", len(measures), RED)
    axes.axvline(0, color=RULE, lw=0.6, zorder=1)
    axes.set_xticks([-1, -0.5, 0, 0.5, 1], ["−1", "−0.5", "0", "0.5", "1"])
    axes.set_yticks(range(len(names)), names, linespacing=1, va="center")
    axes.tick_params("y", labelcolor=INK, labelsize="medium")
    for text in axes.get_yticklabels()[len(measures) :]:
        text.set_color(RED)
    if has_ncmi:  # without the rival, whose least NCMI is 0 by construction
        ncmi = figure.add_subplot(grid[1], xlim=(-0.08, 1.04), yticks=[])
        ncmi.set_title("Least NCMI", loc="right", x=1.05)
        ncmi.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        _plot_rows(ncmi, measures, "ncmi_min", 0, BLUE)
    for each in figure.axes:
        each.set_ylim(len(names) - 0.5, -0.5)
        each.yaxis.grid(False)
        each.spines["left"].set_visible(False)

    key: list[Any] = [
        Line2D([], [], color=BLUE, marker="o", label="beyond chance"),
        Line2D([], [], color=BLUE, marker="o", markerfacecolor="white", label="within chance"),
        Patch(color=_BAND, label="chance level"),
    ]
    for number, (value, name, colour, dashes) in enumerate(limits):
        axes.axvline(-value, color=colour, linestyle=dashes, lw=0.8, zorder=1.5)
        line = axes.axvline(value, color=colour, linestyle=dashes, lw=0.8, zorder=1.5, label=name)
        key.insert(2 * number + 1, line)  # a legend fills column by column
    corner = (4 - left) / (72 * axes.bbox.width / figure.dpi), -16 / height
    axes.legend(handles=key, ncols=3, loc="upper left", bbox_to_anchor=corner, columnspacing=0.8)
    return figure


def _plot_rows(axes: Axes, rows: pd.DataFrame, statistic: str, first: int, colour: str) -> None:
    value, low, high, chance = (rows[statistic + end].to_numpy(float) for end in ("", "_low", "_high", "_chance"))
    y = first + np.arange(len(rows))
    hollow = np.array([within_chance(row, statistic) for row in rows.itertuples()], bool)
    steps = np.column_stack([y - 0.5, y + 0.5]).ravel()
    axes.fill_betweenx(steps, np.maximum(-chance, axes.get_xlim()[0]).repeat(2), chance.repeat(2), color=_BAND, lw=0)
    axes.hlines(y, low, high, colour, lw=1.1)  # not errorbar, since an interval need not hold its estimate
    axes.plot(value[~hollow], y[~hollow], "o", color=colour, clip_on=False)
    axes.plot(value[hollow], y[hollow], "o", color=colour, markerfacecolor="white", clip_on=False)
    for row in y[np.isnan(value)]:
        axes.text(0.05, row, MISSING, va="center_baseline", color=GREY)
