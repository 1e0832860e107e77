"""A sweep's runs that differ only in when they stop. They follow one path, so they are no separate evidence."""

from collections.abc import Iterator

import pandas as pd

from gensweep.analysis.sources.cells import label
from gensweep.analysis.sources.source import Source
from gensweep.analysis.study.design import codes_of
from gensweep.analysis.study.schema import Group, in_group
from gensweep.analysis.wording import counted, first_few

COPY = "the same network as another run"
_STOPPING = ("max_epochs", "milestone", "stop_on")
_RESULT = ("epochs", "train_loss", "test_loss", "gap")


def copies(source: Source, rows: pd.Index) -> pd.Index:
    """Those that ended as an earlier row of their path did. A store lists the last sweep's runs first."""
    runs = source.runs.loc[rows]
    if not (stopping := _varying(source, runs)) or not set(_RESULT) <= set(runs):
        return rows[:0]
    networks, stops = codes_of(runs[[*_others(source, stopping), *_RESULT]]), codes_of(runs[stopping])
    return rows[stops != stops.groupby(networks).transform("first")]


def describe_copies(groups: list[Group]) -> Iterator[str]:
    if count := sum((group.left_out == COPY).sum() for group in groups):
        yield (
            f"Left out as copies: {counted(count, 'run')}. Each differs from one that counts only in when it was to "
            f"stop ({', '.join(_STOPPING)}), and ended at the same epoch with the same result."
        )


def warn_of_shared_paths(source: Source, groups: list[Group]) -> Iterator[str]:
    """They are not taken for seeds, since a longer run and a shorter one cannot be shuffled as two seeds can."""
    counts, settings = [], set()
    for group in groups:
        runs = source.runs.loc[group.gap.index]
        if not (stopping := _varying(source, runs)):
            continue
        shared = runs[_others(source, stopping)]
        if "schedule" in runs and "max_epochs" in runs:  # under cosine, max_epochs changes every step
            shared = shared.assign(max_epochs=runs["max_epochs"].where(runs["schedule"].map(label) == "cosine"))
        if count := (codes_of(runs[stopping]).groupby(codes_of(shared)).transform("nunique") > 1).sum():
            counts.append(f"{count} of {len(runs)} runs{in_group(group.name, groups)}")
            settings.update(stopping)
    if counts:
        names = sorted(settings)
        yield (
            f"Not independent: {first_few(counts, 6)} follow the same path as another, and differ only in "
            f"{' or '.join(names)}. They count as separate evidence, so intervals may be too narrow and "
            f"“beyond chance” too easy; --group {names[0]} scores each value by itself."
        )


def _varying(source: Source, runs: pd.DataFrame) -> list[str]:
    """Only a sweep is known to have all its settings, and to mean these by these names."""
    if not source.axes or "checkpoint" in runs:
        return []
    return [name for name in _STOPPING if name in source.settings and codes_of(runs[[name]]).nunique() > 1]


def _others(source: Source, stopping: list[str]) -> list[str]:
    return [name for name in (*source.settings, *source.seeds) if name in source.runs and name not in stopping]
