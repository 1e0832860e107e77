"""Ties between gaps that subtraction broke: as floats, 0.9 − 0.7 is not 0.8 − 0.6."""

import numpy as np

_DOUBLE_ROUNDING = 1e-12  # covers percentages too, and is far below one example's share of any data set
_SINGLE_ROUNDING = 2.0**-23  # four float32 accuracies, each off by up to 2⁻²⁵
_SINGLE_GRID = 2.0**-27  # every float32 over 1/16 is a multiple of it, and so is the difference of two


def restore_ties(gap: np.ndarray) -> np.ndarray:
    """The finite gaps, with those that differ by rounding alone set to the least of them.

    Neighbours are compared, since rounding to some decimals would still split a tie that lies on a boundary.
    """
    values, positions = np.unique(gap, return_inverse=True)
    steps = values / _SINGLE_GRID
    from_float32 = np.all(np.abs(steps - np.round(steps)) < 1e-6)
    tolerance = _DOUBLE_ROUNDING * np.maximum(1, np.abs(values)) + (_SINGLE_ROUNDING if from_float32 else 0)
    distinct = np.diff(values, prepend=-np.inf) > tolerance
    return values[distinct][np.cumsum(distinct) - 1][positions]
