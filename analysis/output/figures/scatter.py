"""Each measure of a group against the gap, with a layer for each hyper-parameter's colours."""

import numpy as np

from gensweep.analysis.output.figures.colours import colourings, legend
from gensweep.analysis.output.figures.drawing import Dots, Drawing, Label, shortened
from gensweep.analysis.output.figures.panel import WIDTH, PanelGrid, Scale
from gensweep.analysis.study import Group

_BATCH = 250


def scatter(group: Group, gap_name: str) -> Drawing | None:
    measures = group.measures.dropna(axis="columns", how="all")
    if len(group.gap) < 2 or measures.columns.empty:
        return None
    grid, gap = PanelGrid(len(measures.columns), top=32), group.gap.to_numpy(float)
    drawing = Drawing(f"{group.name}: each measure against {gap_name}", WIDTH, grid.bottom)
    drawing.marks.append(Label(4, 11, shortened(drawing.title, 480), size=9, bold=True))
    by_hparam = colourings(group.raw_hparams)
    drawing.layers = {name: legend(name, classes, 26) for name, classes in by_hparam.items()}
    diameter, opacity = (4.0, 0.85) if len(gap) <= 100 else (2.8, 0.7) if len(gap) <= 600 else (1.7, 0.6)
    # In shuffled batches, or in a crowded panel the last colour would bury the others.
    batches = np.array_split(np.random.default_rng(0).permutation(len(gap)), len(gap) // _BATCH + 1)
    for number, (measure, column) in enumerate(measures.items()):
        values = column.to_numpy(float)
        panel = grid.panel(number, Scale.over(values), Scale.over(gap, may_log=False))
        drawing.marks += panel.axes(str(measure), "" if number % grid.columns else gap_name)
        points, known = panel.place(values, gap), ~np.isnan(values)
        for name, classes in by_hparam.items():
            for batch in batches:
                parts = ((colour, batch[runs[batch] & known[batch]]) for _, colour, runs in classes)
                drawing.layers[name] += [Dots(points[i], colour, diameter, opacity) for colour, i in parts if len(i)]
    return drawing
