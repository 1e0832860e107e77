"""Least squares with an effect for every level of every hyper-parameter."""

import numpy as np
from scipy.linalg import qr

from gensweep.analysis.statistics.weighted_counts import totals

_ROUNDING = 1e-9


def indicators(levels: np.ndarray) -> np.ndarray:
    """A column for each level, from ranks."""
    return (levels[:, None] == np.arange(levels.max() + 1)).astype(float)


def span(*columns: np.ndarray) -> np.ndarray:
    """Orthonormal columns with the same span, so that redundant ones cost no degree of freedom."""
    vectors, triangle, _ = qr(np.column_stack(columns), mode="economic", pivoting=True)  # an SVD may not converge
    sizes = np.abs(np.diagonal(triangle))
    return vectors[:, sizes > _ROUNDING * max(1.0, sizes.max(initial=0))]


def residuals(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - basis @ (basis.T @ values)


class Effects:
    """The fit for some runs. `configurations` are their ranks, and `design` has a row a configuration."""

    def __init__(self, configurations: np.ndarray, design: np.ndarray) -> None:
        self.configurations, self.design = configurations, design
        self.seeds = np.bincount(configurations)
        self._weights = np.sqrt(self.seeds)[:, None]
        self._basis = span(self._weights * design)
        self.parameters = self._basis.shape[1]
        # The share of its error that a configuration keeps by being in the fit. None if it alone decides an effect.
        kept = 1 - (self._basis**2).sum(axis=1, keepdims=True)
        self._kept = np.where(kept > _ROUNDING, kept, np.nan)

    def means(self, columns: np.ndarray) -> np.ndarray:
        return totals(self.configurations, columns, len(self.seeds)) / self.seeds[:, None]

    def within(self, columns: np.ndarray) -> np.ndarray:
        """Each run less the mean of its configuration."""
        return columns - self.means(columns)[self.configurations]

    def between(self, columns: np.ndarray) -> np.ndarray:
        """Each configuration's mean less the fit."""
        return residuals(self._basis, self._weights * self.means(columns)) / self._weights

    def residuals(self, columns: np.ndarray) -> np.ndarray:
        return self.within(columns) + self.between(columns)[self.configurations]

    def held_out_errors(self, columns: np.ndarray) -> np.ndarray:
        """Each configuration's mean less a fit made without it. NaN where the others do not decide that fit."""
        return self.between(columns) / self._kept

    def held_out_predictions(self, values: np.ndarray) -> np.ndarray:
        """For each run, the fit made without its configuration."""
        return (self.means(values[:, None]) - self.held_out_errors(values[:, None]))[self.configurations, 0]
