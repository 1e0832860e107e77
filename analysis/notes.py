"""The sentences that say what a study assumed about its source."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd

from analysis.cells import is_missing, level
from analysis.columns import folded
from analysis.options import Options
from analysis.sources.source import Source
from analysis.states import NO_GAP
from analysis.wording import counted, first_few

if TYPE_CHECKING:
    from analysis.study import Group

_HELD_OUT = re.compile(r"(?<![a-z])(test|val|valid|validation|gap)(?![a-z])")


def binned(hparam: str, group: Group) -> str:
    bins = group.hparams[hparam].astype(str).loc[lambda cells: cells.str.match(r"Q\d \(")].nunique()
    return f"Binned by quantile within its group, as few runs share a value: {hparam}, into {bins} bins."


def choices(source: Source, options: Options, groups: list[Group], gap: pd.Series) -> Iterable[str]:
    if gapless := sum((group.left_out == NO_GAP).sum() for group in groups):
        yield f"No finite value of {options.gap}: {counted(gapless, 'run')}, left out."
    if moved := sum((group.gap != gap[group.gap.index]).sum() for group in groups):
        yield f"Counted as tied: {counted(moved, 'gap')} that only floating-point rounding set apart from another."
    if not source.is_store and not source.in_appendix_scales and not options.hparams:
        assumed = ", ".join(dict.fromkeys(name for group in groups for name in group.hparams)) or "none"
        yield f"Taken as hyper-parameters: {assumed}; --hparams names others."
    partly_set = {name for group in groups for name, cells in group.hparams.items() if {""} < set(cells)}
    if partly_set:
        yield f"Empty in some runs, which counts as a value of its own: {', '.join(sorted(partly_set))}."
    if options.as_published:
        yield "NCMI is computed as published, so it depends on the order of the rows."


def doubts(options: Options, groups: list[Group], gap: pd.Series, measures: list[str]) -> list[str]:
    """What may be meant, but is more often a slip."""
    found = []
    if (gap < 0).sum() > (gap > 0).sum():
        found.append(f"{options.gap} is mostly negative; if it is the wrong way round, so is the sign of every τ.")
    held_out = [name for name in measures if _HELD_OUT.search(folded(name))]
    if held_out and not options.measures:
        found.append(f"Scored as measures, though their names suggest held-out data: {first_few(held_out, 8)}.")
    spellings = pd.Series([group.name for group in groups], dtype=object)
    if len(alike := spellings[spellings.map(folded).duplicated(keep=False)]):
        found.append(f"Separate groups, though their names are nearly the same: {first_few(alike, 8)}.")
    for name, raw in (column for group in groups for column in group.raw_hparams.items()):
        cells = raw.map(level)
        words = cells[[isinstance(cell, str) and not is_missing(cell) for cell in cells]]
        if len(words) and any(isinstance(cell, float) for cell in cells):
            found.append(f"Row {words.index[0]} of {name} holds {words.iloc[0]!r} among numbers, a value of its own.")
    return found
