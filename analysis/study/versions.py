"""Older versions of a measure, such as `mine[code=3f2a]` beside `mine`: runs.csv keeps them, and nothing else does."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.cells import is_missing, level
from gensweep.analysis.sources.columns import choose
from gensweep.analysis.sources.source import STANDARD_ERROR, Source
from gensweep.analysis.sources.traits import built_in_traits
from gensweep.analysis.wording import first_few
from gensweep.format.versions import CODE, VERSION

_COLUMN = re.compile(rf"(?P<variant>(?P<measure>[^\[@]+?)(\[.*\])?)(?P<rest>(@[^\[\]]+?)?({STANDARD_ERROR})?)")
Columns = dict[str, str]  # of one variant of a measure, by what follows its name: "", "@2", "_standard_error"


def set_older_versions_aside(source: Source, options: ReportOptions) -> tuple[Source, pd.DataFrame]:
    """The source without those that were not asked for, and their columns."""
    older, copies = _versioned_columns(source)
    hidden = older | copies
    if not hidden:
        return source, source.runs[[]]
    shown = _named(hidden, source, options) | (older.keys() if options.older_versions else set())
    aside = {column for variant in hidden.keys() - shown for column in hidden[variant].values()}
    measures = [name for name in source.measures if name not in aside]
    measures += [variant for variant in hidden if variant in shown and variant not in measures]
    notes = list(source.notes)
    if unscored := [variant for variant in older if variant not in shown]:
        notes.append(
            f"Older versions, which are not scored: {first_few(unscored, 8)}. runs.csv keeps them, and "
            "--older-versions scores them too."
        )
    edited = {variant.partition("[")[0] for variant in unscored if any("@" in rest for rest in older[variant])}
    if edited and (untimed := sorted(edited - _timed_measures(source.runs.drop(columns=list(aside))))):
        notes.append(
            f"Only an older version was taken through training: {first_few(untimed, 8)}. "
            "`gensweep measure` with --at snapshots takes the newest there too."
        )
    columns = [name for name in source.runs if name in aside]
    return replace(source, runs=source.runs.drop(columns=columns), measures=measures, notes=notes), source.runs[columns]


def _timed_measures(runs: pd.DataFrame) -> set[str]:
    """Those with a value at a snapshot, other than the final value of a run that had stopped."""
    found = set()
    for match in filter(None, (_COLUMN.fullmatch(str(column)) for column in runs)):
        if "@" in match["rest"] and not match["rest"].endswith(STANDARD_ERROR):
            cells, final = runs[match.string], runs.get(match["variant"])
            if (~cells.map(is_missing) & (cells != final)).any():
                found.add(match["measure"])
    return found


def _versioned_columns(source: Source) -> tuple[dict[str, Columns], dict[str, Columns]]:
    """The older variants, and those that repeat the newest under its digest. A table tells only by names and cells."""
    measures: dict[str, dict[str, Columns]] = defaultdict(lambda: defaultdict(dict))
    for column in map(str, source.runs):
        if match := _COLUMN.fullmatch(column):
            measures[match["measure"]][match["variant"]][match["rest"]] = column
    older: dict[str, Columns] = {}
    copies: dict[str, Columns] = {}
    for measure, variants in measures.items():
        unsure = {name: each for name, each in variants.items() if not (source.is_store and name in source.measures)}
        edits = {name: each for name, each in unsure.items() if _has_key(name, CODE)}
        corrected = {name: each for name, each in unsure.items() if _has_key(name, VERSION) and name not in edits}
        if measure not in built_in_traits():
            corrected = {}
        newest = [each for name, each in variants.items() if name not in edits and name not in corrected]
        same = {name: each for name, each in edits.items() if any(_agree(source.runs, each, new) for new in newest)}
        if same or source.is_store:
            older |= {name: each for name, each in edits.items() if name not in same}
            copies |= same
        if newest:
            older |= corrected
    return older, copies


def _has_key(variant: str, key: str) -> bool:
    return f"[{key}=" in variant or f",{key}=" in variant


def _agree(runs: pd.DataFrame, first: Columns, second: Columns) -> bool:
    shared = first.keys() & second.keys()
    return bool(shared) and all(runs[first[rest]].map(level).equals(runs[second[rest]].map(level)) for rest in shared)


def _named(hidden: dict[str, Columns], source: Source, options: ReportOptions) -> set[str]:
    """Those that a flag names. A glob reaches them only if it fits no other column."""
    variants = {column: variant for variant, columns in hidden.items() for column in columns.values()}
    others = [name for name in source.runs if name not in variants]
    named = {variant for variant in hidden if any(variant in text for text in (options.gap, options.group or ""))}
    for pattern in (*options.measures, *options.hparams):
        if not _matches(pattern, others):
            named.update(variants[column] for column in _matches(pattern, list(variants)))
    return named


def _matches(pattern: str, columns: list[str]) -> list[str]:
    with suppress(AnalysisError):
        return choose("", [pattern], columns, columns)
    return []
