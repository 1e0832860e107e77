"""How many pairs of runs are of each kind, in each cell and for many shuffles at once.

τ and NCMI are functions of these counts. An array of counts has the shape (cells, draws, 5), and its last axis is:
concordant, discordant, tied in the measure only, tied in the gap only, tied in both.
"""

import numpy as np

_LEAF = 128  # up to this many runs, comparing all pairs beats sorting; a run's count must fit a byte


class UndefinedStatistic(Exception):
    """The statistic has no value on these runs. The message says why."""


def ranks(values: np.ndarray) -> np.ndarray:
    """0, 1, 2, … in increasing order, equal for equal values."""
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise ValueError("NaN has no rank, and would pass for a tie: leave those runs out")
    return np.unique(values, return_inverse=True)[1]


def crossed(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Ranks by the first ranks, with ties broken by the others in turn."""
    for other in others:
        first = ranks(first * (other.max(initial=0) + 1) + other)
    return first


def by_kind(
    pairs: np.ndarray, discordant: np.ndarray, same_measure: np.ndarray, same_gap: np.ndarray, both: np.ndarray
) -> np.ndarray:
    concordant = pairs - discordant - same_measure - same_gap + both
    return np.stack(np.broadcast_arrays(concordant, discordant, same_measure - both, same_gap - both, both), axis=-1)


def pair_counts(measure: np.ndarray, gap: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Knight's (1966) method. All three are ranks, and `measure` has a row a draw."""
    order, sizes = np.lexsort((gap, cells)), np.bincount(cells)
    starts = np.cumsum(sizes) - sizes
    bits = int(measure.max(initial=0)).bit_length()
    wide = np.int32 if int(gap.max(initial=0) + 1) << bits < 2**31 else np.int64
    tied = np.bincount(measure[0]).max(initial=0) > 1  # every draw holds the same values
    counts = np.zeros((len(sizes), len(measure), 5))
    for size in np.unique(sizes[sizes > 1]):
        alike = np.flatnonzero(sizes == size)
        members = order[starts[alike, None] + np.arange(size)]
        values, gaps = np.take(measure, members, axis=1).astype(wide, copy=False), gap[members].astype(wide)
        same_gap = _ties(gaps)
        same_measure = _ties(np.sort(values)) if tied else np.zeros(1)
        both = np.zeros(1)
        if same_gap.any():  # order equal gaps by the measure, so that they make no inversion
            keys = np.sort((gaps << bits) | values)
            values, both = keys & ((1 << bits) - 1), _ties(keys) if tied else both
        found = by_kind(size * (size - 1) / 2, _inversions(values), same_measure, same_gap, both)
        counts[alike] = found.swapaxes(0, 1)
    return counts


def _ties(ordered: np.ndarray) -> np.ndarray:
    """The equal pairs along the last axis, which is sorted."""
    if ordered.shape[-1] <= _LEAF:  # numpy is slow along a short axis
        streak = np.moveaxis(ordered[..., 1:] == ordered[..., :-1], -1, 0).astype(np.uint8, order="C")
        for i in range(1, len(streak)):
            streak[i] *= streak[i - 1] + 1
        return streak.sum(axis=0, dtype=np.int32)
    place = np.arange(1, ordered.shape[-1], dtype=np.int32)
    first_equal = np.maximum.accumulate((ordered[..., 1:] != ordered[..., :-1]) * place, axis=-1)
    return place.sum(dtype=np.int64) - first_equal.sum(axis=-1, dtype=np.int64)


def _inversions(values: np.ndarray) -> np.ndarray:
    """The pairs i < j along the last axis with values[i] > values[j]."""
    size = values.shape[-1]
    if size <= _LEAF:
        runs = np.ascontiguousarray(np.moveaxis(values, -1, 0))
        above = np.zeros(runs.shape, dtype=np.uint8)
        for i in range(size - 1):
            above[i + 1 :] += (runs[i] > runs[i + 1 :]).view(np.uint8)
        return above.sum(axis=0, dtype=np.int64)
    # Merged, a later run stands one place earlier for each earlier run that is above it.
    half, place = size // 2, np.arange(size, dtype=values.dtype)
    merged = (values << 1) | (place >= half)
    merged.sort()
    merged &= 1
    merged *= place
    across = place[half:].sum(dtype=np.int64) - merged.sum(axis=-1, dtype=np.int64)
    return _inversions(values[..., :half]) + _inversions(values[..., half:]) + across
