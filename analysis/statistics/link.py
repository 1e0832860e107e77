"""Whether anything but the hyper-parameters links a measure to the gap. Each configuration is one piece of evidence.

A test of the partial correlation itself would not do. Ranks flatten out at both ends, so a gap and a measure that
follow the same additive effects are bent alike, and their residuals agree. Each test gives a p-value for a link of the
given sign, on the two-sided scale. `ranked` is as in partial.py.
"""

from collections import defaultdict

import numpy as np
from scipy.special import gammaln
from scipy.stats import rankdata

from gensweep.analysis.statistics.counts import UndefinedStatistic, crossed, ranks
from gensweep.analysis.statistics.curves import bend, broken_line, evened
from gensweep.analysis.statistics.effects import Effects, indicators, residuals, span
from gensweep.analysis.statistics.partial import LEAST_FREEDOM, two_sided
from gensweep.analysis.statistics.weighted_counts import totals

LEAST_CONFIGURATIONS = 8
_ROUNDING = 1e-9


def p_between(effects: Effects, ranked: np.ndarray, beyond: np.ndarray, binned: np.ndarray, sign: float) -> float:
    """From the configurations' means, once the fit allows for that bend, and for trends within the bins of `binned`.

    `beyond` holds the values of further columns to allow for.
    """
    gap, measure = rankdata(effects.means(ranked), axis=0).T
    trends = [rankdata(beyond, axis=0), *_trends(np.hstack([binned, beyond]), len(gap) - effects.parameters)]
    basis = span(effects.design, *map(effects.means, trends))
    basis = span(basis, bend(basis, gap))
    freedom = len(gap) - basis.shape[1] - 1
    _require_freedom(freedom, effects)
    gap, measure = residuals(basis, gap), residuals(basis, measure)
    # Ranks are whole numbers, and that unevenness too is the same in both.
    if max(gap @ gap, measure @ measure) / (freedom + 1) < max(1.5, 0.015 * len(gap)) ** 2:
        raise UndefinedStatistic("the fit places both gap and measure so exactly that ranks can show no more")
    if min(gap @ gap, measure @ measure) < _ROUNDING:
        return 1.0
    return _p_of_slope(gap, measure, (basis**2).sum(axis=1), freedom) if sign * (gap @ measure) > 0 else 1.0


def p_within(effects: Effects, ranked: np.ndarray, seeds: np.ndarray, sign: float) -> float:
    """From whether the measure orders a configuration's runs as the gap does, which no bend can change.

    `seeds` labels the runs whose seed many configurations share, and is equal for all others.
    """
    places = np.column_stack([_places(effects, column) for column in ranked.T])
    left = _less_usual_places(places, effects.configurations, seeds)
    varies = effects.means(left**2).min(axis=1) > _ROUNDING
    if varies.sum() < LEAST_CONFIGURATIONS:
        raise UndefinedStatistic("too few configurations have seeds whose order varies")
    agreement = np.bincount(effects.configurations, left.prod(axis=1))[varies]
    # Few seeds can agree alike in every configuration, but that is no rarer than guessing every order right.
    guessed = 2 * np.exp(-gammaln(effects.seeds[varies] + 1).sum())
    return max(_p_of_mean(agreement, len(agreement) - 1, sign), guessed)


def p_of_runs(
    effects: Effects, ranked: np.ndarray, beyond: np.ndarray, binned: np.ndarray, seeds: np.ndarray, sign: float
) -> float:
    """In place of both, where `beyond` differs between seeds: a mean or an order of seeds would blur its curve.

    So the fit is to single runs, and each configuration gives one number: the sum of its residuals' products.
    """
    trends = [rankdata(beyond, axis=0), *_trends(np.hstack([binned, beyond]), len(ranked) - effects.parameters)]
    basis = span(effects.design[effects.configurations], indicators(seeds), *trends)
    basis = span(basis, bend(basis, ranked[:, 0]))
    freedom = min(len(ranked) - basis.shape[1], len(effects.seeds) - effects.parameters) - 1
    _require_freedom(freedom, effects)
    return _p_of_mean(np.bincount(effects.configurations, residuals(basis, ranked).prod(axis=1)), freedom, sign)


def _require_freedom(freedom: int, effects: Effects) -> None:
    if freedom < LEAST_FREEDOM:
        raise UndefinedStatistic(f"{len(effects.seeds)} configurations are too few beside the hyper-parameters' values")


def _p_of_mean(agreement: np.ndarray, freedom: int, sign: float) -> float:
    if sign * agreement.mean() <= _ROUNDING:
        return 1.0
    return two_sided(agreement.mean() / max(agreement.std() / np.sqrt(freedom), _ROUNDING), freedom)


def _trends(columns: np.ndarray, freedom: int) -> list[np.ndarray]:
    """A curve in each column. Together they take about a quarter of the degrees of freedom."""
    return [broken_line(evened(each), min(40, max(3, freedom // (4 * columns.shape[1])))) for each in columns.T]


def _places(effects: Effects, values: np.ndarray) -> np.ndarray:
    """Each run's rank within its configuration, centred, as a share of the seeds."""
    order = rankdata(crossed(effects.configurations, ranks(values)))[:, None]
    return effects.within(order)[:, 0] / effects.seeds[effects.configurations]


def _less_usual_places(places: np.ndarray, configurations: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Less each seed's mean place among the configurations that have the same seeds."""
    present = defaultdict(list)
    for configuration, seed in sorted(zip(configurations.tolist(), seeds.tolist(), strict=True)):
        present[configuration].append(seed)
    numbers: dict[tuple[int, ...], int] = {}
    sets = np.array([numbers.setdefault(tuple(each), len(numbers)) for each in present.values()])
    alike = crossed(sets[configurations], seeds)
    return places - (totals(alike, places, alike.max() + 1) / np.bincount(alike)[:, None])[alike]


def _p_of_slope(gap: np.ndarray, measure: np.ndarray, leverage: np.ndarray, freedom: int) -> float:
    """With the larger of the usual standard error and HC2, which holds where the noise is uneven."""
    squares = measure @ measure
    errors = gap - measure * (gap @ measure) / squares
    usual = squares * (errors @ errors) / freedom
    robust = ((measure * errors) ** 2 / np.maximum(1 - leverage - measure**2 / squares, _ROUNDING)).sum()
    return two_sided((gap @ measure) / np.sqrt(max(usual, robust, _ROUNDING)), freedom)
