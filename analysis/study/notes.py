"""The sentences that say what a study assumed about its source."""

from collections.abc import Iterable

import pandas as pd

from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.cells import is_missing, label, level
from gensweep.analysis.sources.columns import folded
from gensweep.analysis.sources.roles import is_named_like_a_setting
from gensweep.analysis.sources.source import UNGROUPED, Source
from gensweep.analysis.study.design import counts_up
from gensweep.analysis.study.schema import Group
from gensweep.analysis.study.states import NO_GAP, describe_flag
from gensweep.analysis.wording import counted, first_few

_MOST_NAMES = 40


def columns_taken(source: Source, options: ReportOptions, groups: list[Group], operands: list[str]) -> Iterable[str]:
    """What each column of a table was taken for."""
    filled = [str(name) for name, cells in source.runs.items() if any(map(label, cells))]
    hparams = list(dict.fromkeys(str(name) for group in groups for name in group.hparams))
    measures = list(dict.fromkeys(str(name) for group in groups for name in group.measures))
    by = options.group or "group"
    taken = {
        "the gap": [options.gap],
        "the groups": [by] if [group.name for group in groups] != [UNGROUPED] else [],
        "the seed": [name for name in source.seeds if name in filled],
        "the state": [name for name in source.states if name in filled],
        "measures": measures,
    }
    remedy = "" if options.hparams else "; --hparams names others"
    yield f"Taken as hyper-parameters: {', '.join(hparams) or 'none'}{remedy}."
    yield " ".join(f"Taken as {role}: {first_few(names, _MOST_NAMES)}." for role, names in taken.items() if names)
    used = {"group", by, *operands, *hparams, *measures, *source.seeds, *source.states}
    unused = [name for name in filled if name not in used]
    passed_over = {
        "Other settings, not scored": [name for name in unused if name in source.settings],
        "Ignored as bookkeeping": [name for name in unused if name in source.bookkeeping],
        "Not scored, as outcomes or text": [
            name for name in unused if name not in {*source.settings, *source.bookkeeping, *source.measures}
        ],
    }
    yield from (f"{why}: {first_few(names, _MOST_NAMES)}." for why, names in passed_over.items() if names)


def table_doubts(source: Source, options: ReportOptions, groups: list[Group]) -> Iterable[str]:
    """Columns and rows that may have been taken for the wrong thing."""
    runs = source.runs.loc[[row for group in groups for row in group.gap.index]]
    counts = {name: values.value_counts() for name, values in pd.concat(group.measures for group in groups).items()}
    gridded = [str(name) for name, count in counts.items() if len(count) > 1 and count.min() >= 3]
    if gridded and not options.measures and not source.axes:
        yield f"Scored as measures, though runs share their values as they would a setting's: {first_few(gridded, 8)}."
    for name in dict.fromkeys(str(name) for group in groups for name in group.hparams if not options.hparams):
        values = runs[name].map(level).nunique()
        is_count = values > 2 and counts_up(runs[name])
        if is_count and (not source.seeds or values == len(runs)) and not is_named_like_a_setting(name):
            yield f"If {name} only numbers the repeats of a configuration, rename it to end in '_seed'."
    if len(groups) > 1 and not options.group and all(group.configurations.nunique() <= 1 for group in groups):
        yield "Each group has one configuration, so only seeds are compared; to pool them, delete the group column."
    yield from _doubtful_rows(source, runs, groups)


def _doubtful_rows(source: Source, runs: pd.DataFrame, groups: list[Group]) -> Iterable[str]:
    """Rows that count, and may be summaries or failed runs."""
    unset = [group.hparams.eq("").all(axis="columns") for group in groups if group.hparams.shape[1] > 1]
    if rows := [str(row) for is_unset in unset for row in is_unset.index[is_unset]]:
        yield (
            f"Counted as runs, though every hyper-parameter is empty: row {first_few(rows, 8)}; "
            "fill them in, or delete any that is a summary."
        )
    seedless = runs.index[runs[[name for name in source.seeds if name in runs]].map(label).eq("").all(axis="columns")]
    if 0 < len(seedless) < len(runs):
        rows = list(map(str, seedless))
        yield f"Counted as runs, though they have no seed: row {first_few(rows, 8)}; delete any that is a summary."
    for name in runs:
        if name not in {"group", *source.states, *source.settings, *source.measures}:
            yield from describe_flag(runs[name])


def choices(options: ReportOptions, groups: list[Group], gap: pd.Series) -> Iterable[str]:
    if gapless := sum((group.left_out == NO_GAP).sum() for group in groups):
        yield f"No finite value of {options.gap}: {counted(gapless, 'run')}, left out."
    if moved := sum((group.gap != gap[group.gap.index]).sum() for group in groups):
        yield f"Counted as tied: {counted(moved, 'gap')} that only floating-point rounding set apart from another."
    partly_set = {name for group in groups for name, cells in group.hparams.items() if {""} < set(cells)}
    if partly_set:
        yield f"Empty in some runs, which counts as a value of its own: {', '.join(sorted(partly_set))}."
    if options.as_published:
        yield "NCMI is computed as published, so it depends on the order of the rows."


def doubts(runs: pd.DataFrame, options: ReportOptions, groups: list[Group], gap: pd.Series) -> list[str]:
    """What may be meant, but is more often a slip."""
    found = []
    if (gap < 0).sum() > (gap > 0).sum() and not any(group.gap_is_loss for group in groups):
        found.append(f"{options.gap} is mostly negative; if it is the wrong way round, so is the sign of every τ.")
    spellings = pd.Series([group.name for group in groups], dtype=object)
    if len(alike := spellings[spellings.map(folded).duplicated(keep=False)]):
        found.append(f"Separate groups, though their names are nearly the same: {first_few(alike, 8)}.")
    for name, rows in ((name, group.gap.index) for group in groups for name in group.hparams):
        cells = runs.loc[rows, name].map(level)
        words = cells[[isinstance(cell, str) and not is_missing(cell) for cell in cells]]
        if len(words) and any(isinstance(cell, float) for cell in cells):
            found.append(f"Row {words.index[0]} of {name} holds {words.iloc[0]!r} among numbers, a value of its own.")
    return found
