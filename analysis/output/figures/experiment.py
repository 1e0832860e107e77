"""The figures of a capacity test: each measure against what is varied, and expected sharpness against KL."""

import pandas as pd
from matplotlib.collections import LineCollection

from gensweep.analysis.findings.capacity_tests import Experiment
from gensweep.analysis.output.figures.colours import add_legend, colourings
from gensweep.analysis.output.figures.layout import ReportFigure, panels
from gensweep.analysis.output.figures.scales import fit, name_apart, on_axis, set_scale
from gensweep.analysis.output.figures.style import RULE

_GREATEST_RISE = 0.5  # of the error; past it every curve only nears chance


def against_axis(experiment: Experiment, columns: pd.DataFrame) -> ReportFigure:
    runs = experiment.runs
    x, fits = runs.x.to_numpy(float), runs.fits.to_numpy()
    figure, every = panels(len(columns.columns), 4, 72, top=38, above=10, left=46)
    ((name, classes),) = colourings(pd.DataFrame({"random_labels": runs.noise})).items()
    add_legend(figure, name, classes)
    for axes, (_, column) in zip(every, columns.items(), strict=True):
        fit(axes.xaxis, experiment.axis, x)
        fit(axes.yaxis, "", column.to_numpy(float))
        y, known = on_axis(axes.yaxis, column.to_numpy(float)), column.notna().to_numpy()
        axes.scatter(x[known & ~fits], y[known & ~fits], 8, RULE, lw=0, clip_on=False)
        for _, colour, members in classes:
            shown = members & known & fits
            medians = column[shown].astype(float).groupby(x[shown]).median()
            axes.plot(medians.index, on_axis(axes.yaxis, medians.to_numpy()), color=colour, lw=0.9)
            axes.scatter(x[shown], y[shown], 8, colour, alpha=0.85, lw=0, clip_on=False)
    name_apart([axes.yaxis for axes in every], columns.columns)
    return figure


def telling(noise_curves: pd.DataFrame) -> pd.DataFrame:
    """The points at which noise has raised the error, but not yet to chance."""
    return noise_curves[noise_curves["error_rise"].between(0.001, _GREATEST_RISE) & (noise_curves["kl"] > 0)]


def sharpness_against_kl(run_ids: pd.Series, noise_curves: pd.DataFrame) -> ReportFigure:
    """`noise_curves` has those of `run_ids`, and no others."""
    figure, (axes,) = panels(1, 1, 150)
    kl = telling(noise_curves)["kl"]
    set_scale(axes.xaxis, "KL", kl.min() / 3, kl.max() * 3, log=True)
    set_scale(axes.yaxis, "expected rise in training error", -0.02, _GREATEST_RISE)
    by_id = dict(list(noise_curves.sort_values("kl").groupby("run_id")))
    paths = [by_id[run_id][["kl", "error_rise"]].to_numpy(float) for run_id in run_ids]
    lines = LineCollection(paths, linewidths=0.9, alpha=0.8)
    axes.add_collection(lines, autolim=False)
    figure.runs_of[lines] = run_ids.index
    return figure
