"""How large a study must be for a τ to beat chance. Each configuration is one piece of evidence.

The dry run uses this too, so it needs nothing but numpy.
"""

import math
from bisect import bisect_left
from statistics import NormalDist

import numpy as np

from gensweep.analysis.statistics.uncertainty import LEVEL

USEFUL_TAU = 0.4  # a measure that a study should not miss
POWER = 0.8
_EXACT = 100  # up to this many configurations, the tails of τ are clearly thinner than normal


def tau_to_beat_chance(configurations: int, tests: int) -> float:
    """The least |τ| whose two-sided p is at most 0.05 / tests. Infinite if not even a perfect order has that."""
    n, tail = configurations, LEVEL / 2 / tests
    if n > _EXACT:
        return -NormalDist().inv_cdf(tail) * math.sqrt(2 * (2 * n + 5) / (9 * n * (n - 1)))
    chances = np.ones(1)  # of each number of discordant pairs; the k-th run adds from 0 to k − 1
    for k in range(2, n + 1):
        chances = np.convolve(chances, np.full(k, 1 / k))
    discordant = int(np.searchsorted(np.cumsum(chances), tail, side="right")) - 1
    return 1 - 4 * discordant / (n * (n - 1)) if discordant >= 0 else math.inf


def chance_of_showing(tau: float, configurations: int, tests: int) -> float:
    """How often a measure with this true τ beats chance, if it and the gap are jointly normal (Esscher's variance)."""
    pairs = math.comb(configurations, 2)
    triples = 1 / 9 - (2 / math.pi * math.asin(math.sin(math.pi * tau / 2) / 2)) ** 2
    variance = (1 - tau**2 + 2 * (configurations - 2) * triples) / pairs
    return 1 - NormalDist(tau, math.sqrt(variance)).cdf(tau_to_beat_chance(configurations, tests) - 1 / pairs)


def configurations_to_show(tau: float, tests: int) -> int:
    """How many it takes for a measure with this true τ to beat chance four times in five."""
    sizes = range(4, 2**20)
    return sizes[bisect_left(sizes, True, key=lambda size: chance_of_showing(tau, size, tests) >= POWER)]


def rounded_up(count: float) -> int:
    """To two digits, or from 20 on to a multiple of 5, since a forecast is no more exact than that."""
    step = 1 if count < 20 else max(5, 10 ** (int(math.log10(count)) - 1))
    return math.ceil(count / step) * step
