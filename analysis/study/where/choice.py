"""The runs that --where chooses. The study is made of those alone, and the others are then listed beside it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.cells import is_numeric, label
from gensweep.analysis.sources.columns import choose, require
from gensweep.analysis.sources.source import UNGROUPED, Source
from gensweep.analysis.study.columns import with_plain_names
from gensweep.analysis.study.counting import group_names, state_columns
from gensweep.analysis.study.gaps import gap_columns, gap_values
from gensweep.analysis.study.repeats import EARLIER_STEP, earlier_steps, step_columns
from gensweep.analysis.study.schema import Group, Study
from gensweep.analysis.study.states import reasons_by_state
from gensweep.analysis.study.trajectories import TimedTable
from gensweep.analysis.study.where.cautions import check_percent, doubt_choosing_by_gap
from gensweep.analysis.study.where.comparing import Outcome, describe_values, numbers_among, outcomes
from gensweep.analysis.study.where.grammar import Comparison, parse
from gensweep.analysis.wording import counted, first_few


@dataclass(frozen=True)
class Choice:
    source: Source  # with the chosen rows alone
    others: pd.DataFrame  # the other rows, as a study has its runs
    reasons: pd.Series  # why each of those is left out
    notes: list[str]


def choose_runs(source: Source, set_aside: pd.DataFrame, options: ReportOptions) -> Choice:
    """`set_aside` has more columns, which a condition may name too."""
    runs = with_plain_names(TimedTable.of(source, options).applied_to(source))
    columns = list(source.runs)
    by, operands = require("--group", options.group or "group", columns), gap_columns(options.gap, columns)
    gap = " - ".join(operands)
    if len(operands) > 1:
        runs = runs.assign(**{gap: gap_values(runs[operands].apply(numbers_among))})
    cells = runs[list(dict.fromkeys([*columns, gap]))].join(set_aside)
    if "gap" not in cells:  # as in runs.csv
        cells["gap"] = runs[gap]
    if set(runs["group"]) == {UNGROUPED}:
        cells["group"] = runs[by]
    comparisons = [each for text in options.where for each in parse(text, list(cells))]
    found = {each: outcomes(each, cells[each.column]) for each in comparisons}

    given = [by, *choose("--hparams", options.hparams, columns, columns)]
    reasons, notes = _last_steps(source, found, given)
    has_result = (reasons_by_state(state_columns(source), options.converged_only) == "") & (reasons == "")
    candidates = cells[has_result]
    for each in comparisons:
        notes += check_percent(each, candidates[each.column])
    reasons = reasons.where(reasons != "", _reasons(found, has_result))
    _refuse_unreadable(found, cells, has_result & (reasons == ""))
    if all(reasons) or (has_result.any() and all(reasons[has_result])):
        held = dict.fromkeys(describe_values((candidates if len(candidates) else cells)[each.column]) for each in found)
        condition = " and ".join(map(str, comparisons))
        raise AnalysisError(
            f"No run that counts meets --where '{condition}' ({'; '.join(held)}); loosen or correct it."
        )

    notes = [*_describe(found, reasons, candidates), *notes]
    notes += doubt_choosing_by_gap(comparisons, source, [gap, *operands])
    left_out = reasons[reasons != ""]
    return Choice(_only(source, reasons == ""), runs.loc[left_out.index], left_out, notes)


def with_others(study: Study, choice: Choice, is_store: bool) -> Study:
    """The study of the chosen runs, with the others among those left out. A group with no chosen run stays away."""
    others = choice.others
    if not study.runs["group"].equals(choice.source.runs["group"]):  # groups of seeds were pooled
        others = others.assign(Group=others.get("Group", others["group"]), group=UNGROUPED)
    runs = pd.concat([study.runs, others.reindex(columns=study.runs.columns)]).sort_index()
    names = group_names(others[study.options.group or "group"])

    def completed(group: Group) -> Group:
        rows = others.index[names == group.name]
        if is_store:  # a run that groups share has a row for each, and --group can bring those together
            ids = runs.loc[[*group.gap.index, *group.left_out.index, *rows], "run_id"]
            rows = rows.intersection(ids.drop_duplicates().index)
        return replace(group, left_out=pd.concat([group.left_out, choice.reasons[rows]]).sort_index())

    notes = list(choice.notes)
    if emptied := [name for name in names.unique() if name not in {group.name for group in study.groups}]:
        notes.append(f"Not scored, as --where leaves no run there: {first_few(emptied, 12)}.")
    groups = list(map(completed, study.groups))
    return replace(study, runs=runs, groups=groups, notes=[*notes, *study.notes], unchosen=choice.reasons)


def _last_steps(
    source: Source, found: dict[Comparison, pd.Series], given: Sequence[str]
) -> tuple[pd.Series, list[str]]:
    """In a log with a row a step, a run is judged at its last. A condition on the step says which that is."""
    on_steps = {each: results for each, results in found.items() if each.column in step_columns(source)}
    reasons = _reasons(on_steps, pd.Series(True, source.runs.index))
    if all(reasons):
        return reasons, []
    earlier, notes = earlier_steps(replace(source, runs=source.runs[reasons == ""]), given)
    reasons[earlier] = EARLIER_STEP
    return reasons, notes


def _reasons(found: dict[Comparison, pd.Series], has_result: pd.Series) -> pd.Series:
    """A run without a result has empty cells, and its state says better why it is left out."""
    reasons = pd.Series("", has_result.index, object)
    for each, results in found.items():
        reasons[(reasons == "") & (results == Outcome.FAILED)] = f"failing {each}"
    for each, results in found.items():
        reasons[(reasons == "") & (results == Outcome.EMPTY) & has_result] = f"without a value of {each.column}"
    return reasons


def _refuse_unreadable(found: dict[Comparison, pd.Series], cells: pd.DataFrame, would_count: pd.Series) -> None:
    for each, results in found.items():
        if len(rows := cells.index[(results == Outcome.UNREADABLE) & would_count]):
            raise AnalysisError(
                f"Row {rows[0]} of column {each.column!r} holds {label(cells.at[rows[0], each.column])[:40]!r}, which "
                f"--where '{each}' cannot read as a number; correct or empty the cell, or leave it out with !=."
            )


def _only(source: Source, is_chosen: pd.Series) -> Source:
    runs = source.runs[is_chosen]
    measures = [name for name in source.measures if source.is_store or is_numeric(runs[name])]
    return replace(source, runs=runs, measures=measures)


def _describe(found: dict[Comparison, pd.Series], reasons: pd.Series, candidates: pd.DataFrame) -> Iterator[str]:
    counts = Counter(reasons[reasons != EARLIER_STEP])
    total, chosen = counts.total(), counts.pop("", 0)
    if counts:
        listed = ", ".join(f"{count} {why}" for why, count in counts.items())
        yield f"Left out by --where: {total - chosen} of {counted(total, 'run')} ({listed})."
    for each, results in found.items():
        if len(candidates) and Outcome.FAILED not in set(results):
            yield f"No run fails --where '{each}': {describe_values(candidates[each.column])}."
