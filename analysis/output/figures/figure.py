"""A figure of the report."""

from dataclasses import dataclass

from gensweep.analysis.output.figures.drawing import GREY, Drawing, Label, text_width


@dataclass(frozen=True)
class Figure:
    name: str  # for its files
    drawing: Drawing


def named(name: str, drawing: Drawing | None, remark: str = "") -> Figure | None:
    """The remark goes below the drawing, since its file is used without the page."""
    if drawing and remark:
        drawing.marks.append(Label(4, drawing.height + 7, remark, colour=GREY, size=7))
        drawing.width, drawing.height = max(drawing.width, text_width(remark, 7) + 8), drawing.height + 12
    return Figure(name, drawing) if drawing else None
