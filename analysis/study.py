"""A source with the user's choices applied: the groups, and the runs and columns that count in each."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from analysis.cells import label, levels, numbers
from analysis.columns import choose, folded, require, variants
from analysis.design import configurations, drawn_at_random, quantile_bins, raw_values
from analysis.errors import AnalysisError
from analysis.gaps import gap_columns, gap_values
from analysis.notes import binned, choices, doubts
from analysis.options import Options
from analysis.sources.source import Source
from analysis.states import NO_GAP, describe_states, is_left_out
from analysis.statistics import restore_ties


@dataclass(frozen=True)
class Group:
    """The runs that count in one table, in the source's order and under its index."""

    name: str
    gap: pd.Series  # finite, and with true ties exact
    hparams: pd.DataFrame  # the cells: a value, or the label of its bin
    measures: pd.DataFrame  # NaN where a run has no value
    tse_ema: pd.DataFrame  # a column for each of its variants, whether or not it is among the measures
    left_out: pd.Series  # the reason, for each of the group's other runs
    raw_hparams: pd.DataFrame  # before binning: floats where a column has only numbers (NaN if empty), else text
    configurations: pd.Series  # integer codes, equal for runs that differ only in seed
    test_examples: pd.Series | None  # None unless it is known for every run


@dataclass(frozen=True)
class Study:
    runs: pd.DataFrame  # every run, with all the source's columns
    groups: list[Group]
    options: Options  # its `gap` and `group` are columns of `runs`
    notes: list[str]
    curves: pd.DataFrame  # run_id, epoch, loss; empty for a table
    provenance: dict[str, str]
    in_appendix_scales: bool = False  # true of the published runs alone
    measure_settings: dict[str, dict[str, Any]] = field(default_factory=dict)  # by column, where the source says
    noise_curves: pd.DataFrame = field(default_factory=pd.DataFrame)  # as the source has them


def make_study(source: Source, options: Options) -> Study:
    runs, columns = source.runs, list(source.runs.columns)
    by = require("--group", options.group or "group", columns)
    operands = gap_columns(options.gap, columns)
    gap = gap_values(runs, operands)
    options = replace(options, gap=" - ".join(operands), group=options.group and by)
    if len(operands) > 1:
        runs = runs.assign(**{options.gap: gap})
    asked = choose("--hparams", options.hparams, columns, columns)
    names = runs[by].map(lambda cell: label(cell) or "(none)")
    members = {name: _once_each(rows, source) for name, rows in runs.groupby(names, sort=False)}
    hparams = {name: asked or _axes(runs.loc[names == name, "group"], source) for name in members}
    measures = _measures(source, options, taken={by, *operands}.union(*hparams.values()))
    tse_ema = variants("tse_ema", measures) or variants("tse_ema", columns)
    values = pd.DataFrame({name: numbers(runs[name]) for name in measures + tse_ema}, index=runs.index)
    sizes = _test_examples(source, options)

    states = _states(runs, options)
    reasons = pd.Series([_why_left_out(*run, options) for run in zip(states, gap, strict=True)], runs.index, object)
    groups, assumptions = [], []
    for name, rows in members.items():
        used = rows[reasons[rows] == ""]
        cells = pd.DataFrame({hparam: levels(runs.loc[used, hparam]) for hparam in hparams[name]}, index=used)
        # A sweep's axes are grids, however many values they have.
        drawn = [hparam for hparam in drawn_at_random(cells) if not (source.is_store and hparam in source.settings)]
        settings = list(dict.fromkeys(source.settings + [hparam for hparam in cells if hparam != "seed"]))
        codes, assumed = configurations(runs.loc[used], settings, complete=source.is_store)
        assumptions.append(assumed)
        groups.append(
            Group(
                name=str(name),
                gap=pd.Series(restore_ties(gap[used].to_numpy()), index=used),
                hparams=cells.assign(**{hparam: quantile_bins(cells[hparam]) for hparam in drawn}),
                measures=values.loc[used, measures],
                tse_ema=values.loc[used, tse_ema],
                left_out=reasons[rows.difference(used)],
                raw_hparams=raw_values(cells),
                configurations=codes,
                test_examples=sizes[used] if len(used) and sizes[used].notna().all() else None,
            )
        )
        assumptions += [binned(hparam, groups[-1]) for hparam in drawn]
    notes = list(source.notes)
    if any(states):
        notes += describe_states(states[_once_each(runs, source)], options.converged_only)
    notes += [*choices(source, options, groups, gap), *filter(None, dict.fromkeys(assumptions))]
    notes += doubts(options, groups, gap, measures)
    return Study(
        runs,
        groups,
        options,
        notes,
        source.curves,
        source.provenance,
        source.in_appendix_scales,
        source.measure_settings,
        source.noise_curves,
    )


def _once_each(runs: pd.DataFrame, source: Source) -> pd.Index:
    """A store lists a shared run for each of its groups, and --group can bring those rows together."""
    return runs.drop_duplicates("run_id").index if source.is_store else runs.index


def _axes(groups: Iterable[object], source: Source) -> list[str]:
    axes = (axis for group in groups for axis in source.axes.get(label(group), []))
    return [axis for axis in dict.fromkeys(axes) if axis in source.runs]


def _measures(source: Source, options: Options, taken: set[str]) -> list[str]:
    candidates = [name for name in source.measures if name not in taken]
    if options.measures:
        return choose("--measures", options.measures, list(source.runs.columns), candidates)
    if not candidates and not source.is_store:
        raise AnalysisError("The table has no other column of numbers to score; name some with --measures.")
    return candidates


def _test_examples(source: Source, options: Options) -> pd.Series:
    runs = source.runs
    if options.test_size is not None and source.is_store:
        raise AnalysisError("--test-size is for tables, since a store knows its own; leave the flag out.")
    if options.test_size is not None or "test_examples" not in runs:
        return pd.Series(options.test_size, runs.index, float)
    sizes = numbers(runs["test_examples"])
    if len(wrong := sizes.dropna().loc[lambda size: (size < 1) | (size % 1 != 0)]):
        raise AnalysisError(f"Row {wrong.index[0]} of column 'test_examples' is not a count; correct or empty it.")
    return sizes


def _states(runs: pd.DataFrame, options: Options) -> pd.Series:
    states = runs["state"].map(lambda cell: folded(label(cell))) if "state" in runs else pd.Series("", runs.index)
    if options.converged_only and len(runs) and not any(states):
        raise AnalysisError("The table has no 'state' column to say which runs converged; leave out --converged-only.")
    return states


def _why_left_out(state: str, gap: float, options: Options) -> str:
    if is_left_out(state, options.converged_only):
        return state or "without a state"
    return "" if np.isfinite(gap) else NO_GAP
