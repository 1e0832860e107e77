"""A group's training curves."""

import numpy as np
import pandas as pd

from gensweep.analysis.output.figures.layout import ReportFigure, panels
from gensweep.analysis.output.figures.run_lines import plot_runs
from gensweep.analysis.output.figures.scales import fit, set_scale
from gensweep.analysis.sources.curves import thinned

_NAME = "mean batch loss"


def curves(run_ids: pd.Series, losses: pd.DataFrame, unfinished: pd.Index) -> ReportFigure:
    """`losses` has `run_id`, `epoch` and `loss`, with a finite loss for each of `run_ids`. `unfinished` are rows."""
    by_id = thinned(losses)
    paths = {row: by_id[run_id] for row, run_id in zip(run_ids.index, run_ids, strict=True)}
    epochs, values = np.concatenate(list(paths.values())).T
    figure, (axes,) = panels(1, 1, 130)
    fit(axes.xaxis, "epoch", epochs)
    if (values > 0).any():  # A diverging run leaves by the top, or it would flatten the others.
        decades = np.log10(values[values > 0]).clip(-100, 100)
        low = np.floor(decades.min())
        high = max(min(decades.max(), np.median(decades) + 4) + 0.1, low + 1.1)
        set_scale(axes.yaxis, _NAME, 10**low, 10**high, log=True)
    else:
        fit(axes.yaxis, _NAME, values)
    plot_runs(figure, axes, paths, dashed=unfinished)
    return figure
