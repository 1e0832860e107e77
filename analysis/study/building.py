"""From a source and the user's choices to a study."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from gensweep.analysis.data import THESIS_HPARAMS
from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.cells import is_numeric, label, level, levels, numbers
from gensweep.analysis.sources.columns import choose, find, require, variants
from gensweep.analysis.sources.source import Source
from gensweep.analysis.sources.trackers import without_prefix
from gensweep.analysis.sources.traits import traits_of_column
from gensweep.analysis.statistics import restore_ties
from gensweep.analysis.study.beyond import beyond_values, describe_beyond
from gensweep.analysis.study.coverage import describe_coverage, warn_of_subsets
from gensweep.analysis.study.design import configurations, drawn_at_random, quantile_bins, raw_values, seed_codes
from gensweep.analysis.study.gaps import gap_columns, gap_values
from gensweep.analysis.study.held_out import describe_held_out, find_held_out
from gensweep.analysis.study.loss_gaps import describe_loss_gaps, doubt_mixed_losses, has_loss_gap
from gensweep.analysis.study.notes import binned, choices, columns_taken, doubts, table_doubts
from gensweep.analysis.study.pooling import pool_groups_of_seeds
from gensweep.analysis.study.repeats import EARLIER_STEP, earlier_steps, names_each_run, revise_settings
from gensweep.analysis.study.scales import check_scales
from gensweep.analysis.study.schema import Group, Study
from gensweep.analysis.study.shared_paths import COPY, copies, describe_copies, warn_of_shared_paths
from gensweep.analysis.study.states import NO_GAP, describe_states, reasons_by_state
from gensweep.analysis.study.thesis_groups import has_thesis_groups
from gensweep.analysis.study.trajectories import (
    TimedTable,
    describe_columns,
    describe_milestones,
    describe_trajectories,
    of_runs,
    without_an_end,
)
from gensweep.analysis.study.versions import set_older_versions_aside
from gensweep.analysis.wording import first_few
from gensweep.format.states import IMPORTED
from gensweep.traits import Traits

_LOOKED_UP = (
    *THESIS_HPARAMS,
    *("dataset", "model", "optimizer", "augment", "train_size", "random_labels", "confusion_size"),
    *("test_accuracy", "train_examples", "test_examples"),
)


def make_study(source: Source, options: ReportOptions) -> Study:
    source, set_aside = set_older_versions_aside(source, options)
    timed = TimedTable.of(source, options)
    source = timed.applied_to(source)
    columns = list(source.runs.columns)
    by = require("--group", options.group or "group", columns)
    operands = gap_columns(options.gap, columns)
    may_be_hparams = [name for name in columns if name not in source.seeds + source.bookkeeping + timed.columns]
    asked = choose("--hparams", options.hparams, columns, may_be_hparams, columns)
    is_foreign = not source.is_store and not source.in_appendix_scales  # its columns had to be recognised
    if is_foreign and not source.axes and not options.group and "group" not in asked:
        source = pool_groups_of_seeds(source, asked)
    by_state = reasons_by_state(_states(source), options.converged_only)
    parts = pd.concat([_results(source.runs[name], by_state) for name in operands], axis="columns")
    gap = gap_values(parts)
    options = replace(options, gap=" - ".join(operands), group=options.group and by)
    runs = _with_plain_names(source)
    if len(operands) > 1:
        runs = runs.assign(**{options.gap: gap})
    names = runs[by].map(lambda cell: label(cell) or "(none)")
    members = {name: _once_each(rows, source) for name, rows in runs.groupby(names, sort=False)}

    reasons, left_out_notes = _why_left_out(source, options, by_state, gap, given=[by, *asked])
    for rows in members.values():
        reasons[copies(source, rows[reasons[rows] == ""])] = COPY
    counting = {name: rows[reasons[rows] == ""] for name, rows in members.items()}
    if is_foreign and not source.axes:
        named = [column for name in options.measures if (column := find(name, columns))]
        source = revise_settings(source, runs.index[reasons == ""], [by, *asked], [*operands, *named, *timed.columns])
    hparams = {name: asked or _axes(runs.loc[names == name], rows, source) for name, rows in counting.items()}
    taken = {by, *operands}.union(*hparams.values())
    measures, followed = _measures(source, options, taken, timed)
    trajectories = timed.trajectories(runs, followed, taken, lambda column: _results(column, by_state))
    tse_ema = variants("tse_ema", measures) or variants("tse_ema", columns)
    values = pd.DataFrame({name: _results(runs[name], by_state) for name in measures + tse_ema}, index=runs.index)
    sizes = _test_examples(runs, source, options)
    beyond = beyond_values(options.beyond, runs, gap[reasons == ""].rename(options.gap))
    options = replace(options, beyond=tuple(beyond))

    is_sweeps_gap = operands == ["gap"] and bool(source.is_store or source.axes)
    by_loss = {
        name: has_loss_gap(str(name), runs.loc[used], gap[used], is_sweeps_gap) for name, used in counting.items()
    }
    assumptions: list[str] = []
    if is_foreign:
        assumptions += check_scales(
            parts[reasons == ""], values[measures], [(used, by_loss[name]) for name, used in counting.items()]
        )
    # A sweep's axes are grids, however many values they have. Imported networks may come from a random search.
    on_grid = source.settings if source.is_store and IMPORTED not in set(runs.get("state", [])) else []
    groups = []
    for name, used in counting.items():
        cells = pd.DataFrame({hparam: levels(runs.loc[used, hparam]) for hparam in hparams[name]}, index=used)
        drawn = [hparam for hparam in drawn_at_random(cells) if hparam not in on_grid]
        codes, assumed = configurations(runs.loc[used], hparams[name], source.settings, source.seeds, source.is_store)
        in_time = of_runs(trajectories, used)
        unscored = without_an_end(trajectories, in_time)
        groups.append(
            Group(
                name=str(name),
                gap=pd.Series(restore_ties(gap[used].to_numpy()), index=used),
                hparams=cells.assign(**{hparam: quantile_bins(cells[hparam]) for hparam in drawn}),
                measures=values.loc[used, [column for column in measures if column not in unscored]],
                tse_ema=values.loc[used, [column for column in tse_ema if column not in unscored]],
                left_out=reasons[members[name].difference(used)],
                raw_hparams=raw_values(cells),
                configurations=codes,
                seeds=pd.DataFrame({seed: seed_codes(runs.loc[used], [seed]) for seed in source.seeds if seed in runs}),
                test_examples=sizes[used] if len(used) and sizes[used].notna().all() else None,
                gap_is_loss=by_loss[name],
                trajectories=in_time,
                beyond=beyond.loc[used],
            )
        )
        assumptions += [*assumed, *(binned(cells[hparam], groups[-1].hparams[hparam]) for hparam in drawn)]
    ranked = list(dict.fromkeys(measures + followed))
    traits = _traits(source, ranked)
    held_out = find_held_out(ranked, traits, groups, parts)
    notes = [*source.notes, *left_out_notes, *describe_copies(groups)]
    notes += [*describe_loss_gaps(groups), *doubt_mixed_losses(groups, runs)]
    if is_foreign:
        untimed = replace(source, runs=source.runs.drop(columns=list(set(timed.columns) - taken)))
        notes += [*columns_taken(untimed, options, groups, operands), *describe_columns(timed, measures, options)]
        notes += [*table_doubts(untimed, options, groups), *describe_milestones(groups)]
    notes += [*describe_trajectories(groups), *describe_coverage(source, groups, measures)]
    notes += [*choices(options, groups, gap), *dict.fromkeys(assumptions)]
    notes += [*doubts(runs, options, groups, gap), *describe_held_out(held_out, ranked, traits, bool(options.measures))]
    notes += describe_beyond(groups)
    return Study(
        runs,
        groups,
        options,
        source.heading,
        notes,
        source.curves,
        source.provenance,
        source.in_appendix_scales,
        source.measure_settings,
        traits,
        source.noise_curves,
        set_aside=set_aside,
        copies=[name for name in _LOOKED_UP if name in runs and name not in source.runs],
        warnings=[*warn_of_shared_paths(source, groups), *warn_of_subsets(source, groups)],
        held_out=held_out,
        has_thesis_groups=has_thesis_groups(runs, groups, bool(source.is_store or source.axes)),
    )


def _with_plain_names(source: Source) -> pd.DataFrame:
    """The runs, with `config/lr` copied to `lr` and so on, for the parts of a report that look a column up by name."""
    runs = source.runs
    usable = [name for name in runs if name not in source.bookkeeping]
    found = {name: variants(name, usable) for name in _LOOKED_UP} | {"seed": source.seeds, "state": source.states}
    sources = {name: each[0] for name, each in found.items() if len(each) == 1 and name not in runs}
    return runs.assign(**{name: runs[column] for name, column in sources.items() if column in runs})


def _once_each(runs: pd.DataFrame, source: Source) -> pd.Index:
    """A store lists a shared run for each of its groups, and --group can bring those rows together."""
    return runs.drop_duplicates("run_id").index if source.is_store else runs.index


def _axes(members: pd.DataFrame, counting: pd.Index, source: Source) -> list[str]:
    """A sweep's own axes, or else the settings that vary, in an order that owes nothing to that of the columns."""
    if source.axes or source.is_store:
        axes = (axis for group in members["group"] for axis in source.axes.get(label(group), []))
        return [axis for axis in dict.fromkeys(axes) if axis in source.runs]
    runs = members.loc[counting]
    usual = [column for name in THESIS_HPARAMS for column in variants(name, source.settings)]
    varying = [name for name in source.settings if runs[name].map(level).nunique() > 1]
    others = [name for name in varying if name not in usual and not names_each_run(runs[name])]
    return usual + sorted(others, key=without_prefix)


