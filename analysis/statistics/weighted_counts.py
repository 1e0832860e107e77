"""The counts of `counts.py` for many resamples at once. A resample is how often each run was drawn."""

import numpy as np
from scipy.sparse import csc_array

from gensweep.analysis.statistics.counts import by_kind, crossed, pair_counts

_LEAF = 256


def weighted_counts(
    measure: np.ndarray, gap: np.ndarray, cells: np.ndarray, units: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """`weights` is (runs, draws), equal within a unit; the others are ranks.

    Runs of two units make w·w′ pairs. Two runs of one unit make w, one in each copy, and no run meets its own copy.
    """
    size = cells.max() + 1
    by_gap, by_measure = crossed(cells, gap), crossed(cells, measure)
    by_both = crossed(by_gap, measure)
    order = np.argsort(by_both, kind="stable")
    ordered = weights[order]
    above = np.zeros_like(ordered)
    _add_weight_above(by_measure[order], ordered, above)  # ranked by cell first, so no inversion spans two cells
    discordant = totals(cells[order], ordered.astype(float) * above, size)
    pairs, *ties = (_pairs_within(kin, cells, weights) for kin in (cells, by_measure, by_gap, by_both))
    counts = by_kind(pairs, discordant, *ties)

    parts = crossed(cells, units)
    if parts.max() + 1 < len(parts):
        own, first = pair_counts(measure[None], gap, parts)[:, 0], np.unique(parts, return_index=True)[1]
        between_copies = weights[first] * (weights[first] - 1.0)
        for kind in np.flatnonzero(own.any(axis=0)):
            counts[..., kind] -= totals(cells[first], own[:, kind, None] * between_copies, size)
    return counts


def totals(labels: np.ndarray, rows: np.ndarray, size: int) -> np.ndarray:
    """The sum of the rows that have each label from 0 to size − 1."""
    if size * len(labels) <= 4096:  # a sparse matrix takes longer than this to set up
        return (np.arange(size)[:, None] == labels).astype(rows.dtype) @ rows
    ones = np.ones(len(labels), dtype=rows.dtype)
    return csc_array((ones, labels, np.arange(len(labels) + 1)), shape=(size, len(labels))) @ rows


def _pairs_within(kin: np.ndarray, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each cell, Σ wᵢwⱼ over the pairs that share a label of `kin`, which splits the cells further."""
    shared = np.flatnonzero(np.bincount(kin)[kin] > 1)
    if not len(shared):
        return np.zeros((cells.max() + 1, weights.shape[1]))
    _, first, labels = np.unique(kin[shared], return_index=True, return_inverse=True)
    own = weights[shared]
    within = (totals(labels, own, len(first)).astype(float) ** 2 - totals(labels, own * own, len(first))) / 2
    return totals(cells[shared[first]], within, cells.max() + 1)


def _add_weight_above(values: np.ndarray, weights: np.ndarray, above: np.ndarray) -> None:
    """To each run's row of `above`, add the weight of the earlier runs of greater value.

    These are whole numbers far below 2²⁴, so float32 holds them exactly.
    """
    if len(values) <= _LEAF:
        above += np.tril(values[:, None] < values).astype(weights.dtype) @ weights
        return
    half = len(values) // 2
    _add_weight_above(values[:half], weights[:half], above[:half])
    _add_weight_above(values[half:], weights[half:], above[half:])
    falling = np.argsort(-values[:half], kind="stable")
    greater = np.searchsorted(-values[falling], -values[half:])
    later = np.flatnonzero(greater)
    above[half + later] += np.cumsum(weights[falling[: greater.max()]], axis=0)[greater[later] - 1]
