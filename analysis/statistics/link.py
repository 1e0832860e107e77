"""Whether anything but the hyper-parameters links a measure to the gap. Each configuration is one piece of evidence.

A test of the partial correlation itself would not do. Ranks flatten out at both ends, so a gap and a measure that
follow the same additive effects are bent alike, and their residuals agree. Both tests give a p-value for a link of the
given sign, on the two-sided scale. `ranked` is as in partial.py, and `beyond` holds the values of other columns.
"""

import numpy as np
from scipy.special import gammaln
from scipy.stats import rankdata

from gensweep.analysis.statistics.counts import UndefinedStatistic
from gensweep.analysis.statistics.effects import Effects, polynomials, residuals, span
from gensweep.analysis.statistics.partial import LEAST_FREEDOM, two_sided

LEAST_CONFIGURATIONS = 8
_ROUNDING = 1e-9


def p_between(effects: Effects, ranked: np.ndarray, beyond: np.ndarray, binned: np.ndarray, sign: float) -> float:
    """From the configurations' means, once the fit allows for that bend, and for trends within the bins of `binned`."""
    gap, measure = rankdata(effects.means(ranked), axis=0).T
    degree = _degree(len(gap) - effects.parameters)
    trends = [polynomials(_evened(column), 3) for column in binned.T] + _curves(beyond, degree)
    basis = span(effects.design, *map(effects.means, trends))
    basis = span(basis, polynomials(basis @ (basis.T @ gap), degree))
    freedom = len(gap) - basis.shape[1] - 1
    if freedom < LEAST_FREEDOM:
        raise UndefinedStatistic(f"{len(gap)} configurations are too few for the {basis.shape[1]} effects of its test")
    gap, measure = residuals(basis, gap), residuals(basis, measure)
    # Ranks are whole numbers, and that unevenness too is the same in both.
    if max(gap @ gap, measure @ measure) / (freedom + 1) < max(1.5, 0.015 * len(gap)) ** 2:
        raise UndefinedStatistic("the fit places both gap and measure so exactly that ranks can show no more")
    if min(gap @ gap, measure @ measure) < _ROUNDING:
        return 1.0
    return _p_of_slope(gap, measure, (basis**2).sum(axis=1), freedom) if sign * (gap @ measure) > 0 else 1.0


def p_within(effects: Effects, ranked: np.ndarray, beyond: np.ndarray, seeds: np.ndarray, sign: float) -> float:
    """From whether the measure tells a configuration's seeds apart. `seeds` indicates those that many share."""
    trends = _curves(beyond, _degree(len(ranked) - len(effects.seeds)))
    within = effects.within(ranked)
    varies = effects.means(within**2).min(axis=1) > _ROUNDING
    if varies.sum() < LEAST_CONFIGURATIONS:
        raise UndefinedStatistic(f"fewer than {LEAST_CONFIGURATIONS} configurations have seeds that differ in both")
    basis = span(effects.within(np.column_stack([seeds, *trends])))
    freedom = min(int(varies.sum()), int((effects.seeds[varies] - 1).sum()) - basis.shape[1]) - 1
    if freedom < LEAST_FREEDOM:
        raise UndefinedStatistic("too few seeds")
    left = residuals(basis, within)
    agreement = np.bincount(effects.configurations, left.prod(axis=1))[varies]
    if (left**2).sum(axis=0).min() < _ROUNDING or sign * agreement.mean() <= _ROUNDING:
        return 1.0
    # Coarse ranks can agree alike in every configuration, but that is no rarer than guessing every order right.
    guessed = 2 * np.exp(-gammaln(effects.seeds[varies] + 1).sum())
    return max(two_sided(agreement.mean() / max(agreement.std() / np.sqrt(freedom), _ROUNDING), freedom), guessed)


def _evened(values: np.ndarray) -> np.ndarray:
    """The values or their logarithms, whichever are spread more evenly. Any that a scale cannot hold lie at its end."""
    scales = [np.zeros(len(values))]
    with np.errstate(all="ignore"):
        for scale in values, np.log(values):
            if len(np.unique(finite := scale[np.isfinite(scale)])) > 1:
                scales.append(np.nan_to_num(scale, nan=finite.min(), neginf=finite.min(), posinf=finite.max()))
        order = rankdata(np.nan_to_num(values, nan=-np.inf))
        return max(scales, key=lambda scale: np.nan_to_num(np.corrcoef(scale, order)[0, 1]))


def _curves(beyond: np.ndarray, degree: int) -> list[np.ndarray]:
    """For each column, curves in its rank and its value, since an unfinished run differs by no straight line."""
    return [np.column_stack([polynomials(rankdata(each), degree), polynomials(_evened(each), 2)]) for each in beyond.T]


def _degree(freedom: int) -> int:
    """More evidence would detect a smaller misfit, so it gets a closer curve."""
    return 3 if freedom < 15 else 5 if freedom < 60 else 7 if freedom < 300 else 9


def _p_of_slope(gap: np.ndarray, measure: np.ndarray, leverage: np.ndarray, freedom: int) -> float:
    """With the larger of the usual standard error and HC2, which holds where the noise is uneven."""
    squares = measure @ measure
    errors = gap - measure * (gap @ measure) / squares
    usual = squares * (errors @ errors) / freedom
    robust = ((measure * errors) ** 2 / np.maximum(1 - leverage - measure**2 / squares, _ROUNDING)).sum()
    return two_sided((gap @ measure) / np.sqrt(max(usual, robust, _ROUNDING)), freedom)
