"""The figures for a user of Python."""

from collections.abc import Iterator, Mapping

from matplotlib.figure import Figure

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.output.figures.plot import Plot
from gensweep.analysis.output.figures.style import report_style


class Gallery(Mapping[str, Figure]):
    """The report's figures, by the names of their files. Each look-up draws a new matplotlib Figure."""

    def __init__(self, plots: dict[str, Plot]) -> None:
        self._plots = plots

    def draw(self, name: str, colour_by: str | None = None) -> Figure:
        """Draw a figure with its runs coloured by the hyper-parameter `colour_by`; by default, as the report opens.

        Raises:
            KeyError: if there is no figure of that name.
            gensweep.AnalysisError: if the figure cannot be coloured by `colour_by`.
        """
        if name not in self._plots:
            raise KeyError(f"There is no figure {name!r}; there are: {', '.join(self) or 'none'}.")
        plot = self._plots[name]
        choices = [choice for choice in plot.colourings if choice]
        if colour_by is not None and colour_by not in choices:
            remedy = f"choose one of {', '.join(choices)}" if choices else "leave out colour_by"
            raise AnalysisError(f"The figure {name} cannot be coloured by {colour_by!r}; {remedy}.")
        with report_style():
            figure = plot.draw()
            plot.colour(figure, colour_by or next(iter(plot.colourings)))
            for axes in figure.axes:  # Ticks are made on first use, which would be in the user's style.
                axes.xaxis.get_major_ticks()
                axes.yaxis.get_major_ticks()
        return figure

    def __getitem__(self, name: str) -> Figure:
        return self.draw(name)

    def __contains__(self, name: object) -> bool:
        return name in self._plots

    def __iter__(self) -> Iterator[str]:
        return iter(self._plots)

    def __len__(self) -> int:
        return len(self._plots)

    def __repr__(self) -> str:
        return f"<figures: {', '.join(self)}>"
