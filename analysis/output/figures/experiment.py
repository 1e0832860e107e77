"""The figures of a capacity test: each measure against what is varied, and expected sharpness against KL."""

import numpy as np
import pandas as pd

from gensweep.analysis.findings.capacity_tests import Experiment
from gensweep.analysis.output.figures.colours import colourings, legend
from gensweep.analysis.output.figures.drawing import RULE, Dots, Drawing, Label, Lines, shortened
from gensweep.analysis.output.figures.panel import WIDTH, PanelGrid, Scale

GREATEST_RISE = 0.5  # of the error; past it every curve only nears chance


def against_axis(experiment: Experiment) -> Drawing:
    runs = experiment.runs
    columns = pd.concat([runs.test_error, experiment.measures.loc[runs.index].dropna(axis=1, how="all")], axis=1)
    grid, x = PanelGrid(len(columns.columns), top=32), runs.x.to_numpy()
    drawing = _titled(f"{experiment.group.name}: each measure against {experiment.axis}", grid)
    ((name, classes),) = colourings(pd.DataFrame({"random_labels": runs.noise})).items()
    drawing.marks += legend(name, classes, 26)
    for number, (measure, column) in enumerate(columns.items()):
        values, fits = column.to_numpy(float), runs.fits.to_numpy()
        panel = grid.panel(number, Scale.over(x), Scale.over(values))
        drawing.marks += panel.axes(experiment.axis, str(measure))
        points, known = panel.place(x, values), ~np.isnan(values)
        if (known & ~fits).any():
            drawing.marks.append(Dots(points[known & ~fits], RULE, 3.5))
        for _, colour, members in classes:
            if (shown := members & known & fits).any():
                medians = column[shown].groupby(x[shown]).median()
                path = panel.place(medians.index.to_numpy(float), medians.to_numpy(float))
                drawing.marks += [Lines([path], colour, 1.0), Dots(points[shown], colour, 3.5, 0.85)]
    return drawing


def sharpness_against_kl(experiment: Experiment, run_ids: pd.Series, curves: pd.DataFrame) -> Drawing | None:
    runs = experiment.runs[experiment.runs.fits]
    points = curves[curves["run_id"].isin(run_ids[runs.index])]
    near = points[points["error_rise"].between(0.001, GREATEST_RISE)]
    if near.empty:
        return None
    grid = PanelGrid(1, top=32, columns=1, row_height=220)
    drawing = _titled(f"{experiment.group.name}: expected sharpness against KL", grid)
    decades = np.log10(near["kl"])
    panel = grid.panel(0, Scale(decades.min() - 0.5, decades.max() + 0.5, log=True), Scale(-0.02, GREATEST_RISE))
    drawing.marks += panel.axes("KL", "expected rise in training error")
    paths = {run_id: panel.place(*_within(curve, panel.x)) for run_id, curve in points.groupby("run_id")}
    for name, classes in colourings(pd.DataFrame({"random_labels": runs.noise, experiment.axis: runs.x})).items():
        layer = drawing.layers[name] = legend(name, classes, 26)
        for _, colour, members in classes:
            own = [paths[run_id] for run_id in run_ids[runs.index][members] if len(paths.get(run_id, ()))]
            if own:
                layer.append(Lines(own, colour, 1.0, 0.8))
    return drawing


def _within(curve: pd.DataFrame, scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    """The part of a curve that is inside the panel, cut where it leaves."""
    curve = curve.sort_values("kl")
    known = np.log10(curve["kl"].to_numpy())
    decades = np.linspace(max(scale.low, known[0]), min(scale.high, known[-1]), 200)
    rises = np.interp(decades, known, curve["error_rise"])
    return 10 ** decades[rises <= GREATEST_RISE], rises[rises <= GREATEST_RISE]


def _titled(title: str, grid: PanelGrid) -> Drawing:
    return Drawing(title, WIDTH, grid.bottom, [Label(4, 11, shortened(title, 480), size=9, bold=True)])
