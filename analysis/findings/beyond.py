"""What a measure knows that the hyper-parameters do not, and what they know together."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from gensweep.analysis.findings.conditional import bin_caveat
from gensweep.analysis.findings.estimates import Estimates
from gensweep.analysis.findings.sample import GroupArrays, Sample
from gensweep.analysis.statistics.counts import UndefinedStatistic, crossed
from gensweep.analysis.statistics.curves import broken_line, evened
from gensweep.analysis.statistics.effects import Effects, indicators
from gensweep.analysis.statistics.kendall import tau_of
from gensweep.analysis.statistics.link import LEAST_CONFIGURATIONS, p_between, p_of_runs, p_within
from gensweep.analysis.statistics.partial import jackknife, partial_rho, without_each_configuration
from gensweep.analysis.statistics.ties import restore_ties
from gensweep.analysis.statistics.uncertainty import LEVEL
from gensweep.analysis.study.schema import is_enough


def add_partial_rho(row: Estimates, arrays: GroupArrays, values: np.ndarray) -> None:
    """Fill in the statistic with its interval and p-value, or say why not."""
    with row.attempt("partial_rho"):
        sample = Sample(arrays, values, *arrays.beyond)
        sample.require_order(sample.columns[0], sample.gap)
        if not sample.cells and not arrays.beyond:
            raise UndefinedStatistic("no hyper-parameter varies")
        effects, of_seeds = _effects(sample)
        ranked = rankdata(np.column_stack([sample.gap, sample.columns[0]]), axis=0)
        others = np.column_stack([rankdata(_columns(sample, arrays.beyond), axis=0), of_seeds])
        rho = row.values["partial_rho"] = partial_rho(effects, ranked, others)
        if sample.within_bins:
            row.remark("partial_rho", bin_caveat(sample.within_bins))
        if sample.runs < np.count_nonzero(~np.isnan(values)):
            row.remark("partial_rho", f"from the {sample.runs} runs that have a value in the --beyond columns")
        with row.attempt("partial_rho", "not tested, as "):
            if sample.configurations < LEAST_CONFIGURATIONS:
                raise UndefinedStatistic(f"there are fewer than {LEAST_CONFIGURATIONS} configurations")
            link = _p_of_link(sample, effects, ranked, np.sign(rho))
            low, high, p = jackknife(rho, without_each_configuration(effects, ranked, others))
            if p <= LEVEL < link:
                row.remark(
                    "partial_rho_interval",
                    "widened to 0, as a closer fit of the hyper-parameters may explain it",
                )
                low, high = min(low, 0.0), max(high, 0.0)
            row.values |= {"partial_rho_low": low, "partial_rho_high": high, "partial_rho_p": max(p, link)}


def all_hparams(arrays: GroupArrays) -> tuple[dict[str, Any], np.ndarray | None]:
    """A row of the baselines, and what the hyper-parameters together predict for each run."""
    row, predictions = Estimates(runs=0), None
    with row.attempt("tau_hparams"):
        predictions = _predict(arrays)
        sample = Sample(arrays, predictions)
        tau = float(tau_of(sample.counts(sample.columns[0], sample.gap))[0])
        row.values |= {"runs": sample.runs, "tau_hparams": tau}
        if sample.can_resample:
            resampled = tau_of(sample.resampled(sample.columns[0], sample.gap, sample.whole))
            row.interval("tau_hparams", "tau_hparams", resampled)
    return row.finished(), predictions


def _predict(arrays: GroupArrays) -> np.ndarray:
    sample = Sample(arrays, arrays.gap)
    if not sample.cells:
        raise UndefinedStatistic("no hyper-parameter varies")
    if not sample.gap.any():
        raise UndefinedStatistic("the gap is the same in every run")
    effects, _ = _effects(sample)
    # By its bins alone, a drawn learning rate would lose to a measure that is just that learning rate.
    pieces = min(10, max(1, sample.configurations // 20))
    lines = [effects.means(broken_line(evened(each), pieces)) for each in _columns(sample, arrays.binned).T]
    effects = Effects(effects.configurations, np.column_stack([effects.design, *lines]))
    predictions = np.empty(sample.runs)
    predictions[sample.rows] = effects.held_out_predictions(rankdata(sample.gap))
    known = ~np.isnan(predictions)
    if not is_enough(known.sum(), sample.runs):
        raise UndefinedStatistic("too few configurations share their values to predict one from the others")
    predictions[known] = restore_ties(predictions[known] / sample.runs)
    return predictions


def _effects(sample: Sample) -> tuple[Effects, np.ndarray]:
    """The fit, and the indicators of any hyper-parameter that it cannot hold: a seed that was named as one."""
    configurations = _in_order(sample.arrays.configurations[sample.rows])
    first = np.unique(configurations, return_index=True)[1]
    design, of_seeds = [np.ones((len(first), 1))], [np.empty((sample.runs, 0))]
    for cells in sample.cells.values():
        if crossed(configurations, cells).max() == configurations.max():
            design.append(indicators(cells[first]))
        else:
            of_seeds.append(indicators(cells))
    return Effects(configurations, np.hstack(design)), np.hstack(of_seeds)


def _p_of_link(sample: Sample, effects: Effects, ranked: np.ndarray, sign: float) -> float:
    """Either kind of evidence will do, so Bonferroni's factor applies where there are both."""
    found, beyond, binned = [], _columns(sample, sample.arrays.beyond), _columns(sample, sample.arrays.binned)
    if sample.arrays.beyond and 2 * sample.runs >= 3 * sample.configurations:
        return p_of_runs(effects, ranked, beyond, binned, _shared_seeds(sample), sign)
    if not sample.arrays.beyond:
        with suppress(UndefinedStatistic):
            found.append(p_within(effects, ranked, _shared_seeds(sample), sign))
    try:
        found.append(p_between(effects, ranked, beyond, binned, sign))
    except UndefinedStatistic:
        if not found:
            raise
    return min(1.0, len(found) * min(found))


def _in_order(codes: np.ndarray) -> np.ndarray:
    """Numbered as the sample meets them, so that not even a rounding error depends on the order of the table."""
    return pd.factorize(codes)[0]


def _columns(sample: Sample, columns: Sequence[np.ndarray]) -> np.ndarray:
    return np.column_stack([np.empty((sample.runs, 0)), *(column[sample.rows] for column in columns)])


def _shared_seeds(sample: Sample) -> np.ndarray:
    """A seed that many configurations use can move them all alike, as by its choice of the training examples."""
    labels = sample.whole
    for codes in sample.arrays.seeds:
        seeds = _in_order(codes[sample.rows])
        is_shared = np.bincount(seeds)[seeds] >= max(3, sample.configurations / 4)
        labels = crossed(labels, np.where(is_shared, seeds + 1, 0))
    return labels
