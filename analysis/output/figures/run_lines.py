"""A line for each run, as several figures have."""

from collections.abc import Container

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from gensweep.analysis.output.figures.layout import MOST_VECTOR_RUNS, ReportFigure
from gensweep.analysis.output.figures.scales import on_axis

Paths = dict[int, np.ndarray]  # by the run's row in the study, rows of x and y; none is empty


def plot_runs(figure: ReportFigure, axes: Axes, paths: Paths, dashed: Container[int] = ()) -> None:
    """Each line ends in a dot. The axes must have their limits."""
    lines = [np.column_stack([path[:, 0], on_axis(axes.yaxis, path[:, 1])]) for path in paths.values()]
    width, alpha = (0.9, 0.85) if len(lines) <= 24 else (0.65, 0.7)
    many = len(lines) > MOST_VECTOR_RUNS
    styles = ["dashed" if row in dashed else "solid" for row in paths]
    collection = LineCollection(lines, linewidths=width, linestyles=styles, alpha=alpha, rasterized=many)
    axes.add_collection(collection, autolim=False)
    x, y = np.array([line[-1] for line in lines]).T
    ends = axes.scatter(x, y, 6, lw=0, zorder=2, clip_on=False, rasterized=many)
    figure.runs_of[collection] = figure.runs_of[ends] = pd.Index(list(paths))
