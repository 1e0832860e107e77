"""A rerun of the thesis's study beside what the thesis published."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from gensweep.analysis.study import Study
from gensweep.analysis.thesis.against.levels import levels
from gensweep.analysis.thesis.against.matching import match
from gensweep.analysis.thesis.against.scores import scores


@dataclass(frozen=True)
class Comparison:
    runs: pd.DataFrame  # group, run_id, lr, width, depth, then each quantity beside `<quantity>_published`
    summary: pd.DataFrame  # a row for each group and quantity; `levels` has the columns
    notes: list[str]  # what was not matched, and how far the scales can be trusted

    @cached_property
    def statistics(self) -> pd.DataFrame:
        """A row for each group, measure and statistic. It takes seconds, so it waits until it is asked for."""
        return scores(self.runs)


def compare(study: Study) -> Comparison:
    runs, notes = match(study)
    return Comparison(runs, levels(runs), notes)
