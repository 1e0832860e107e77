"""Which columns hold a quantity at a snapshot, as `margin@2` and `margin@loss=0.1` do, and `recall@10` does not."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.cells import level
from gensweep.analysis.sources.columns import choose, find, folded
from gensweep.analysis.sources.source import STANDARD_ERROR, Source
from gensweep.analysis.sources.traits import traits_of_column
from gensweep.format.snapshots import FINAL, Milestone, Snapshot

NONE = "none"  # as the value of --epoch-columns
_NUMBER = r"(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,3})?"
_EPOCH = re.compile(r"(?P<word>(?:epochs?|ep|e)[\s_=:-]*)?(?P<epoch>\d{1,9})(?:\.0*)?")
_MILESTONE = re.compile(rf"(?:train(?:ing)?[\s_])?(?P<quantity>loss|error)\s*=\s*(?P<value>{_NUMBER})")
# After these, a number is by custom the length of a list.
_RANKING = re.compile(
    r"(.*[^a-z])?(recall|precision|prec|n?dcg|m?ap|m?ar|mrr|hits?|hit_?(rate|ratio)|hr|pass|maj|success|coverage|f1"
    r"|cmc|top_?k?)|rank|(.*[^a-z])?(train|test|val)[^a-z][pr]|[pr]"
)
_ACCURACY = re.compile(r"(.*[^a-z])?(acc|accuracy|err|error)")
_TOP_K = {1, 3, 5, 10}
_SPLIT = re.compile(r"train|test|val")


@dataclass(frozen=True)
class TimedColumns:
    """The columns of one quantity."""

    final: str | None  # that of its value at the end of training
    at: dict[Snapshot, str]  # the epochs in order, then the milestones
    spare: list[str]  # standard errors, and second copies


class _Column(NamedTuple):
    column: str
    snapshot: Snapshot
    is_certain: bool  # its name says "epoch", or gives a milestone


def find_timed_columns(source: Source, named: Sequence[str]) -> dict[str, TimedColumns]:
    """By the quantity's name. `named` is --epoch-columns, which replaces every guess."""
    if [folded(name) for name in named] == [NONE]:
        return {}
    known = {*source.settings, *source.seeds, *source.states, *source.bookkeeping}
    columns = list(map(str, source.runs))
    families = _families([column for column in columns if named or column not in known], columns)
    families = _named(families, named) if named else _recognised(families, columns, is_sweep=bool(source.axes))
    return {name: _gathered(source, name, members) for name, members in families.items()}


def _parse(column: str) -> tuple[str, _Column] | None:
    name, _, time = (part.strip() for part in column.rpartition("@"))
    if name and (match := _EPOCH.fullmatch(time.lower())):
        return name, _Column(column, int(match["epoch"]), bool(match["word"]))
    if name and (match := _MILESTONE.fullmatch(time.lower())):
        return name, _Column(column, Milestone(match["quantity"], float(match["value"].replace(",", "."))).name, True)
    return None


def _families(candidates: list[str], columns: list[str]) -> dict[str, list[_Column]]:
    """Under the name of the final value's column, or else under the first of its spellings."""
    families: dict[str, list[_Column]] = defaultdict(list)
    spellings: dict[str, str] = {}
    plain = [column for column in columns if not _parse(column)]
    for name, column in filter(None, map(_parse, candidates)):
        families[find(name, plain) or spellings.setdefault(folded(name), name)].append(column)
    return families


def _named(families: dict[str, list[_Column]], patterns: Sequence[str]) -> dict[str, list[_Column]]:
    columns = [each.column for members in families.values() for each in members]
    if not columns:
        raise AnalysisError("No column is named like margin@2; rename some, or leave out --epoch-columns.")
    chosen = set(choose("--epoch-columns", patterns, [*families, *columns], [*families, *columns]))
    kept = {name: [each for each in members if {name, each.column} & chosen] for name, members in families.items()}
    return {name: members for name, members in kept.items() if members}


def _recognised(families: dict[str, list[_Column]], columns: list[str], is_sweep: bool) -> dict[str, list[_Column]]:
    """A quantity's bare numbers are all epochs, or none of them is."""
    numbers = {name: {each.snapshot for each in members if not each.is_certain} for name, members in families.items()}
    # sharpness@1 beside sharpness@0.5 is a radius.
    parts = (folded(column).rpartition("@") for column in columns if not _parse(column))
    fractional = {name.strip("_") for name, _, time in parts if re.fullmatch(_NUMBER, time.strip("_"))}
    possible = [name for name in families if folded(name) not in fractional]
    usual = [name for name in possible if 0 in numbers[name] or not _RANKING.fullmatch(folded(name))]
    unmistakable = [name for name in usual if not (_ACCURACY.fullmatch(folded(name)) and numbers[name] <= _TOP_K)]
    timed = {name for name in unmistakable if name in columns or len(families[name]) > 1 or traits_of_column(name)}
    epochs = {each.snapshot for name in timed for each in families[name]}
    # A lone column, or test_acc@5, goes by the company that it keeps. So does a measure of any name in a sweep.
    followers = possible if is_sweep else unmistakable + [name for name in usual if _SPLIT.search(folded(name))]
    timed |= {name for name in followers if numbers[name] <= epochs}
    kept = {name: [each for each in members if each.is_certain or name in timed] for name, members in families.items()}
    return {name: members for name, members in kept.items() if members}


def _gathered(source: Source, name: str, members: list[_Column]) -> TimedColumns:
    runs = source.runs
    at: dict[Snapshot, str] = {}
    spare = [each.column + STANDARD_ERROR for each in members if each.column + STANDARD_ERROR in runs]
    for column, snapshot, _ in sorted(members, key=lambda each: in_order(each.snapshot)):
        if at.setdefault(snapshot, column) == column:
            continue
        if not runs[column].map(level).equals(runs[at[snapshot]].map(level)):
            raise AnalysisError(
                f"Columns {at[snapshot]!r} and {column!r} are both {name}@{snapshot}, and they differ; rename one, "
                f"or give --epoch-columns {NONE}."
            )
        spare.append(column)
    final = name if name in runs else find(f"{name}@{FINAL}", list(map(str, runs)))
    return TimedColumns(final, at, spare)


def in_order(snapshot: Snapshot) -> tuple[str, float]:
    """A key that sorts the epochs first, and then the milestones as a run would pass them."""
    if isinstance(snapshot, int):
        return "", snapshot
    quantity, value = Milestone.from_name(snapshot)
    return quantity, -value
