"""Kendall's rank correlation, over all pairs and granulated."""

import numpy as np

from gensweep.analysis.statistics.counts import UndefinedStatistic, pair_counts, ranks

_FEW_RUNS = 127  # the difference of two ranks fits a byte


def kendall_tau(measure: np.ndarray, gap: np.ndarray) -> float:
    """τ-a: the mean of V_μ·V_g over all pairs. A tied pair counts as 0, where scipy's τ-b rescales."""
    if measure.shape != gap.shape or measure.ndim != 1:
        raise ValueError("measure and gap need one entry a run each")
    if len(gap) < 2:
        raise UndefinedStatistic("fewer than two runs")
    return float(tau_of(pair_counts(ranks(measure)[None], ranks(gap), np.zeros(len(gap), dtype=int)))[0])


def tau_of(counts: np.ndarray) -> np.ndarray:
    """τ-a of each draw, from the counts of a single cell."""
    agreement, pairs = agreement_and_pairs(counts)
    return ratio(agreement[0], pairs[0])


def shuffled_taus(measures: np.ndarray, gap: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """(measures, draws): τ-a of each row of `measures`, taken in each row of `orders`. All are ranks."""
    runs = len(gap)
    if runs > _FEW_RUNS or len(measures) == 1:
        whole = np.zeros(runs, dtype=int)
        return np.array([tau_of(pair_counts(measure.astype(np.int32)[orders], gap, whole)) for measure in measures])
    # Moving the gaps the other way makes the same pairs, and their signs then serve every measure.
    gaps = np.empty((runs, len(orders)), np.int8)
    gaps[orders, np.arange(len(orders))[:, None]] = gap
    agreement = np.zeros((len(measures), len(orders)), np.float32)
    for run in range(runs - 1):
        signs = np.sign(measures[:, run + 1 :] - measures[:, run, None]).astype(np.float32)
        agreement += signs @ np.sign(gaps[run + 1 :] - gaps[run]).astype(np.float32)
    return agreement.astype(float) / (runs * (runs - 1) / 2)


def agreement_and_pairs(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Σ V_μ·V_g and the number of pairs, each (cells, draws)."""
    return counts[..., 0] - counts[..., 1], counts @ np.ones(5)


def granulated_tau_of(agreement: np.ndarray, pairs: np.ndarray, observed_pairs: np.ndarray) -> np.ndarray:
    """The mean τ of the settings that have a pair (Jiang et al. 2020), for each draw.

    Each pair weighs 1 / the observed pairs of its setting. So in a resample a setting counts as often as it was drawn.
    """
    has = observed_pairs > 0
    scale = observed_pairs[has, None]
    return ratio((agreement[has] / scale).sum(axis=0), (pairs[has] / scale).sum(axis=0))


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN where the bottom is 0."""
    return top / np.where(bottom > 0, bottom, np.nan)
