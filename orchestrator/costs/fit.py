"""Predict a positive quantity for some runs from its values for others, by Bayesian ridge regression of its logarithm.

log value = c + power · log scale + Σ effects of the settings. The prior keeps a fit to a few unlike runs sensible.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

# Standard deviations, of logarithms.
NOISE = 0.2  # between runs with the same settings
POWER_DOUBT, EFFECT_DOUBT = 0.25, 0.3
MOST_CATEGORIES = 30  # of one setting; the rarer ones get no effect of their own
TINY = 1e-12  # in place of 0, which has no logarithm

# Part of an epoch goes to starting kernels. It grows with the layers, and so only with a low power of the work.
LAYERS_POWER = 0.25
LAYERS_SHARE, SHARE_DOUBT = 0.25, 0.5  # that part, until timings say otherwise


class Case(NamedTuple):
    scale: float  # the quantity is expected to go with a power of it
    settings: Mapping[str, Any]


def predict(known: Sequence[Case], values: Sequence[float], wanted: Sequence[Case], power: float) -> np.ndarray:
    """A row for each wanted case: least, likely, most. The range widens as it differs from the known ones."""
    cases, count = [*known, *wanted], len(known)
    log_scales = np.log([case.scale for case in cases])
    # Each column is multiplied by its prior deviation, so that all the weights have a standard normal prior.
    x = np.column_stack([POWER_DOUBT * log_scales, *(EFFECT_DOUBT * column for column in _columns(cases))])
    x -= x[:count].mean(axis=0)
    y = np.log(np.maximum(values, TINY)) - power * log_scales[:count]
    covariance = np.linalg.inv(x[:count].T @ x[:count] / NOISE**2 + np.eye(x.shape[1]))
    weights = covariance @ x[:count].T @ y / NOISE**2
    likely = y.mean() + power * log_scales[count:] + x[count:] @ weights
    # A known case is uncertain by up to NOISE. That averages out over a sweep, so only the excess counts.
    variance = np.maximum((x[count:] @ covariance * x[count:]).sum(axis=1) - NOISE**2, 0)
    return np.exp(likely[:, None] + np.outer(np.sqrt(variance), [-2, 0, 2]))


def seconds_by_work(works: Sequence[float], seconds: Sequence[float], wanted: Sequence[float]) -> np.ndarray:
    """For each wanted work, up to a factor: a · work^LAYERS_POWER + b · work. On a GPU the first term is large."""
    known = np.maximum([works, seconds], TINY)
    typical = np.exp(np.log(known).mean(axis=1))
    work, time = known / typical[:, None]
    # Least squares of the relative errors, with one more row for each coefficient's prior.
    x = np.vstack([np.column_stack([work**LAYERS_POWER / time, work / time]) / NOISE, np.eye(2) / SHARE_DOUBT])
    y = np.append(np.ones(len(time)) / NOISE, np.array([LAYERS_SHARE, 1 - LAYERS_SHARE]) / SHARE_DOUBT)
    a, b = np.maximum(np.linalg.lstsq(x, y, rcond=None)[0], 0)
    work = np.array(wanted) / typical[0]
    return a * work**LAYERS_POWER + b * work


def _columns(cases: Sequence[Case]) -> Iterator[np.ndarray]:
    """Of the settings that vary, from 0 to 1. A number counts by its rank, which suits any spacing, and 0."""
    for name in sorted({name for case in cases for name in case.settings}):
        values = [case.settings.get(name) for case in cases]
        if len(counts := Counter(values)) == 1:
            continue
        if all(isinstance(value, int | float) for value in counts):
            yield np.unique(np.array(values), return_inverse=True)[1] / (len(counts) - 1)
        else:
            for category, _ in counts.most_common(MOST_CATEGORIES):
                yield np.array([value == category for value in values], dtype=float)
