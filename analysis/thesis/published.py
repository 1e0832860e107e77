"""The thesis's published runs, which ship with the package."""

from dataclasses import replace

from gensweep.analysis.data import THESIS_RUNS, THESIS_TEST_EXAMPLES
from gensweep.analysis.sources.location import locate
from gensweep.analysis.sources.source import Source
from gensweep.analysis.sources.table import read_table

_TITLE = "Appendix A of An Empirical Investigation of Training Speed and Generalisation (MSc thesis, Oxford, 2021)"


def read_thesis() -> Source:
    table = read_table(locate(str(THESIS_RUNS)))
    return replace(
        table,
        runs=table.runs.assign(test_examples=THESIS_TEST_EXAMPLES),
        heading=f"The {len(table.runs)} runs of {_TITLE}, in its scales and with its rounding.",
        notes=[],
        provenance={"source": _TITLE},
        in_appendix_scales=True,
    )
