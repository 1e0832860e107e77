"""How much larger a study must be to settle a lead in |τ|. The variance of a lead falls as 1 / configurations."""

import math
from statistics import NormalDist

import numpy as np

from gensweep.analysis.statistics.power import POWER
from gensweep.analysis.statistics.uncertainty import LEVEL

_Z_LEVEL, _Z_POWER = NormalDist().inv_cdf(1 - LEVEL / 2), NormalDist().inv_cdf(POWER)
_MOST_PARTNERS = 500


def standard_error(low: float, high: float) -> float:
    """From a 95% interval."""
    return (high - low) / (2 * _Z_LEVEL)


def discounted(lead: float, error: float) -> float:
    """√(lead² − error²), or 0. The best measure's lead is positive even by luck, and its square too high by error²."""
    return math.sqrt(lead**2 - error**2) if lead > error else 0.0


def growth_to_settle(lead: float, error: float) -> float:
    """By what factor the variance must fall, for a true lead's interval to exclude 0 four times in five."""
    return ((_Z_LEVEL + _Z_POWER) * error / lead) ** 2 if lead > 0 else math.inf


def growth_in_seeds(growth: float, seed_share: float) -> float:
    """By what factor the seeds must grow to do the same. They shrink only their own share of the variance."""
    room = 1 / growth - (1 - seed_share)
    return seed_share / room if room > 0 else math.inf


def seed_share_of_lead(first: np.ndarray, second: np.ndarray, gap: np.ndarray, configurations: np.ndarray) -> float:
    """The share of a lead's variance that more seeds would remove. All are ranks; some configuration has seeds.

    To first order a lead is a mean over runs of how much better the first measure orders each against the others. So
    its variance is that of the configurations' sums of those, part of which comes from the spread between seeds.
    """
    partners = np.unique(np.linspace(0, len(gap) - 1, _MOST_PARTNERS).round().astype(int))
    signs = np.sign(gap[:, None] - gap[partners]) * (configurations[:, None] != configurations[partners])
    agreements = [(np.sign(each[:, None] - each[partners]) * signs).sum(axis=1) for each in (first, second)]
    leads = np.sign(agreements[0].sum()) * agreements[0] - np.sign(agreements[1].sum()) * agreements[1]
    sizes = np.bincount(configurations)
    sums = np.bincount(configurations, leads - leads.mean())
    within = np.sum((leads - leads.mean() - (sums / sizes)[configurations]) ** 2) / (len(gap) - len(sizes))
    between = np.sum(sums**2) / (len(sizes) - 1)
    return min(1.0, float(sizes.mean() * within / between)) if between else 0.0
