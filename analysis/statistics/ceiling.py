"""The τ-a against the observed gap that a measure could expect if it knew each configuration's true gap.

Such a measure ties the seeds of a configuration. `configurations` are ranks.
"""

import math
from typing import Literal

import numpy as np
from scipy import stats

from gensweep.analysis.statistics.counts import crossed, pair_counts, ranks
from gensweep.analysis.statistics.draws import SEED
from gensweep.analysis.statistics.kendall import agreement_and_pairs, tau_of
from gensweep.analysis.statistics.uncertainty import LEVEL

# Runs share a test set and mostly miss the same examples, which moves all their gaps alike. The correlation of two
# runs' errors is not recorded, so this is an assumption.
ERROR_CORRELATION = 0.5
_STEPS = 4  # more of them would begin to merge gaps that are merely close
_SIMULATED_RUNS = 50_000
_MOST_PAIRED = 1000  # runs


def ceiling_from_seeds(gap: np.ndarray, configurations: np.ndarray) -> float:
    """√(τ₁·τ₂), where every configuration has several runs.

    τ₁ predicts a run by its configuration's mean rank, which holds the run's own luck and so scores too high. τ₂
    predicts it by the other seeds' mean rank, which is noisy and so scores too low. Seeds of one count as tied in both.
    """
    order, sizes = ranks(gap), np.bincount(configurations)[configurations]
    counts = np.bincount(order)
    rank = (2 * np.cumsum(counts) - counts)[order]  # twice the mean rank: whole numbers, so that ties are exact
    total = np.bincount(configurations, rank)[configurations]
    with_own = _tau_between(total / sizes, order, configurations)
    without_own = _tau_between((total - rank) / (sizes - 1), order, configurations)
    return math.sqrt(max(0, with_own) * max(0, without_own))


def ceiling_from_some_seeds(gap: np.ndarray, configurations: np.ndarray) -> tuple[float, float, float]:
    """The ceiling and its 95% interval, where the seeds of two or more configurations stand for every run's noise.

    Rank the distance between two seeds among the distances between runs of different configurations, from 0 to 1, so
    that a failed run counts for 1 at most. For normal gaps and a mean rank u, noise makes tan(πu/2) of the gap's
    standard deviation, and the ceiling is 2/π·acos of that. For little noise this is 1 − u, whatever the gaps' shape.
    """
    seeds: list[list[float]] = [[] for _ in range(configurations.max() + 1)]
    for run in np.argsort(gap):
        seeds[configurations[run]].append(gap[run])
    seeds.sort()  # an order that owes nothing to that of the rows
    labels = np.repeat(np.arange(len(seeds)), [len(each) for each in seeds])
    between = np.sort(_distances(np.concatenate(seeds))[_distances(labels) > 0])
    sides: tuple[Literal["left", "right"], ...] = "left", "right"  # a tie counts for half
    mean_ranks = [
        np.mean([np.searchsorted(between, _distances(np.array(each)), side) for side in sides]) / len(between)
        for each in seeds
        if len(each) > 1
    ]
    margin = stats.t.ppf(1 - LEVEL / 2, len(mean_ranks) - 1) * stats.sem(mean_ranks)
    noise = np.tan(np.pi / 2 * np.clip(np.mean(mean_ranks) + np.array([0, margin, -margin]), 0, 0.5))
    taus = 2 / np.pi * np.arccos(noise.clip(max=1)) * (1 - _tied_share(configurations))
    ceiling, low, high = taus.round(6).clip(max=ceiling_without_noise(gap, configurations)).tolist()
    return ceiling, low, high


def ceiling_from_noise(gap: np.ndarray, variance: np.ndarray, configurations: np.ndarray) -> float:
    """By simulation, where each run's gap has normal noise of a known variance.

    Noise has spread the observed gaps. So the true ones are sought first: those that would be spread like the observed
    ones once noise is added.
    """
    order = np.lexsort((variance, gap))
    observed, draws = gap[order], max(8, _SIMULATED_RUNS // len(gap))
    noise = np.sqrt(variance[order]) * np.random.default_rng([SEED, 2]).normal(size=(draws, len(gap)))
    truth = observed
    for _ in range(_STEPS):
        truth = np.sort(truth + observed - np.sort(truth + noise).mean(axis=0))
    simulated = ranks(observed)[np.argsort(np.argsort(truth + noise))]  # with as many ties as the observed gaps
    tau = tau_of(pair_counts(simulated, np.arange(len(gap)), np.zeros(len(gap), int))).mean()
    return max(0.0, float(tau)) * (1 - _tied_share(configurations))


def ceiling_without_noise(gap: np.ndarray, configurations: np.ndarray) -> float:
    """The share of pairs that differ in both configuration and gap."""
    order = ranks(gap)
    return 1 - _tied_share(order) - _tied_share(configurations) + _tied_share(crossed(order, configurations))


def seed_variance(gap: np.ndarray, configurations: np.ndarray) -> float:
    """The variance within configurations, pooled. Some must have several runs."""
    order = np.argsort(gap)  # sums are taken in an order that owes nothing to that of the rows
    gap, configurations = gap[order], configurations[order]
    sizes = np.bincount(configurations)
    means = np.bincount(configurations, gap) / sizes
    return math.fsum((gap - means[configurations]) ** 2) / (len(gap) - len(sizes))


def sampling_variance(accuracy: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """The part of a test accuracy's binomial variance that a run does not share with the others."""
    return (1 - ERROR_CORRELATION) * accuracy * (1 - accuracy) / examples


def _distances(values: np.ndarray) -> np.ndarray:
    """Within every pair. Of very many values, evenly spaced ones do."""
    values = values[np.linspace(0, len(values) - 1, min(len(values), _MOST_PAIRED)).round().astype(int)]
    first, second = np.triu_indices(len(values), 1)
    return np.abs(values[first] - values[second])


def _tau_between(measure: np.ndarray, gap: np.ndarray, configurations: np.ndarray) -> float:
    """τ-a, with the pairs within a configuration counted as ties."""
    order = ranks(measure)[None]
    agreement, pairs = agreement_and_pairs(pair_counts(order, gap, np.zeros_like(gap)))
    within, _ = agreement_and_pairs(pair_counts(order, gap, configurations))
    return float((agreement.sum() - within.sum()) / pairs.sum())


def _tied_share(labels: np.ndarray) -> float:
    sizes = np.bincount(labels)
    return float(np.sum(sizes * (sizes - 1)) / (len(labels) * (len(labels) - 1)))
