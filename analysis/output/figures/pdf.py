"""A drawing as PDF, a page a layer, straight through matplotlib's renderer. No text is ever read as mathtext."""

import io
import math
import warnings
from functools import cache
from pathlib import Path as FilePath
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from gensweep.analysis.output.figures.drawing import Area, Box, Dots, Drawing, Label, Lines, Mark
from gensweep.analysis.wording import printable

# Whatever the user's matplotlibrc says, the same input gives the same bytes.
_SETTINGS: Any = {
    "pdf.fonttype": 3,
    "pdf.use14corefonts": False,
    "pdf.compression": 1,
    "path.simplify": False,
    "savefig.bbox": None,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}


def to_pdf(drawing: Drawing) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings(), mpl.rc_context(_SETTINGS), PdfPages(file, metadata={"CreationDate": None}) as pdf:
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # it is drawn as a box
        for layer in drawing.layers.values() or [[]]:
            figure = Figure((drawing.width / 72, drawing.height / 72), frameon=False)
            figure.add_artist(_Page(drawing.marks + layer, drawing.height))
            pdf.savefig(figure)
    return file.getvalue()


class _Page(Artist):
    def __init__(self, marks: list[Mark], height: float) -> None:
        super().__init__()
        self.marks, self.height = marks, height

    def draw(self, renderer: Any) -> None:
        upright = Affine2D().scale(1, -1).translate(0, self.height)
        for mark in self.marks:
            pen = renderer.new_gc()
            pen.set_foreground(mark.colour)
            if isinstance(mark, Label):
                self._write(renderer, pen, mark)
            elif isinstance(mark, Box):
                pen.set_linewidth(0)
                place = Affine2D().scale(mark.width, mark.height).translate(mark.x, mark.y) + upright
                renderer.draw_path(pen, Path.unit_rectangle(), place, pen.get_rgb()[:3])
            elif isinstance(mark, Area):
                pen.set_linewidth(0)
                pen.set_alpha(mark.opacity)
                renderer.draw_path(pen, Path(mark.outline.round(1)), upright, pen.get_rgb())
            elif isinstance(mark, Dots) or mark.paths:
                pen.set_linewidth(mark.width if isinstance(mark, Lines) else mark.diameter)
                pen.set_alpha(mark.opacity)
                pen.set_capstyle("round")
                renderer.draw_path(pen, _path(mark), upright)
            pen.restore()

    def _write(self, renderer: Any, pen: Any, label: Label) -> None:
        text, angle = printable(label.text), math.radians(label.angle)
        back = {"start": 0, "middle": 0.5, "end": 1}[label.anchor]
        if back:
            back *= label.size * sum(_advance(character, label.bold) for character in text)
        x, y = label.x - back * math.cos(angle), self.height - label.y - back * math.sin(angle)
        renderer.draw_text(pen, x, y, text, _font(label.size, label.bold), label.angle, ismath=False)


def _path(mark: Lines | Dots) -> Path:
    if isinstance(mark, Dots):  # a very short line with round ends
        points = np.repeat(mark.points.round(1), 2, axis=0)
        points[1::2, 0] += 0.01
        return Path(points, np.tile([Path.MOVETO, Path.LINETO], len(mark.points)))
    points = np.concatenate(mark.paths).round(1)
    codes = np.full(len(points), Path.LINETO)
    codes[np.cumsum([0, *map(len, mark.paths[:-1])])] = Path.MOVETO
    return Path(points, codes)


@cache
def _font(size: float, bold: bool) -> FontProperties:
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return FontProperties(fname=FilePath(mpl.get_data_path(), "fonts", "ttf", name), size=size)


@cache
def _advance(character: str, bold: bool) -> float:
    """A character's width at size 1. Laying out each whole label to centre it would double the time."""
    wide, narrow = (
        text_to_path.get_text_width_height_descent(text, _font(1, bold), False)[0] for text in (f"|{character}|", "||")
    )
    return wide - narrow