def _measures(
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


def _traits(source: Source, measures: list[str]) -> dict[str, Traits]:
    found = {name: source.traits.get(name, traits_of_column(name)) for name in measures}
    return {name: traits for name, traits in found.items() if traits}


def _test_examples(runs: pd.DataFrame, source: Source, options: ReportOptions) -> pd.Series:
    if options.test_size is not None and source.is_store:
        raise AnalysisError("--test-size is for tables, since a store knows its own; leave the flag out.")
    if options.test_size is not None or "test_examples" not in runs:
        return pd.Series(options.test_size, runs.index, float)
    sizes = numbers(runs["test_examples"])
    if len(wrong := sizes.dropna().loc[lambda size: (size < 1) | (size % 1 != 0)]):
        raise AnalysisError(f"Row {wrong.index[0]} of column 'test_examples' is not a count; correct or empty it.")
    return sizes


def _states(source: Source) -> pd.DataFrame:
    return source.runs[[name for name in source.states if name in source.runs]]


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
    for _, cells in _states(source).loc[_once_each(source.runs, source).difference(earlier)].items():
        notes += describe_states(cells, by_state, source.is_store, options.converged_only)
    # A store may be reported on before its first result.
    if all(reasons) and (not source.is_store or "max_epochs" in set(reasons)):
        counts = first_few((f"{count} {why}" for why, count in Counter(reasons).items()), 8)
        remedy = "leave out --converged-only" if "max_epochs" in set(reasons) else "give finished runs that have a gap"
        raise AnalysisError(f"No run is left to score (left out: {counts}); {remedy}.")
    return reasons, notes
