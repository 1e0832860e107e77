"""How the figures look, whatever the user's matplotlibrc says, and how names are set in them."""

import unicodedata
from contextlib import AbstractContextManager
from typing import Any

import matplotlib.style

from gensweep.analysis.wording import printable

INK, GREY, RULE, PALE, BLUE, RED = "#1c2430", "#667080", "#c5cad2", "#eceef1", "#1f62a8", "#b8432a"
TEXT_SIZE, SMALL_SIZE, TITLE_SIZE = 7.0, 6.5, 8.0
COLUMN_WIDTH, PAGE_WIDTH = 3.3 * 72, 7.0 * 72  # of a two-column paper, in points

_SETTINGS: dict[str, Any] = {
    "font.family": "DejaVu Sans",  # comes with matplotlib
    "font.size": TEXT_SIZE,
    "text.color": INK,
    "figure.dpi": 150,
    "axes.edgecolor": RULE,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": TEXT_SIZE,
    "axes.titley": 1.0,  # or matplotlib measures the whole panel to place it
    "axes.titlepad": 4,
    "axes.formatter.limits": (-4, 4),
    "grid.color": PALE,
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.6,
    "lines.markeredgewidth": 0.8,
    "xtick.bottom": False,
    "ytick.left": False,
    **{f"{axis}tick.major.pad": 0 for axis in "xy"},
    **{f"{axis}tick.major.size": 3 for axis in "xy"},
    **{f"{axis}tick.labelsize": SMALL_SIZE for axis in "xy"},
    **{f"{axis}tick.labelcolor": GREY for axis in "xy"},
    "legend.frameon": False,
    "legend.fontsize": SMALL_SIZE,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.0,
    "legend.labelspacing": 0.35,
    "pdf.fonttype": 42,  # TrueType; venues refuse Type 3
    "svg.fonttype": "none",  # text stays text
}


def report_style() -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", _SETTINGS])


def text_width(text: str, size: float = TEXT_SIZE) -> float:
    """In points. An estimate that errs on the wide side, since a browser chooses the font."""
    return size * sum(map(_advance, text))


def _advance(character: str) -> float:
    if character in "mwMW@%…=+<>~^#&" or unicodedata.east_asian_width(character) == "W":
        return 1.0
    return 0.42 if character in "fijlrt.,:-() " else 0.76 if character.isupper() else 0.63


def literal(text: str) -> str:
    """Text that matplotlib will not read as mathtext. Turning mathtext off would also deny it to one who restyles."""
    return printable(text).replace("$", r"\$")


def label(name: str, width: float, size: float = TEXT_SIZE) -> str:
    """A user's name as literal text, cut to fit."""
    return literal(cut(printable(name), width, size))


def cut(name: str, width: float, size: float) -> str:
    """In the middle, since variants differ at the end."""
    text, keep = name, min(len(name), int(width / size / 0.42))
    while text_width(text, size) > width and keep > 2:
        keep -= 1
        text = f"{name[: (keep + 1) // 2]}…{name[-(keep // 2) :]}"
    return text
