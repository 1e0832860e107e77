"""A group's training curves, left-out runs too, with a layer for each hyper-parameter's colours."""

import numpy as np
import pandas as pd

from gensweep.analysis.output.figures.colours import colourings, legend
from gensweep.analysis.output.figures.drawing import Dots, Drawing, Label, Lines, shortened
from gensweep.analysis.output.figures.panel import WIDTH, PanelGrid, Scale
from gensweep.analysis.sources.cells import level
from gensweep.analysis.study import Group, Study

_MOST_POINTS = 120  # of one curve


def curves(study: Study, group: Group) -> Drawing | None:
    if study.curves.empty:
        return None
    runs = study.runs.loc[group.gap.index.union(group.left_out.index)]
    losses = study.curves[study.curves["run_id"].isin(runs["run_id"]) & np.isfinite(study.curves["loss"])]
    if losses.empty:
        return None
    runs = runs[runs["run_id"].isin(losses["run_id"])]
    grid = PanelGrid(1, top=32, columns=1, row_height=200)
    panel = grid.panel(0, Scale.over(losses["epoch"].to_numpy(float)), _scale(losses["loss"].to_numpy(float)))
    drawing = Drawing(f"{group.name}: training loss", WIDTH, grid.bottom, panel.axes("epoch", "mean batch loss"))
    drawing.marks.append(Label(4, 11, shortened(drawing.title, 480), size=9, bold=True))
    paths = {run_id: panel.place(*_thinned(points)) for run_id, points in losses.groupby("run_id")}
    for name, classes in colourings(runs.reindex(columns=group.raw_hparams.columns).map(level)).items():
        layer = drawing.layers[name] = legend(name, classes, 26)
        for _, colour, members in classes:
            own = [paths[run_id] for run_id in runs["run_id"][members]]
            layer += [Lines(own, colour, 0.9, 0.75), Dots(np.array([path[-1] for path in own]), colour, 3)]
    return drawing


def _scale(losses: np.ndarray) -> Scale:
    """Logarithmic. A diverging run leaves by the top, or it would flatten the others."""
    decades = np.log10(losses[losses > 0])
    if not len(decades):
        return Scale.over(losses)
    low = np.floor(decades.min())
    return Scale(low, max(min(decades.max(), np.median(decades) + 4) + 0.1, low + 1.1), log=True)


def _thinned(points: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest loss of each stretch of a long curve, so that no spike is lost."""
    epochs, losses = points["epoch"].to_numpy(float), points["loss"].to_numpy(float)
    order = np.argsort(epochs, kind="stable")
    if len(order) > 2 * _MOST_POINTS:
        stretches = np.array_split(order[_MOST_POINTS // 2 :], _MOST_POINTS // 2)
        extremes = [part[pick(losses[part])] for part in stretches for pick in (np.argmin, np.argmax)]
        order = order[np.isin(order, [*order[: _MOST_POINTS // 2], *extremes, order[-1]])]
    return epochs[order], losses[order]
