"""The numbers of the runs that count, group by group."""

from dataclasses import dataclass

import pandas as pd

from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.cells import levels
from gensweep.analysis.sources.columns import variants
from gensweep.analysis.sources.source import Source
from gensweep.analysis.statistics import restore_ties
from gensweep.analysis.study.beyond import beyond_values
from gensweep.analysis.study.bins import describe_bins, quantile_bins, to_bin
from gensweep.analysis.study.columns import test_sizes
from gensweep.analysis.study.counting import CountedRuns
from gensweep.analysis.study.design import configurations, raw_values, seed_codes
from gensweep.analysis.study.loss_gaps import has_loss_gap
from gensweep.analysis.study.schema import Group, Trajectories
from gensweep.analysis.study.trajectories import (
    of_runs,
    without_an_end,
)


@dataclass(frozen=True)
class Values:
    """What `Group` has under these names, for all runs."""

    measures: pd.DataFrame
    tse_ema: pd.DataFrame
    beyond: pd.DataFrame
    test_examples: pd.Series
    trajectories: Trajectories


def read_values(
    source: Source, options: ReportOptions, counted: CountedRuns, measures: list[str], trajectories: Trajectories
) -> Values:
    runs = counted.runs
    tse_ema = variants("tse_ema", measures) or variants("tse_ema", list(source.runs))
    values = pd.DataFrame({name: counted.results(runs[name]) for name in measures + tse_ema}, index=runs.index)
    beyond = beyond_values(options.beyond, runs, counted.gap[counted.reasons == ""])
    return Values(values[measures], values[tse_ema], beyond, test_sizes(runs, source, options), trajectories)


def make_groups(
    source: Source, counted: CountedRuns, values: Values, hparams: dict[str, list[str]]
) -> tuple[list[Group], list[str]]:
    """The groups, and what had to be assumed about their design."""
    runs, gap = counted.runs, counted.gap
    is_sweeps_gap = list(counted.operands) == ["gap"] and bool(source.is_store or source.axes)
    groups, assumptions = [], []
    for name, used in counted.counting.items():
        gap_is_loss = has_loss_gap(name, runs.loc[used], gap[used], is_sweeps_gap)
        cells = pd.DataFrame({hparam: levels(runs.loc[used, hparam]) for hparam in hparams[name]}, index=used)
        bins = {hparam: quantile_bins(cells[hparam]) for hparam in to_bin(cells, runs.loc[used], source)}
        codes, assumed = configurations(runs.loc[used], hparams[name], source.settings, source.seeds, source.is_store)
        in_time = of_runs(values.trajectories, used)
        unscored = list(without_an_end(values.trajectories, in_time))
        sizes = values.test_examples[used]
        groups.append(
            Group(
                name=name,
                gap=pd.Series(restore_ties(gap[used].to_numpy()), index=used),
                hparams=cells.assign(**bins),
                measures=values.measures.loc[used].drop(columns=unscored, errors="ignore"),
                tse_ema=values.tse_ema.loc[used].drop(columns=unscored, errors="ignore"),
                left_out=counted.reasons[counted.members[name].difference(used)],
                raw_hparams=raw_values(cells),
                configurations=codes,
                seeds=pd.DataFrame({seed: seed_codes(runs.loc[used], [seed]) for seed in source.seeds if seed in runs}),
                test_examples=sizes if len(used) and sizes.notna().all() else None,
                gap_is_loss=gap_is_loss,
                trajectories=in_time,
                beyond=values.beyond.loc[used],
            )
        )
        assumptions += assumed
    return groups, [*assumptions, *describe_bins(groups)]
