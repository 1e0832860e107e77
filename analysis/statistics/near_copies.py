"""Which measures rank the runs almost alike, or almost in reverse."""

import numpy as np

from gensweep.analysis.statistics.counts import ranks

NEAR_COPY = 0.98  # the least size of Spearman's ρ; our choice
LEAST_SHARED = 8  # runs; fewer often agree by chance


def near_copies(measures: np.ndarray) -> dict[int, int]:
    """For each near copy, its original. `measures` has a row a measure, the best first, with NaN for no value.

    An original is an earlier row that is no copy itself, so a chain of small steps never joins unlike measures.
    """
    found: dict[int, int] = {}
    originals: list[int] = []
    kept = np.zeros((3, *measures.shape))  # of each original: where it has a value, its ranks, and their squares
    for row, values in enumerate(measures):
        present, centred = ~np.isnan(values), np.zeros(len(values))
        centred[present] = _centred_ranks(values[present])
        own = np.array([present, centred, centred**2])
        likeness = _likeness(own, kept[:, : len(originals)])
        if likeness.any() and is_near_copy(values, measures[closest := originals[likeness.argmax()]]):
            found[row] = closest
        else:
            kept[:, len(originals)] = own
            originals.append(row)
    return found


def is_near_copy(first: np.ndarray, second: np.ndarray) -> bool:
    """By Spearman's ρ on the runs that have both, which must be three quarters of those that have each."""
    has_first, has_second = ~np.isnan(first), ~np.isnan(second)
    both = has_first & has_second
    if not _share_enough(both.sum(), max(has_first.sum(), has_second.sum())):
        return False
    first, second = _centred_ranks(first[both]), _centred_ranks(second[both])
    size = np.sqrt((first @ first) * (second @ second))
    return bool(size and abs(first @ second) >= NEAR_COPY * size)


def _likeness(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """ρ² with each of the others at once, but for ranks that were taken before leaving out the runs that one lacks.

    The sums are of whole numbers, so they do not depend on the order of the runs.
    """
    shared, own_sum, own_squares, counts = (others[0] @ np.vstack([own, np.ones(own.shape[1])]).T).T
    sums, products = (others[1] @ own[:2].T).T
    spreads = (shared * own_squares - own_sum**2) * (shared * (others[2] @ own[0]) - sums**2)
    comparable = _share_enough(shared, np.maximum(counts, own[0].sum())) & (spreads > 0)
    return np.divide((shared * products - own_sum * sums) ** 2, spreads, out=np.zeros(len(shared)), where=comparable)


def _share_enough(shared: np.ndarray, most: np.ndarray) -> np.ndarray:
    return (shared >= LEAST_SHARED) & (4 * shared >= 3 * most)


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Twice the distance of each mean rank from the middle."""
    order = ranks(values)
    counts = np.bincount(order)
    return (2 * np.cumsum(counts) - counts - len(values))[order].astype(float)
