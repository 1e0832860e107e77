"""Which measures rank the runs almost alike, or almost in reverse."""

import numpy as np

from gensweep.analysis.statistics.counts import ranks

NEAR_COPY = 0.98  # the least size of Spearman's ρ; our choice
LEAST_SHARED = 8  # runs; fewer often agree by chance


def near_copies(measures: np.ndarray) -> dict[int, int]:
    """For each near copy, its original. `measures` has a row a measure, the best first, with NaN for no value.

    An original is an earlier row that is no copy itself, so a chain of small steps never joins unlike measures. The
    two must share three quarters of the runs of each.
    """
    present = ~np.isnan(measures)
    counts, has = present.sum(axis=1), present.astype(float)
    centred = np.zeros(measures.shape)
    for row, values, where in zip(centred, measures, present, strict=True):
        row[where] = _centred_ranks(values[where])
    # Whole numbers, so these sums do not depend on the order of the runs.
    shared, sums, squares, products = has @ has.T, centred @ has.T, centred**2 @ has.T, centred @ centred.T
    spread = shared * squares - sums**2
    comparable = (shared >= LEAST_SHARED) & (4 * shared >= 3 * np.maximum.outer(counts, counts))
    comparable &= (spread > 0) & (spread.T > 0)
    likeness = np.zeros(shared.shape)
    np.divide((shared * products - sums * sums.T) ** 2, spread * spread.T, out=likeness, where=comparable)

    found: dict[int, int] = {}
    for copy in range(1, len(measures)):
        # `likeness` ranks each measure among all its own runs. Only the closest is ranked again among the shared ones.
        closest = int(likeness[copy, :copy].argmax())
        both = present[copy] & present[closest]
        if likeness[copy, closest] and abs(_spearman(measures[copy, both], measures[closest, both])) >= NEAR_COPY:
            found[copy] = closest
            likeness[:, copy] = 0
    return found


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Twice the distance of each mean rank from the middle."""
    order = ranks(values)
    counts = np.bincount(order)
    return (2 * np.cumsum(counts) - counts - len(values))[order].astype(float)


def _spearman(first: np.ndarray, second: np.ndarray) -> float:
    first, second = _centred_ranks(first), _centred_ranks(second)
    size = np.sqrt((first @ first) * (second @ second))
    return float(first @ second / size) if size else 0.0
