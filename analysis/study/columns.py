"""Which columns play which part, where the user names none or names them loosely."""

import pandas as pd

from gensweep.analysis.data import THESIS_HPARAMS
from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.cells import is_numeric, label, level, numbers
from gensweep.analysis.sources.columns import choose, variants
from gensweep.analysis.sources.source import Source
from gensweep.analysis.sources.trackers import without_prefix
from gensweep.analysis.sources.traits import traits_of_column
from gensweep.analysis.study.repeats import names_each_run
from gensweep.analysis.study.trajectories import (
    TimedTable,
)
from gensweep.traits import Traits

LOOKED_UP = (
    *THESIS_HPARAMS,
    *("dataset", "model", "optimizer", "augment", "train_size", "random_labels", "confusion_size"),
    *("test_accuracy", "train_examples", "test_examples"),
)


def with_plain_names(source: Source) -> pd.DataFrame:
    """The runs, with `config/lr` copied to `lr` and so on, for the parts of a report that look a column up by name."""
    runs = source.runs
    usable = [name for name in runs if name not in source.bookkeeping]
    found = {name: variants(name, usable) for name in LOOKED_UP} | {"seed": source.seeds, "state": source.states}
    sources = {name: each[0] for name, each in found.items() if len(each) == 1 and name not in runs}
    return runs.assign(**{name: runs[column] for name, column in sources.items() if column in runs})


def choose_hparams(members: pd.DataFrame, counting: pd.Index, source: Source) -> list[str]:
    """A sweep's own axes, or else the settings that vary, in an order that owes nothing to that of the columns."""
    if source.axes or source.is_store:
        axes = (axis for group in members["group"] for axis in source.axes.get(label(group), []))
        return [axis for axis in dict.fromkeys(axes) if axis in source.runs]
    runs = members.loc[counting]
    usual = [column for name in THESIS_HPARAMS for column in variants(name, source.settings)]
    varying = [name for name in source.settings if runs[name].map(level).nunique() > 1]
    others = [name for name in varying if name not in usual and not names_each_run(runs[name])]
    return usual + sorted(others, key=without_prefix)


def choose_measures(
    source: Source, options: ReportOptions, taken: set[str], timed: TimedTable
) -> tuple[list[str], list[str]]:
    """The columns to score, and the measures to follow through training."""
    early = timed.without_final_value(source.runs)
    chosen = [name for name in dict.fromkeys(source.measures + early) if name not in taken]
    if options.measures:
        unused = [name for name in source.settings + source.bookkeeping if name not in taken and not source.is_store]
        passed_over = [name for name in unused if is_numeric(source.runs[name])]
        snapshots = [name for each in timed.quantities.values() for name in each.at.values() if name not in taken]
        names = list(dict.fromkeys([*source.runs.columns, *timed.quantities]))
        chosen = choose("--measures", options.measures, names, chosen, passed_over, snapshots)
    elif not chosen and not timed.quantities and not source.is_store:
        raise AnalysisError("The table has no other column of numbers to score; name some with --measures.")
    columns = [name for name in chosen if name in source.runs and name not in early]
    return columns, timed.ranked(chosen, options.measures)


def find_traits(source: Source, measures: list[str]) -> dict[str, Traits]:
    found = {name: source.traits.get(name, traits_of_column(name)) for name in measures}
    return {name: traits for name, traits in found.items() if traits}


def test_sizes(runs: pd.DataFrame, source: Source, options: ReportOptions) -> pd.Series:
    if options.test_size is not None and source.is_store:
        raise AnalysisError("--test-size is for tables, since a store knows its own; leave the flag out.")
    if options.test_size is not None or "test_examples" not in runs:
        return pd.Series(options.test_size, runs.index, float)
    sizes = numbers(runs["test_examples"])
    if len(wrong := sizes.dropna().loc[lambda size: (size < 1) | (size % 1 != 0)]):
        raise AnalysisError(f"Row {wrong.index[0]} of column 'test_examples' is not a count; correct or empty it.")
    return sizes
