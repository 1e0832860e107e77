"""Robust sign error (Dziugaite et al. 2020)."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from gensweep.analysis.statistics.counts import crossed

LEAST_EFFECTIVE_PAIRS = 12
_PAIRS_AT_ONCE = 1 << 20


def sign_errors(
    measure: np.ndarray, gap: np.ndarray, examples: np.ndarray, configurations: np.ndarray, hparams: list[np.ndarray]
) -> np.ndarray:
    """The weighted mean of (1 − V_μ·V_g)/2 in each environment of enough effective pairs, in increasing order.

    An environment is two configurations that differ in one hyper-parameter. A pair of their runs weighs
    max(0, χ − ½), with χ = max(0, 1 − 2·exp(−m·Δgap²/2))² and m the smaller test set. `gap` is a share of the test
    set; `measure`, `configurations` and `hparams` are ranks.
    """
    errors = [np.empty(0)]
    for i, j in _environments(configurations, hparams):
        difference = gap[i] - gap[j]
        chi = np.maximum(0, 1 - 2 * np.exp(-np.minimum(examples[i], examples[j]) * difference**2 / 2)) ** 2
        weight = np.maximum(0, chi - 0.5)
        wrong = (1 - np.sign(measure[i] - measure[j]) * np.sign(difference)) / 2
        total, squares, lost = (x.sum(axis=(1, 2)) for x in (weight, weight**2, weight * wrong))
        kept = (total > 0) & (total**2 >= (LEAST_EFFECTIVE_PAIRS - 1e-9) * squares)
        errors.append(lost[kept] / total[kept])
    return np.sort(np.concatenate(errors))


def _environments(configurations: np.ndarray, hparams: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of environments of one shape, as runs of shapes (environments, a, 1) and (environments, 1, b)."""
    order, sizes = np.argsort(configurations, kind="stable"), np.bincount(configurations)
    starts = np.cumsum(sizes) - sizes
    values = [hparam[order[starts]] for hparam in hparams]
    for varied, own in enumerate(values):
        setting = crossed(np.zeros_like(own), *values[:varied], *values[varied + 1 :])
        for a, b in product(np.unique(sizes), repeat=2):
            if a * b < LEAST_EFFECTIVE_PAIRS:
                continue
            left, right = np.flatnonzero(sizes == a), np.flatnonzero(sizes == b)
            step = max(1, _PAIRS_AT_ONCE // (len(right) * a * b))
            for some in np.split(left, range(step, len(left), step)):
                i, j = np.nonzero((setting[some, None] == setting[right]) & (own[some, None] < own[right]))
                if len(i):
                    first, second = starts[some[i], None] + np.arange(a), starts[right[j], None] + np.arange(b)
                    yield order[first][:, :, None], order[second][:, None, :]
