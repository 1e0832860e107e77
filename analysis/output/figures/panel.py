"""A pair of axes in a drawing, and a grid of them."""

import math
from dataclasses import dataclass

import numpy as np

from gensweep.analysis.output.figures.drawing import GREY, PALE, RULE, Label, Lines, Mark, line, shortened

WIDTH = 640.0
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 14, 8, 34


@dataclass(frozen=True)
class Scale:
    """The range of an axis; with `log`, in powers of ten."""

    low: float
    high: float
    log: bool = False

    @classmethod
    def over(cls, values: np.ndarray, may_log: bool = True) -> "Scale":
        finite = np.clip(values[np.isfinite(values)], -1e300, 1e300)
        if not len(finite):
            return cls(0, 1)
        low, high = float(finite.min()), float(finite.max())
        log = may_log and low > 0 and high > 50 * low
        if log:
            low, high = math.log10(low), math.log10(high)
        margin = 0.06 * (high - low) if high - low > max(1e-12 * abs(high), 1e-300) else max(0.1 * abs(high), 1e-3)
        return cls(low - margin, high + margin, log)

    def share(self, values: np.ndarray) -> np.ndarray:
        """How far along the axis. An infinite value lies on the edge."""
        with np.errstate(all="ignore"):
            return np.clip(((np.log10(values) if self.log else values) - self.low) / (self.high - self.low), 0, 1)

    def ticks(self) -> list[tuple[float, str]]:
        """Two to five round values, each as its share and its label."""
        span = self.high - self.low
        power = 10.0 ** math.floor(math.log10(span / 4))
        step = max(next(power * k for k in (1, 2, 5, 10) if span / (power * k) <= 4.5), 1 if self.log else 0)
        places = [k * step for k in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        labels = [_power(round(place)) if self.log else _short(place, step) for place in places]
        every = 2 if len(places) > 2 and sum(map(len, labels)) > 22 else 1
        return [((place - self.low) / span, label) for place, label in zip(places, labels, strict=True)][::every]


def _power(exponent: int) -> str:
    return f"{10.0**exponent:g}" if abs(exponent) < 4 else f"1e{exponent}".replace("-", "−")


def _short(value: float, step: float) -> str:
    digits = max(math.floor(math.log10(abs(value) or step)) - math.floor(math.log10(step)) + 1, 5)
    return f"{value:.{digits}g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", "−")


@dataclass(frozen=True)
class PanelGrid:
    """Panels in rows below a heading."""

    count: int
    top: float
    columns: int = 4
    row_height: float = 140

    @property
    def bottom(self) -> float:
        return self.top + self.row_height * math.ceil(self.count / self.columns)

    def panel(self, number: int, x: Scale, y: Scale) -> "Panel":
        row, column = divmod(number, self.columns)
        left, top = column * WIDTH / self.columns + _LEFT, self.top + row * self.row_height + _TOP
        return Panel(left, top, WIDTH / self.columns - _LEFT - _RIGHT, self.row_height - _TOP - _BOTTOM, x, y)


@dataclass(frozen=True)
class Panel:
    left: float
    top: float
    width: float
    height: float
    x: Scale
    y: Scale

    def place(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [self.left + self.width * self.x.share(x), self.top + self.height * (1 - self.y.share(y))]
        )

    def axes(self, x_name: str, y_name: str) -> list[Mark]:
        left, top, right, bottom = self.left, self.top, self.left + self.width, self.top + self.height
        marks: list[Mark] = []
        rules = []
        for share, text in self.x.ticks():
            x = left + share * self.width
            rules.append(np.array([[x, top], [x, bottom]]))
            marks.append(Label(x, bottom + 9, text, "middle", GREY, 6.5))
        for share, text in self.y.ticks():
            y = bottom - share * self.height
            rules.append(np.array([[left, y], [right, y]]))
            marks.append(Label(left - 3, y + 2.3, text, "end", GREY, 6.5))
        marks += [Lines(rules, PALE), line(left, top, left, bottom, RULE), line(left, bottom, right, bottom, RULE)]
        marks.append(Label((left + right) / 2, bottom + 20, _name(x_name, self.x, self.width + 50), "middle", size=7.5))
        if y_name:
            name = _name(y_name, self.y, self.height + 34)
            marks.append(Label(left - 33, (top + bottom) / 2, name, "middle", size=7.5, angle=90))
        return marks


def _name(name: str, scale: Scale, room: float) -> str:
    return f"{shortened(name, room - 26)} (log)" if scale.log else shortened(name, room)
