"""Normalised conditional mutual information (Jiang et al. 2020), given one hyper-parameter.

`cells` labels each run with its value of that hyper-parameter.
"""

import math

import numpy as np

from gensweep.analysis.statistics.counts import UndefinedStatistic, pair_counts, ranks
from gensweep.analysis.statistics.kendall import ratio


def ncmi(measure: np.ndarray, gap: np.ndarray, cells: np.ndarray) -> float:
    """Σ n·I(V_μ; V_g) / Σ n·H(V_g) over the cells, each of n ≥ 2 runs and with all its ordered pairs."""
    cells = _with_pairs(cells)
    value = ncmi_of(pair_counts(ranks(measure)[None], ranks(gap), cells), np.bincount(cells)[:, None])[0]
    if np.isnan(value):
        raise UndefinedStatistic("the gap is constant within each of its values")
    return float(value)


def ncmi_of(counts: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """NCMI of each draw, or NaN. `runs` is each cell's n."""
    pairs = counts @ np.ones(5)
    with_, against, measure_tied, gap_tied, both = np.moveaxis(counts, -1, 0) / np.maximum(pairs, 1)
    # Pair (j, i) has the opposite signs of (i, j), so every outcome but a tie splits into two of half its share.
    of_gap = _split(with_ + against + measure_tied) + _term(gap_tied + both)
    of_measure = _split(with_ + against + gap_tied) + _term(measure_tied + both)
    joint = _split(with_) + _split(against) + _split(measure_tied) + _split(gap_tied) + _term(both)
    return ratio((runs * _information(of_measure, of_gap, joint)).sum(axis=0), (runs * _snap(of_gap)).sum(axis=0))


def ncmi_as_published(measure: np.ndarray, gap: np.ndarray, cells: np.ndarray) -> float:
    """The thesis's variant: pairs i < j in row order, a strict > for the sign, and the plain mean of I/H.

    A cell with H = 0 has no ratio, and is left out of the mean.
    """
    value = ncmi_as_published_of(ranks(measure)[None], ranks(gap), _with_pairs(cells))[0]
    if np.isnan(value):
        raise UndefinedStatistic("within each of its values, all pairs order the gap the same way")
    return float(value)


def ncmi_as_published_of(measure: np.ndarray, gap: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The same for each draw, or NaN. All are ranks in row order, and `measure` has a row a draw."""
    total, used = np.zeros(len(measure)), 0
    for cell in np.flatnonzero(np.bincount(cells) > 1):
        values, gaps = measure[:, cells == cell].T.copy(), gap[cells == cell]
        table = np.zeros((2, 2, len(measure)))  # by the gap's sign, then the measure's
        for i in range(len(gaps) - 1):
            for sign in (0, 1):
                later = values[i + 1 :][(gaps[i] > gaps[i + 1 :]) == sign]
                greater = (values[i] > later).sum(axis=0)
                table[sign] += len(later) - greater, greater
        table /= math.comb(len(gaps), 2)
        of_measure, of_gap = (_snap(_term(table.sum(axis=axis)).sum(axis=0)) for axis in (0, 1))
        if of_gap[0] > 0:
            total += _information(of_measure, of_gap, _term(table).sum(axis=(0, 1))) / of_gap
            used += 1
    return ratio(total, np.array(used))


def _with_pairs(cells: np.ndarray) -> np.ndarray:
    cells = ranks(cells)
    if np.bincount(cells).max(initial=0) < 2:
        raise UndefinedStatistic("no two runs share a value of it")
    return cells


def _term(share: np.ndarray) -> np.ndarray:
    return -share * np.log(np.maximum(share, 1e-300))


def _split(share: np.ndarray) -> np.ndarray:
    return 2 * _term(share / 2)


def _snap(nats: np.ndarray) -> np.ndarray:
    """Rounding can leave a trace where theory has 0."""
    return np.where(nats < 1e-14, 0.0, nats)


def _information(of_measure: np.ndarray, of_gap: np.ndarray, joint: np.ndarray) -> np.ndarray:
    return _snap(np.minimum(of_measure + of_gap - joint, of_gap))
