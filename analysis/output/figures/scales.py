"""Which scale and limits an axis gets."""

import math
import re
from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator, SymmetricalLogLocator

from gensweep.analysis.output.figures.labels import labels
from gensweep.analysis.output.figures.style import label

_EXTREME = 1e130  # beyond it, matplotlib's ticks overflow
_OVERHANG = 32  # points by which an axis's name may be longer than the axis


def fit(axis: Axis, name: str, values: np.ndarray, may_log: bool = True) -> None:
    """Name the axis and make room for the finite values. Positive ones that span a factor of 50 get a log scale."""
    finite = np.clip(values[np.isfinite(values)], -_EXTREME, _EXTREME)
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    if may_log and low > 0 and high > 50 * max(low, 1 / _EXTREME):
        low = max(low, 1 / _EXTREME)
        margin = (high / low) ** 0.06
        set_scale(axis, name, low / margin, high * margin, log=True)
    else:
        margin = 0.06 * (high - low) if high - low > max(1e-12 * abs(high), 1e-280) else max(0.1 * abs(high), 1e-3)
        set_scale(axis, name, low - margin, high + margin)


def set_scale(axis: Axis, name: str, low: float, high: float, log: bool = False) -> None:
    axes, letter = axis.axes, "x" if axis is axis.axes.xaxis else "y"
    ticks = min(max(round(_length(axis) / (26 if letter == "x" else 18)), 3), 8)
    getattr(axes, f"set_{letter}lim")(low, high)
    if log:
        getattr(axes, f"set_{letter}scale")("log")
        axis.set_major_locator(LogLocator(subs=(1, 3) if high < 100 * low else (1,), numticks=ticks))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(_short)
    else:
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
        formatter = axis.get_major_formatter()
        formatter.set_locs(list(axis.get_majorticklocs()))
        if letter == "x" and formatter.get_offset():  # the name goes below a factor such as 1e6
            axis.set_label_coords(0.5, -20 / 72 * axes.figure.dpi / axes.bbox.height)
    room = _length(axis) + _OVERHANG
    axis.set_label_text(f"{label(name, room - 24)} (log)" if log and name else label(name, room))


def name_apart(every: list[Axis], names: Iterable[str]) -> None:
    """Name the same axis of each panel, once it has its scale. The panels must have room for a second line."""
    full = [f"{name} (log)" if axis.get_scale() == "log" else name for axis, name in zip(every, names, strict=True)]
    for axis, text in zip(every, labels(full, _length(every[0]) + _OVERHANG), strict=True):
        axis.set_label_text(text, linespacing=1)


def _length(axis: Axis) -> float:
    axes = axis.axes
    return 72 * (axes.bbox.width if axis is axes.xaxis else axes.bbox.height) / axes.figure.dpi


def _short(value: float, _position: float) -> str:
    """matplotlib's own powers of ten are mathtext, which is slow."""
    return f"{value:g}" if 0.005 < value < 5000 else re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.0e}").replace("-", "−")


def on_axis(axis: Axis, values: np.ndarray) -> np.ndarray:
    """The values, with those that the axis has no room for, such as infinity, on its edge."""
    return np.clip(values, *axis.get_view_interval())


def fit_epochs(axes: Axes, epochs: np.ndarray) -> None:
    """Logarithmic if they span more than a factor of 10, and then linear near 0 to have room for it."""
    first, last = min(epochs[epochs > 0], default=1), epochs.max()
    if last > 10 * first:
        linear = 10 ** math.floor(math.log10(first))
        axes.set_xscale("symlog", linthresh=linear, linscale=0.35)
        subs = (1, 3) if last < 300 * linear else (1,)
        axes.xaxis.set_major_locator(SymmetricalLogLocator(base=10, linthresh=linear, subs=subs))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xlabel("epoch (log)")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        axes.set_xlabel("epoch")
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if last >= 10_000 else "{x:g}")
    scale = axes.xaxis.get_transform()
    low, high = scale.transform(np.array([epochs.min(), last], float))
    margin = 0.04 * (high - low) or 0.5
    axes.set_xlim(*scale.inverted().transform(np.array([low - margin, high + margin])))
