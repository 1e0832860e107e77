"""A group's scores and measures through training, a line a run, with a layer for each way to colour them."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from gensweep.analysis.output.figures.colours import colourings, legend
from gensweep.analysis.output.figures.drawing import RULE, Dots, Drawing, Label, Lines, shortened
from gensweep.analysis.output.figures.epoch_scale import EpochScale
from gensweep.analysis.output.figures.panel import WIDTH, Panel, PanelGrid, Scale
from gensweep.analysis.study import Group
from gensweep.analysis.study.schema import Trajectory

MOST_RUNS = 100  # in one panel
_QUANTITIES = ("accuracy", "error", "loss", "gap")

Paths = list[np.ndarray]  # for each run, rows of an epoch and a value


def scores_through_training(group: Group) -> Drawing | None:
    """Training and test side by side on one scale, with the training lines again in grey behind the test's."""
    scores = sorted(group.trajectories.scores, key=lambda s: (_QUANTITIES.index(s[0].quantity), not s[0].is_training))
    shown = _shown(group)
    drawn = [(score, each.name, paths) for score, each in scores if any(map(len, paths := _paths(group, each, shown)))]
    if not drawn:
        return None
    grid = PanelGrid(len(drawn), top=32, columns=2, row_height=185)
    drawing = _titled(group, "training and test scores", grid, shown)
    epochs = _epochs((paths for _, _, paths in drawn), grid)
    panels = []
    for number, (score, name, paths) in enumerate(drawn):
        alike = [(other, theirs) for other, _, theirs in drawn if other.quantity == score.quantity]
        values = np.concatenate([path[:, 1] for _, theirs in alike for path in theirs])
        panel = grid.panel(number, epochs, Scale.over(values, may_log=score.quantity == "loss"))
        drawing.marks += panel.axes("epoch", name)
        if not score.is_training:
            drawing.marks += [Lines(_placed(panel, theirs), RULE, 0.6) for other, theirs in alike if other.is_training]
        panels.append((panel, paths))
    _add_runs(drawing, panels, pd.concat([group.raw_hparams, _final_gap(group)], axis="columns").loc[shown])
    return drawing


def measures_through_training(group: Group, measures: Sequence[Trajectory]) -> Drawing | None:
    shown = _shown(group)
    drawn = {each.name: paths for each in measures if any(map(len, paths := _paths(group, each, shown)))}
    if not drawn:
        return None
    grid = PanelGrid(len(drawn), top=32, columns=2 if len(drawn) in (1, 2, 4) else 3, row_height=160)
    drawing, epochs = _titled(group, "each measure", grid, shown), _epochs(drawn.values(), grid)
    panels = []
    for number, (name, paths) in enumerate(drawn.items()):
        panel = grid.panel(number, epochs, _value_scale(np.concatenate(paths)[:, 1]))
        drawing.marks += panel.axes("epoch", name)
        panels.append((panel, paths))
    _add_runs(drawing, panels, pd.concat([_final_gap(group), group.raw_hparams], axis="columns").loc[shown])
    return drawing


def _shown(group: Group) -> pd.Index:
    """All runs, or some that are evenly spread over the gaps."""
    by_gap = group.gap.sort_values(kind="stable").index
    return by_gap[np.linspace(0, len(by_gap) - 1, min(len(by_gap), MOST_RUNS)).round().astype(int)]


def _paths(group: Group, each: Trajectory, runs: pd.Index) -> Paths:
    """A run's line goes through its epochs and milestones, and ends with its final value where it stopped."""
    lengths, reached = group.trajectories.lengths[runs].to_numpy(), group.trajectories.reached.reindex(runs)
    times = [np.full(len(runs), at) if isinstance(at, int) else reached.get(at, lengths * np.nan) for at in each.at]
    epochs = np.column_stack([*times, lengths])
    values = pd.concat([*each.at.values(), each.final], axis="columns").loc[runs].to_numpy(float)
    known = ~np.isnan(epochs) & ~np.isnan(values) & ~(epochs > lengths[:, None])
    points = (np.column_stack([x[own], y[own]]) for x, y, own in zip(epochs, values, known, strict=True))
    return [path[np.argsort(path[:, 0], kind="stable")] for path in points]


def _epochs(drawn: Iterable[Paths], grid: PanelGrid) -> EpochScale:
    epochs = np.concatenate([path[:, 0] for paths in drawn for path in paths])
    return EpochScale.of(np.unique(epochs).tolist(), spacing=0.05 * grid.columns)


def _value_scale(values: np.ndarray) -> Scale:
    """Many measures are 0 at epoch 0. That alone does not make the axis linear; it is drawn on the edge."""
    others = Scale.over(values[values != 0])
    return others if others.log else Scale.over(values)


def _final_gap(group: Group) -> pd.Series:
    name = "final gap"
    while name in group.raw_hparams:
        name += "_"
    return group.gap.rename(name)


def _titled(group: Group, what: str, grid: PanelGrid, shown: pd.Index) -> Drawing:
    some = f" ({len(shown)} of {len(group.gap)} runs)" if len(shown) < len(group.gap) else ""
    title = f"{group.name}: {what} through training{some}"
    return Drawing(title, WIDTH, grid.bottom, [Label(4, 11, shortened(title, 480), size=9, bold=True)])


def _placed(panel: Panel, paths: Iterable[np.ndarray]) -> Paths:
    return [panel.place(*path.T) for path in paths if len(path)]


def _add_runs(drawing: Drawing, panels: list[tuple[Panel, Paths]], colour_by: pd.DataFrame) -> None:
    width, opacity = (1.1, 0.85) if len(colour_by) <= 24 else (0.8, 0.7)
    placed = [[panel.place(*path.T) for path in paths] for panel, paths in panels]
    for name, classes in colourings(colour_by).items():
        layer = drawing.layers[name] = legend(name, classes, 26)
        for _, colour, members in classes:
            if own := [paths[run] for paths in placed for run in np.flatnonzero(members) if len(paths[run])]:
                layer += [Lines(own, colour, width, opacity), Dots(np.array([path[-1] for path in own]), colour, 3)]
