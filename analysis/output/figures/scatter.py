"""Each measure of a group against the gap."""

import pandas as pd

from gensweep.analysis.output.figures.layout import MOST_VECTOR_RUNS, ReportFigure, panels
from gensweep.analysis.output.figures.scales import fit, name_apart, on_axis

_COLUMNS = 4


def scatter(measures: pd.DataFrame, gap: pd.Series, gap_name: str) -> ReportFigure:
    figure, every = panels(len(measures.columns), _COLUMNS, 76, above=2, below=37)
    gap = gap.sample(frac=1, random_state=0)  # or in a crowded panel the last colour would bury the others
    area, alpha = (11, 0.85) if len(gap) <= 100 else (5, 0.7) if len(gap) <= 600 else (2, 0.6)
    for number, (axes, (_, column)) in enumerate(zip(every, measures.items(), strict=True)):
        values = column[gap.index].dropna().astype(float)
        fit(axes.xaxis, "", values.to_numpy())
        fit(axes.yaxis, "" if number % _COLUMNS else gap_name, gap.to_numpy(float), may_log=False)
        axes.tick_params(labelleft=number % _COLUMNS == 0)
        x, y = on_axis(axes.xaxis, values.to_numpy()), gap[values.index].to_numpy(float)
        points = axes.scatter(x, y, area, alpha=alpha, lw=0, clip_on=False, rasterized=len(gap) > MOST_VECTOR_RUNS)
        figure.runs_of[points] = values.index
    name_apart([axes.xaxis for axes in every], measures.columns)
    return figure
