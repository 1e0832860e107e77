"""Columns with which least squares can fit a curve."""

import numpy as np
from scipy.stats import rankdata

from gensweep.analysis.statistics.effects import residuals, span

_ROUNDING = 1e-9
_STEPS = 3
_LEAST_SLOPE = 0.1


def polynomials(values: np.ndarray, degree: int) -> np.ndarray:
    """They span the values' powers up to `degree`. Legendre's, since plain powers are nearly collinear."""
    spread = np.ptp(values)
    scaled = 2 * (values - values.min()) / spread - 1 if spread > _ROUNDING else np.zeros(len(values))
    return np.polynomial.legendre.legvander(scaled, degree)


def broken_line(values: np.ndarray, pieces: int) -> np.ndarray:
    """They span the lines of so many straight pieces, each over as many of the values."""
    spread = np.ptp(values)
    scaled = np.round((values - values.min()) / spread, 9) if spread else np.zeros(len(values))
    knots = np.unique(np.quantile(scaled, np.linspace(0, 1, pieces + 1)))
    return np.column_stack([np.interp(scaled, knots, heights) for heights in np.eye(len(knots))])


def evened(values: np.ndarray) -> np.ndarray:
    """The values or their logarithms, whichever are spread more evenly. Any that a scale cannot hold lie at its end."""
    scales = [np.zeros(len(values))]
    with np.errstate(all="ignore"):
        for scale in values, np.log(values):
            if len(np.unique(finite := scale[np.isfinite(scale)])) > 1:
                scales.append(np.nan_to_num(scale, nan=finite.min(), neginf=finite.min(), posinf=finite.max()))
        order = rankdata(np.nan_to_num(values, nan=-np.inf))
        return max(scales, key=lambda scale: np.nan_to_num(np.corrcoef(scale, order)[0, 1]))


def bend(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """They span the curves in one sum of the basis's columns: the sum that best explains the values, once it is bent.

    That is a single-index model, fitted by Gauss-Newton steps. More evidence would detect a smaller misfit, so it gets
    a closer curve.
    """
    freedom = len(values) - basis.shape[1]
    degree = 3 if freedom < 15 else 5 if freedom < 60 else 7

    def curves(index: np.ndarray) -> np.ndarray:
        return polynomials(index, degree) if freedom < 50 else broken_line(index, min(60, freedom // 5))

    index = basis @ (basis.T @ values)
    for _ in range(_STEPS if np.ptp(index) > _ROUNDING else 0):
        smooth = np.linalg.lstsq(polynomials(index, degree), values, rcond=_ROUNDING)[0]
        derivative = np.polynomial.legendre.legder(smooth) * 2 / np.ptp(index)
        slopes = np.maximum(polynomials(index, degree - 1) @ derivative, _LEAST_SLOPE)
        weighted, errors = basis * slopes[:, None], residuals(span(curves(index)), values)
        index = index + basis @ np.linalg.solve(weighted.T @ weighted, weighted.T @ errors)
    return curves(index)
