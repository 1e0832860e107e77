"""A rerun against the thesis's published values, run by run."""

import numpy as np
import pandas as pd

from gensweep.analysis.output.figures.colours import colourings, legend
from gensweep.analysis.output.figures.drawing import GREY, Dots, Drawing, Label, line
from gensweep.analysis.output.figures.panel import WIDTH, PanelGrid, Scale


def rerun(runs: pd.DataFrame) -> Drawing:
    quantities = [name for name in runs if f"{name}_published" in runs]
    grid = PanelGrid(len(quantities), top=32)
    drawing = Drawing("This study (up) against the published values (across), run by run", WIDTH, grid.bottom)
    ((name, classes),) = colourings(runs[["group"]]).items()
    drawing.marks += [Label(4, 11, drawing.title, size=9, bold=True), *legend(name, classes, 26)]
    for number, quantity in enumerate(quantities):
        ours, theirs = runs[quantity].to_numpy(float), runs[f"{quantity}_published"].to_numpy(float)
        scale, known = Scale.over(np.concatenate([ours, theirs])), ~(np.isnan(ours) | np.isnan(theirs))
        panel = grid.panel(number, scale, scale)
        drawing.marks += panel.axes(quantity, "" if number % grid.columns else "this study")
        drawing.marks.append(line(panel.left, panel.top + panel.height, panel.left + panel.width, panel.top, GREY))
        parts = ((colour, members & known) for _, colour, members in classes)
        drawing.marks += [Dots(panel.place(theirs[i], ours[i]), colour, 3, 0.8) for colour, i in parts if i.any()]
    return drawing
