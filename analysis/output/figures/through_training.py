"""A group's scores and measures through training, a line a run."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection

from gensweep.analysis.output.figures.layout import ReportFigure, panels
from gensweep.analysis.output.figures.run_lines import Paths, plot_runs
from gensweep.analysis.output.figures.scales import fit, fit_epochs, name_apart
from gensweep.analysis.output.figures.style import RULE
from gensweep.analysis.study import Group
from gensweep.analysis.study.schema import Score, Trajectory

MOST_RUNS = 100  # in one panel
_QUANTITIES = ("accuracy", "error", "loss", "gap")


def scores_through_training(scores: list[tuple[Score, str, Paths]]) -> ReportFigure:
    """Training and test side by side on one scale, with the training lines again in grey behind the test's."""
    scores = sorted(scores, key=lambda each: (_QUANTITIES.index(each[0].quantity), not each[0].is_training))
    figure, every = panels(len(scores), 2, 108)
    epochs = _points(*(paths for _, _, paths in scores))[:, 0]
    for axes, (score, name, paths) in zip(every, scores, strict=True):
        alike = [(other, theirs) for other, _, theirs in scores if other.quantity == score.quantity]
        fit_epochs(axes, np.unique(epochs))
        fit(axes.yaxis, name, _points(*(theirs for _, theirs in alike))[:, 1], may_log=score.quantity == "loss")
        if not score.is_training:
            behind = [path for other, theirs in alike if other.is_training for path in theirs.values()]
            axes.add_collection(LineCollection(behind, colors=RULE, linewidths=0.5), autolim=False)
        plot_runs(figure, axes, paths)
    return figure


def measures_through_training(measures: dict[str, Paths]) -> ReportFigure:
    figure, every = panels(len(measures), 2 if len(measures) in (1, 2, 4) else 3, 88, top=36, above=8, left=46)
    epochs = np.unique(_points(*measures.values())[:, 0])
    for axes, paths in zip(every, measures.values(), strict=True):
        values = _points(paths)[:, 1]
        fit_epochs(axes, epochs)
        # Many measures are 0 at epoch 0. That alone does not make the axis linear; it is drawn on the edge.
        fit(axes.yaxis, "", values[values != 0])
        if axes.get_yscale() == "linear":
            fit(axes.yaxis, "", values)
        plot_runs(figure, axes, paths)
    name_apart([axes.yaxis for axes in every], measures)
    return figure


def shown_runs(group: Group) -> pd.Index:
    """All runs, or some that are evenly spread over the gaps."""
    by_gap = group.gap.sort_values(kind="stable").index
    return by_gap[np.linspace(0, len(by_gap) - 1, min(len(by_gap), MOST_RUNS)).round().astype(int)]


def run_paths(group: Group, each: Trajectory, runs: pd.Index) -> Paths:
    """A run's line goes through its epochs and milestones, and ends with its final value where it stopped."""
    lengths, reached = group.trajectories.lengths[runs].to_numpy(), group.trajectories.reached.reindex(runs)
    times = [np.full(len(runs), at) if isinstance(at, int) else reached.get(at, lengths * np.nan) for at in each.at]
    epochs = np.column_stack([*times, lengths])
    values = pd.concat([*each.at.values(), each.final], axis="columns").loc[runs].to_numpy(float)
    known = ~np.isnan(epochs) & ~np.isnan(values) & ~(epochs > lengths[:, None])
    points = (np.column_stack([x[own], y[own]]) for x, y, own in zip(epochs, values, known, strict=True))
    return {run: path[path[:, 0].argsort(kind="stable")] for run, path in zip(runs, points, strict=True) if len(path)}


def _points(*several: Paths) -> np.ndarray:
    return np.concatenate([path for paths in several for path in paths.values()])
