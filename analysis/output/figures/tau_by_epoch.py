"""Each measure's τ against the final gap by epoch, with its interval and the epoch from which it predicts."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gensweep.analysis.findings.onsets import final_gap, percent
from gensweep.analysis.output.figures.drawing import (
    BLUE,
    GREY,
    RED,
    Area,
    Dots,
    Drawing,
    Label,
    Lines,
    Mark,
    line,
    shortened,
)
from gensweep.analysis.output.figures.epoch_scale import EpochScale
from gensweep.analysis.output.figures.panel import WIDTH, Panel, PanelGrid, Scale

_END = 16  # the room for the final value, right of the epochs


def tau_by_epoch(group: str, rows: pd.DataFrame, onsets: pd.DataFrame, finals: dict[str, Any], gap: str) -> Drawing:
    """A panel for each of `onsets`. `rows` are the group's epochs, and `finals` its statistics by measure."""
    grid = PanelGrid(len(onsets), top=22, columns=2 if len(onsets) in (1, 2, 4) else 3, row_height=160)
    drawing = Drawing(f"{group}: τ against the {final_gap(gap)}, by epoch", WIDTH, grid.bottom)
    drawing.marks.append(Label(4, 11, shortened(drawing.title, 480), size=9, bold=True))
    epochs = EpochScale.of(rows.epoch, spacing=0.05 * grid.columns)
    by_measure = dict(list(rows.groupby("measure")))
    for number, (_, onset) in enumerate(onsets.iterrows()):
        whole = grid.panel(number, epochs, Scale(-1.08, 1.08))
        panel = replace(whole, top=whole.top + 18, height=whole.height - 18, width=whole.width - _END)
        drawing.marks += panel.axes("epoch", "" if number % grid.columns else "τ")
        drawing.marks += [*_heading(panel, onset), *_path(panel, by_measure[onset.measure])]
        if final := finals.get(onset.measure):
            drawing.marks += _end(panel, final)
    return drawing


def _heading(panel: Panel, onset: pd.Series) -> list[Mark]:
    name = Label(panel.left, panel.top - 13, shortened(onset.measure, panel.width + _END), size=7.5, bold=True)
    if pd.isna(onset.epoch):
        return [name, Label(panel.left, panel.top - 4, "does not stay beyond chance", colour=GREY, size=7)]
    share = f", {percent(onset.share_of_training)} of training" if pd.notna(onset.share_of_training) else ""
    x = panel.place(np.array([float(onset.epoch)]), np.zeros(1))[0, 0]
    return [
        name,
        Label(panel.left, panel.top - 4, f"from epoch {onset.epoch}{share}", colour=RED, size=7),
        line(x, panel.top, x, panel.top + panel.height, RED, 0.8),
    ]


def _path(panel: Panel, rows: pd.DataFrame) -> list[Mark]:
    epochs, tau = rows.epoch.to_numpy(float), rows.tau_gap.to_numpy()
    low, high = (panel.place(epochs, rows[name].to_numpy()) for name in ("tau_gap_low", "tau_gap_high"))
    points, zero = panel.place(epochs, tau), panel.top + panel.height / 2
    marks: list[Mark] = [line(panel.left, zero, panel.left + panel.width, zero, GREY, 0.5)]
    for part in _stretches(~np.isnan(low[:, 1])):
        outline = np.concatenate([low[part], high[part][::-1]])
        marks.append(Area(outline, BLUE, 0.16) if len(part) > 1 else Lines([outline], BLUE, 2, 0.16))
    marks.append(Lines([points[part] for part in _stretches(~np.isnan(tau))], BLUE, 1.1))
    return marks + _points(points[~np.isnan(tau)], rows.beats_chance.to_numpy()[~np.isnan(tau)])


def _end(panel: Panel, final: Any) -> list[Mark]:
    points = panel.place(np.zeros(3), np.array([final.tau_gap, final.tau_gap_low, final.tau_gap_high]))
    points[:, 0] = x = panel.left + panel.width + _END
    marks: list[Mark] = [Label(x, panel.top + panel.height + 9, "end", "middle", GREY, 6.5)]
    if pd.notna(final.tau_gap_low):
        marks.append(Lines([points[1:]], BLUE, 2, 0.25))
    return marks + _points(points[:1], np.array([final.beats_chance]))


def _points(points: np.ndarray, beats_chance: np.ndarray) -> list[Mark]:
    """Hollow within chance."""
    dots = [Dots(points, BLUE, 4.2), Dots(points[~beats_chance], "#ffffff", 2.7)]
    return [each for each in dots if len(each.points)]


def _stretches(known: np.ndarray) -> list[np.ndarray]:
    """The places of each unbroken stretch, so that no line is drawn across an epoch without a value."""
    places = np.flatnonzero(known)
    return [part for part in np.split(places, np.flatnonzero(np.diff(places) > 1) + 1) if len(part)]
