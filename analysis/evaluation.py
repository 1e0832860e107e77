"""What `gensweep.evaluate` returns: the findings, and ways to show them."""

from dataclasses import InitVar, dataclass
from typing import TYPE_CHECKING

from gensweep.analysis.findings import Findings
from gensweep.analysis.output import notebook
from gensweep.analysis.study import Study

if TYPE_CHECKING:
    from gensweep.analysis.output.figures.gallery import Gallery


@dataclass(frozen=True, repr=False)
class Evaluation(Findings):
    """The findings of a study. Their fields are DataFrames and sentences; see `gensweep.evaluate`."""

    # No field, so that `asdict` holds the findings alone. With a default, `replace` passes it on.
    if TYPE_CHECKING:
        _study: Study
    else:
        _study: InitVar[Study] = None

        def __post_init__(self, study: Study) -> None:
            object.__setattr__(self, "_study", study)

    @property
    def figures(self) -> "Gallery":
        """The report's figures as matplotlib Figures, by the names of their files. Each look-up draws a new one.

        Example:
            >>> list(findings.figures)
            >>> findings.figures["intervals-control"].savefig("intervals.pdf")
            >>> findings.figures.draw("scatter-control", colour_by="width")
        """
        # Here, since matplotlib takes half a second to import.
        from gensweep.analysis.output.figures.catalogue import catalogue
        from gensweep.analysis.output.figures.gallery import Gallery

        return Gallery(catalogue(self._study, self))

    def __repr__(self) -> str:
        return notebook.as_text(self)

    def _repr_html_(self) -> str:
        """What a notebook shows: the summary, and each group's compact table."""
        return notebook.as_html(self._study, self)
