"""From a source and the user's choices to a study."""

from dataclasses import replace

from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.columns import choose, find, require
from gensweep.analysis.sources.source import Source
from gensweep.analysis.study.beyond import describe_beyond
from gensweep.analysis.study.columns import LOOKED_UP, choose_hparams, choose_measures, find_traits
from gensweep.analysis.study.counting import count_runs
from gensweep.analysis.study.coverage import describe_coverage, warn_of_subsets
from gensweep.analysis.study.gaps import gap_columns
from gensweep.analysis.study.groups import make_groups, read_values
from gensweep.analysis.study.held_out import describe_held_out, find_held_out
from gensweep.analysis.study.loss_gaps import describe_loss_gaps, doubt_mixed_losses
from gensweep.analysis.study.notes import choices, columns_taken, doubts, table_doubts
from gensweep.analysis.study.pooling import pool_groups_of_seeds
from gensweep.analysis.study.repeats import revise_settings
from gensweep.analysis.study.scales import check_scales
from gensweep.analysis.study.schema import Study
from gensweep.analysis.study.shared_paths import describe_copies, warn_of_shared_paths
from gensweep.analysis.study.thesis_groups import has_thesis_groups
from gensweep.analysis.study.trajectories import (
    TimedTable,
    describe_columns,
    describe_milestones,
    describe_trajectories,
)
from gensweep.analysis.study.versions import set_older_versions_aside
from gensweep.analysis.study.where import choose_runs, with_others


def make_study(source: Source, options: ReportOptions) -> Study:
    source, set_aside = set_older_versions_aside(source, options)
    if not options.where:
        return replace(_study_of(source, options), set_aside=set_aside)
    choice = choose_runs(source, set_aside, options)
    options = replace(options, where=(" and ".join(options.where),))
    return replace(with_others(_study_of(choice.source, options), choice, source.is_store), set_aside=set_aside)


def _study_of(source: Source, options: ReportOptions) -> Study:
    timed = TimedTable.of(source, options)
    source = timed.applied_to(source)
    columns = list(source.runs.columns)
    by = require("--group", options.group or "group", columns)
    operands = gap_columns(options.gap, columns)
    may_be_hparams = [name for name in columns if name not in source.seeds + source.bookkeeping + timed.columns]
    asked = choose("--hparams", options.hparams, columns, may_be_hparams, columns)
    options = replace(options, gap=" - ".join(operands), group=options.group and by)

    has_unknown_design = _is_foreign(source) and not source.axes
    if has_unknown_design and not options.group and "group" not in asked:
        source = pool_groups_of_seeds(source, asked)
    counted = count_runs(source, options, operands, by, asked)
    runs, rows = counted.runs, counted.runs.index[counted.reasons == ""]
    if has_unknown_design:
        named = [column for name in options.measures if (column := find(name, columns))]
        source = revise_settings(source, rows, [by, *asked], [*operands, *named, *timed.columns])

    hparams = {
        name: asked or choose_hparams(runs.loc[counted.names == name], used, source)
        for name, used in counted.counting.items()
    }
    taken = {by, *operands}.union(*hparams.values())
    measures, followed = choose_measures(source, options, taken, timed)
    values = read_values(source, options, counted, measures, timed.trajectories(runs, followed, taken, counted.results))
    options = replace(options, beyond=tuple(values.beyond))
    groups, assumptions = make_groups(source, counted, values, hparams)
    if _is_foreign(source):
        by_loss = [(group.gap.index, group.gap_is_loss) for group in groups]
        assumptions = [*check_scales(counted.operands.loc[rows], values.measures, by_loss), *assumptions]

    ranked = list(dict.fromkeys(measures + followed))
    traits = find_traits(source, ranked)
    held_out = find_held_out(ranked, traits, groups, counted.operands)
    notes = [*source.notes, *counted.notes, *describe_copies(groups)]
    notes += [*describe_loss_gaps(groups), *doubt_mixed_losses(groups, runs)]
    if _is_foreign(source):
        untimed = replace(source, runs=source.runs.drop(columns=list(set(timed.columns) - taken)))
        notes += [*columns_taken(untimed, options, groups, operands), *describe_columns(timed, measures, options)]
        notes += [*table_doubts(untimed, options, groups), *describe_milestones(groups)]
    notes += [*describe_trajectories(groups), *describe_coverage(source, groups, measures)]
    notes += [*choices(options, groups, counted.gap), *dict.fromkeys(assumptions)]
    notes += [*doubts(runs, options, groups, counted.gap), *describe_beyond(groups)]
    notes += describe_held_out(held_out, ranked, traits, bool(options.measures))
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
        copies=[name for name in runs if name in LOOKED_UP and name not in source.runs],
        warnings=[*warn_of_shared_paths(source, groups), *warn_of_subsets(source, groups)],
        held_out=held_out,
        has_thesis_groups=has_thesis_groups(runs, groups, bool(source.is_store or source.axes)),
    )


def _is_foreign(source: Source) -> bool:
    """Whether its columns had to be recognised."""
    return not source.is_store and not source.in_appendix_scales
