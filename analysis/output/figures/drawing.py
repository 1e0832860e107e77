"""A figure as plain marks. Lengths are in points, from the top left corner."""

import unicodedata
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gensweep.analysis.wording import printable

INK, GREY, RULE, PALE, BLUE, RED = "#1c2430", "#667080", "#c5cad2", "#eceef1", "#1f62a8", "#b8432a"
TEXT_SIZE = 8.0
Anchor = Literal["start", "middle", "end"]


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float
    colour: str
    hint: str = ""  # shown under the pointer in a browser


@dataclass(frozen=True)
class Lines:
    paths: list[np.ndarray]  # each a row a point
    colour: str
    width: float = 0.6
    opacity: float = 1.0


@dataclass(frozen=True)
class Area:
    outline: np.ndarray  # a row a point
    colour: str
    opacity: float = 1.0


@dataclass(frozen=True)
class Dots:
    points: np.ndarray
    colour: str
    diameter: float = 4.0
    opacity: float = 1.0


@dataclass(frozen=True)
class Label:
    x: float
    y: float  # of the baseline
    text: str
    anchor: Anchor = "start"
    colour: str = INK
    size: float = TEXT_SIZE
    bold: bool = False
    angle: float = 0  # degrees, anticlockwise


Mark = Box | Lines | Area | Dots | Label


@dataclass
class Drawing:
    title: str
    width: float
    height: float
    marks: list[Mark] = field(default_factory=list)
    # Alternatives over the same marks, by name: a switch in the browser, a page each in the PDF.
    layers: dict[str, list[Mark]] = field(default_factory=dict)


def line(x0: float, y0: float, x1: float, y1: float, colour: str = RULE, width: float = 0.6) -> Lines:
    return Lines([np.array([[x0, y0], [x1, y1]])], colour, width)


def text_width(text: str, size: float = TEXT_SIZE) -> float:
    """An estimate that errs on the wide side, since the browser chooses the font."""
    return size * sum(1.0 if c in "mwMW" or unicodedata.east_asian_width(c) == "W" else 0.6 for c in text)


def shortened(name: str, width: float = 190) -> str:
    """The name, cut in the middle to fit: variants of a measure differ at the end."""
    name = printable(name)
    keep = int(len(name) * width / max(text_width(name), 1))
    return name if keep >= len(name) else f"{name[: keep // 2]}…{name[len(name) - (keep - 1) // 2 :]}"


def blend(stops: list[str], share: float) -> str:
    """The colour that lies `share` of the way along evenly spaced stops."""
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    return "#" + bytes(round(np.interp(share, np.linspace(0, 1, len(stops)), values)) for values in channels).hex()
