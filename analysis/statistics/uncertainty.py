"""From a statistic's values under shuffles and resamples to how far it can be trusted."""

import numpy as np

from gensweep.analysis.statistics.counts import UndefinedStatistic

LEVEL = 0.05
_ROUNDING = 1e-12
_FEWEST_IN_A_TAIL = 5


def chance_and_p(shuffled: np.ndarray) -> tuple[float, float]:
    """The 95th percentile of the statistic's size, and the share of draws that reach the size of the first.

    The first draw is the observed one and counts too, so p is never 0, and p ≤ 0.05 just when it exceeds the level.
    """
    size = np.abs(shuffled)
    chance = np.sort(size)[len(size) - 1 - int(LEVEL * len(size) + 1e-9)]
    return float(chance), float(np.mean(size >= size[0] - _ROUNDING))


def tail_share(shuffled: np.ndarray, observed: float) -> float:
    """How often chance would pass a value that no shuffle did: an exponential tail, fitted to the top 5% of them.

    That suits a statistic of the χ² kind, such as τ² or NCMI. Its scale is raised by a standard error, for caution.
    """
    threshold = np.quantile(shuffled, 1 - LEVEL)
    excess = shuffled[shuffled > threshold + _ROUNDING] - threshold
    if len(excess) < _FEWEST_IN_A_TAIL:
        return 1.0
    scale = excess.mean() * (1 + len(excess) ** -0.5)
    return float(len(excess) / len(shuffled) * np.exp(-(observed - threshold) / scale))


def least_p(tests: int) -> float:
    """A p-value small enough to survive the correction for so many tests."""
    return LEVEL / 2 / max(1, tests)


def sharpened(p: float, squared: np.ndarray, tests: int) -> float:
    """The p-value of the first draw, taken from the tail where the draws are too few for so many tests.

    To draw more for each further test would make the time grow with the square of their number.
    """
    if p <= least_p(tests) or p * len(squared) > 1.5:
        return p
    return max(least_p(tests), min(p, tail_share(squared[1:], squared[0])))


def percentile_interval(resampled: np.ndarray) -> tuple[float, float]:
    """The middle 95% of the resamples."""
    defined = resampled[~np.isnan(resampled)]
    if len(defined) < 0.9 * len(resampled):
        raise UndefinedStatistic("too many resamples have no pair to compare")
    low, high = np.quantile(defined, [LEVEL / 2, 1 - LEVEL / 2], method="weibull")
    if high - low < _ROUNDING:
        raise UndefinedStatistic("the resamples all agree, which would overstate the certainty")
    return float(low), float(high)


def ncmi_interval(value: float, resampled: np.ndarray) -> tuple[float, float]:
    """The percentile interval, with its lower end moved down by twice the bias.

    The estimate lies about one bias above the truth, and the resamples one more above the estimate.
    """
    low, high = percentile_interval(resampled)
    bias = max(0.0, float(np.nanmean(resampled)) - value)
    return max(0.0, min(value, low - 2 * bias)), max(value, high)


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's (1979) adjusted p-values. NaN stays, and is no test."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return adjusted


def p_of_the_largest(blocks: list[np.ndarray], tests: int = 1) -> list[float]:
    """For each statistic, how often the largest of them all reaches its size by chance (Westfall and Young 1993).

    A block is (statistics, draws) under the same shuffles, with the observed draw first. Sizes are in units of each
    statistic's own spread. The blocks' chances are added, which holds however they depend on each other.
    """
    sizes = [
        np.abs(block) / np.maximum(np.sqrt(np.mean(block**2, axis=1, keepdims=True)), _ROUNDING) for block in blocks
    ]
    largest = [size[:, 1:].max(axis=0) for size in sizes]

    def p_of(observed: float, draws: int) -> float:
        reached = sum(np.sum(each >= observed - _ROUNDING) / (len(each) + 1) for each in largest)
        if reached or 1 / draws <= least_p(tests):
            return min(1.0, 1 / draws + reached)
        return max(least_p(tests), min(1 / draws, sum(tail_share(each**2, observed**2) for each in largest)))

    return [p_of(observed, size.shape[1]) for size in sizes for observed in size[:, 0]]
