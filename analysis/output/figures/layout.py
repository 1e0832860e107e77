"""A figure with its panels in place. Margins are fixed, in points: a layout engine would treble the time."""

import io
import math
import textwrap
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation, Transform

from gensweep.analysis.output.figures.style import GREY, PAGE_WIDTH, SMALL_SIZE, TITLE_SIZE, label, literal

MOST_VECTOR_RUNS = 200  # more in one panel are drawn as an image, which keeps the files small
_LEFT, _RIGHT, _BELOW = 38, 8, 31  # around each panel of a grid


class ReportFigure(Figure):
    """A matplotlib figure that shows in a notebook without pyplot, and embeds TrueType fonts."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.runs_of: dict[Collection, pd.Index] = {}  # the run of each point or line that a hyper-parameter colours

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def framed(width: float, height: float, *, left: float, right: float, top: float, bottom: float) -> ReportFigure:
    """An empty figure with these margins around its panels."""
    figure = ReportFigure((width / 72, height / 72))
    figure.subplots_adjust(left / width, bottom / height, 1 - right / width, 1 - top / height)
    return figure


def panels(
    count: int,
    columns: int,
    height: float,
    *,
    top: float = 34,
    above: float = 6,
    left: float = _LEFT,
    right: float = _RIGHT,
    below: float = _BELOW,
) -> tuple[ReportFigure, list[Axes]]:
    """Panels of this height, in rows as wide as a page. `top` is above the first row and `above` above the others."""
    rows, edge = math.ceil(count / columns), max(right, 18)  # a name may be wider than its panel
    width = (PAGE_WIDTH - edge + right) / columns - left - right
    whole = top + rows * (height + below + above) - above
    figure = framed(PAGE_WIDTH, whole, left=left, right=edge, top=top, bottom=below)
    grid = figure.add_gridspec(rows, columns, wspace=(left + right) / width, hspace=(below + above) / height)
    every = [figure.add_subplot(grid[number]) for number in range(count)]
    for axes in every:
        axes.xaxis.set_label_coords(0.5, -14 / height)
        axes.yaxis.set_label_coords(-28 / width, 0.5)
    return figure, every


def from_top_left(figure: Figure, x: float, y: float) -> Transform:
    """Puts (0, 1) so many points right of and below the corner, whatever size the figure is given later."""
    return figure.transFigure + ScaledTranslation(x / 72, -y / 72, figure.dpi_scale_trans)


def add_title(figure: Figure, title: str) -> None:
    text = label(title, 72 * figure.get_figwidth() - 8, TITLE_SIZE)
    figure.suptitle(text, x=0, y=1, ha="left", size=TITLE_SIZE, transform=from_top_left(figure, 3, 3))


def add_remark(figure: Figure, remark: str) -> None:
    """Below the panels, since a figure's file is used without the page."""
    width, old = 72 * figure.get_size_inches()
    lines = textwrap.wrap(remark, int((width - 6) / (0.6 * SMALL_SIZE)))
    new, margins = old + 8.5 * len(lines) + 2, figure.subplotpars
    figure.set_figheight(new / 72)
    figure.subplots_adjust(bottom=1 - (1 - margins.bottom) * old / new, top=1 - (1 - margins.top) * old / new)
    figure.text(3 / width, 3 / new, "\n".join(map(literal, lines)), va="bottom", color=GREY, size=SMALL_SIZE)
