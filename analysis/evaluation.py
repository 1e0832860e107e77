"""What `gensweep.evaluate` returns: the findings, and ways to show them."""

from dataclasses import InitVar, dataclass
from typing import TYPE_CHECKING

from gensweep.analysis.findings import Findings
from gensweep.analysis.study import Study


@dataclass(frozen=True)
class Evaluation(Findings):
    """The findings of a study. Their fields are DataFrames and sentences; see `gensweep.evaluate`."""

    # No field, so that `asdict` and `repr` hold the findings alone. With a default, `replace` passes it on.
    if TYPE_CHECKING:
        _study: Study
    else:
        _study: InitVar[Study] = None

        def __post_init__(self, study: Study) -> None:
            object.__setattr__(self, "_study", study)
