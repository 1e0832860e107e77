"""A rerun against the thesis's published values, run by run."""

from functools import partial

import numpy as np
import pandas as pd

from gensweep.analysis.output.figures.layout import ReportFigure, panels
from gensweep.analysis.output.figures.plot import Plot
from gensweep.analysis.output.figures.scales import fit, on_axis
from gensweep.analysis.output.figures.style import GREY

_COLUMNS = 4


def rerun_plot(runs: pd.DataFrame) -> Plot:
    title, runs = "This study (up) against the published values (across), run by run", runs.reset_index(drop=True)
    return Plot("against-thesis", title, partial(rerun, runs), runs[["group"]])


def rerun(runs: pd.DataFrame) -> ReportFigure:
    quantities = [str(name) for name in runs if f"{name}_published" in runs]
    figure, every = panels(len(quantities), _COLUMNS, 76)
    for number, (axes, quantity) in enumerate(zip(every, quantities, strict=True)):
        known = runs[[f"{quantity}_published", quantity]].astype(float).dropna()
        theirs, ours = known.to_numpy().T
        fit(axes.xaxis, quantity, np.concatenate([theirs, ours]))
        fit(axes.yaxis, "" if number % _COLUMNS else "this study", np.concatenate([theirs, ours]))
        axes.plot(axes.get_xlim(), axes.get_ylim(), color=GREY, lw=0.6, zorder=0.9)
        points = axes.scatter(on_axis(axes.xaxis, theirs), on_axis(axes.yaxis, ours), 6, alpha=0.8, lw=0, clip_on=False)
        figure.runs_of[points] = known.index
    return figure
