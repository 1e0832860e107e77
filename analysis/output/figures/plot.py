"""A figure that is yet to be drawn."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from gensweep.analysis.output.figures.colours import Classes, colour_runs, colourings
from gensweep.analysis.output.figures.layout import ReportFigure, add_remark, add_title


@dataclass(frozen=True)
class Plot:
    name: str  # of its files
    title: str
    draw_panels: Callable[[], ReportFigure]
    colour_by: pd.DataFrame | None = None  # a row a run, and a column for each way to colour them
    remark: str = ""
    on_page: bool = True
    more: list["Plot"] = field(default_factory=list)  # of the measures that it has no room for

    @cached_property
    def colourings(self) -> dict[str, Classes]:
        """Alternatives, by name: a switch in the browser, and a page each in the PDF."""
        return {"": []} if self.colour_by is None else colourings(self.colour_by)

    def draw(self) -> ReportFigure:
        """Call this and `colour` under `report_style`."""
        figure = self.draw_panels()
        if self.remark:
            add_remark(figure, self.remark)
        add_title(figure, self.title)
        return figure

    def colour(self, figure: ReportFigure, name: str) -> None:
        if self.colour_by is not None:
            colour_runs(figure, self.colour_by.index, name, self.colourings[name])
