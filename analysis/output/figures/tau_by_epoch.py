"""Each measure's τ against the final gap by epoch, with its interval and the epoch from which it predicts."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from gensweep.analysis.findings.onsets import percent
from gensweep.analysis.output.figures.labels import labels
from gensweep.analysis.output.figures.layout import ReportFigure, panels
from gensweep.analysis.output.figures.scales import fit_epochs
from gensweep.analysis.output.figures.style import BLUE, GREY, PAGE_WIDTH, RED, SMALL_SIZE


def tau_by_epoch(rows: pd.DataFrame, onsets: pd.DataFrame, finals: dict[str, Any]) -> ReportFigure:
    """A panel for each of `onsets`. `rows` are the group's epochs, and `finals` its statistics by measure."""
    columns = 2 if len(onsets) in (1, 2, 4) else 3
    figure, every = panels(len(onsets), columns, 76, top=40, above=20, right=22)
    by_measure = dict(list(rows.groupby("measure")))
    titles = labels(onsets.measure, PAGE_WIDTH / columns - 44, may_wrap=False)
    for number, (axes, (_, onset)) in enumerate(zip(every, onsets.iterrows(), strict=True)):
        own = by_measure[onset.measure]
        epochs, tau, beyond = own.epoch.to_numpy(float), own.tau_gap.to_numpy(), own.beats_chance.to_numpy()
        fit_epochs(axes, rows.epoch.to_numpy(float))
        axes.set(ylim=(-1.08, 1.08), yticks=[-1, -0.5, 0, 0.5, 1], ylabel="" if number % columns else "τ")
        axes.set_title(titles[number], loc="left", pad=13)
        axes.axhline(0, color=GREY, lw=0.5)
        # With an edge, or the interval of a lone epoch would not show.
        axes.fill_between(epochs, own.tau_gap_low, own.tau_gap_high, color=BLUE, alpha=0.16, lw=0.8)
        axes.plot(epochs, tau, color=BLUE, label="τ")
        axes.plot(epochs[beyond], tau[beyond], "o", color=BLUE, markersize=2.8)
        axes.plot(epochs[~beyond], tau[~beyond], "o", color=BLUE, markersize=2.8, markerfacecolor="white")
        _mark_onset(axes, onset)
        if final := finals.get(onset.measure):
            _plot_final(axes, final)
    return figure


def _mark_onset(axes: Axes, onset: pd.Series) -> None:
    text, colour = "does not stay beyond chance", GREY
    if pd.notna(onset.epoch):
        share = f", {percent(onset.share_of_training)} of training" if pd.notna(onset.share_of_training) else ""
        text, colour = f"from epoch {onset.epoch}{share}", RED
        axes.axvline(onset.epoch, color=RED, lw=0.8, label="onset")
    axes.text(0, 1.05, text, transform=axes.transAxes, color=colour, size=SMALL_SIZE)


def _plot_final(axes: Axes, final: Any) -> None:
    """Right of the epochs, since runs end at different ones."""
    x = 1 + 13 * axes.figure.dpi / 72 / axes.bbox.width
    outside: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "clip_on": False, "color": BLUE}
    axes.plot([x, x], [final.tau_gap_low, final.tau_gap_high], lw=2, alpha=0.25, **outside)
    face = BLUE if final.beats_chance else "white"
    axes.plot(x, final.tau_gap, "o", markersize=2.8, markerfacecolor=face, label="end", **outside)
    axes.text(x, -0.04, "end", transform=axes.transAxes, ha="center", va="top", color=GREY, size=SMALL_SIZE)
