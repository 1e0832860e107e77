"""Which runs count, in which group, and with what gap."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.cells import label, level, numbers
from gensweep.analysis.sources.source import Source
from gensweep.analysis.study.columns import with_plain_names
from gensweep.analysis.study.gaps import gap_values
from gensweep.analysis.study.repeats import EARLIER_STEP, earlier_steps
from gensweep.analysis.study.shared_paths import COPY, copies
from gensweep.analysis.study.states import NO_GAP, describe_states, reasons_by_state
from gensweep.analysis.wording import first_few


@dataclass(frozen=True)
class CountedRuns:
    runs: pd.DataFrame  # all of them, with a column for the gap
    operands: pd.DataFrame  # the gap's one or two columns, as numbers
    gap: pd.Series  # named as its column
    names: pd.Series  # each run's group
    members: dict[str, pd.Index]  # by group, each run once
    by_state: pd.Series  # why its state leaves a run out, or ""
    reasons: pd.Series  # why anything does, or ""
    notes: list[str]

    @property
    def counting(self) -> dict[str, pd.Index]:
        return {name: rows[self.reasons[rows] == ""] for name, rows in self.members.items()}

    def results(self, column: pd.Series) -> pd.Series:
        return _results(column, self.by_state)


def count_runs(
    source: Source, options: ReportOptions, operands: Sequence[str], by: str, hparams: Sequence[str]
) -> CountedRuns:
    """`by` is the groups' column, and `hparams` are those that the user named."""
    by_state = reasons_by_state(state_columns(source), options.converged_only)
    parts = pd.concat([_results(source.runs[name], by_state) for name in operands], axis="columns")
    gap = gap_values(parts).rename(options.gap)
    runs = with_plain_names(source)
    if len(operands) > 1:
        runs = runs.assign(**{options.gap: gap})
    names = group_names(runs[by])
    members = {str(name): _once_each(rows, source) for name, rows in runs.groupby(names, sort=False)}
    reasons, notes = _why_left_out(source, options, by_state, gap, given=[by, *hparams])
    for rows in members.values():
        reasons[copies(source, rows[reasons[rows] == ""])] = COPY
    return CountedRuns(runs, parts, gap, names, members, by_state, reasons, notes)


def group_names(column: pd.Series) -> pd.Series:
    return column.map(lambda cell: label(cell) or "(none)")


def state_columns(source: Source) -> pd.DataFrame:
    return source.runs[[name for name in source.states if name in source.runs]]


def _once_each(runs: pd.DataFrame, source: Source) -> pd.Index:
    """A store lists a shared run for each of its groups, and --group can bring those rows together."""
    return runs.drop_duplicates("run_id").index if source.is_store else runs.index


def _results(column: pd.Series, by_state: pd.Series) -> pd.Series:
    """The column's numbers. A run that its state leaves out may have a word such as OOM in place of one."""
    is_word = [bool(why) and isinstance(level(cell), str) for cell, why in zip(column, by_state, strict=True)]
    return numbers(column.mask(np.array(is_word, bool)))


def _why_left_out(
    source: Source, options: ReportOptions, by_state: pd.Series, gap: pd.Series, given: list[str]
) -> tuple[pd.Series, list[str]]:
    """The reason for each run, or "" if it counts, and the notes that go with them."""
    reasons = by_state.mask((by_state == "") & ~np.isfinite(gap), NO_GAP)
    earlier, notes = earlier_steps(source, given)
    reasons[earlier] = EARLIER_STEP
    for _, cells in state_columns(source).loc[_once_each(source.runs, source).difference(earlier)].items():
        notes += describe_states(cells, by_state, source.is_store, options.converged_only)
    # A store may be reported on before its first result.
    if all(reasons) and (not source.is_store or "max_epochs" in set(reasons)):
        counts = first_few((f"{count} {why}" for why, count in Counter(reasons).items()), 8)
        remedy = "leave out --converged-only" if "max_epochs" in set(reasons) else "give finished runs that have a gap"
        raise AnalysisError(f"No run is left to score (left out: {counts}); {remedy}.")
    return reasons, notes
