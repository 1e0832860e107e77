"""The partial rank correlation of a measure with the gap, given the hyper-parameters.

`ranked` has a row a run: the gap's rank and the measure's. `others` holds any further columns to allow for.
"""

import numpy as np
from scipy.special import stdtr, stdtrit

from gensweep.analysis.statistics.counts import UndefinedStatistic
from gensweep.analysis.statistics.effects import Effects, residuals, span
from gensweep.analysis.statistics.uncertainty import LEVEL

LEAST_FREEDOM = 3  # with one degree of freedom a correlation is ±1, and with two it is mostly near that
_NOTHING_LEFT = 1e-9  # of a sum of squares
_NEARLY_ONE = 1 - 1e-12


def partial_rho(effects: Effects, ranked: np.ndarray, others: np.ndarray) -> float:
    """The correlation of the two residuals."""
    basis = span(effects.residuals(others))
    parameters = effects.parameters + basis.shape[1]
    if len(ranked) - parameters < LEAST_FREEDOM:
        raise UndefinedStatistic(f"{len(ranked)} runs are too few to fit {parameters} effects and leave a remainder")
    left = residuals(basis, effects.residuals(ranked))
    for name, share in zip(("gap", "measure"), (left**2).mean(axis=0) / ranked.var(axis=0), strict=True):
        if share < _NOTHING_LEFT:
            raise UndefinedStatistic(f"the fit leaves nothing of the {name}")
    return float(np.clip(np.corrcoef(left.T)[0, 1], -1, 1))


def without_each_configuration(effects: Effects, ranked: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The correlation when one configuration after another is left out of the fit. NaN if no residual is left."""
    columns = np.column_stack([ranked, span(effects.residuals(others))])
    within, between = effects.within(columns), effects.between(columns)
    # What a configuration adds to the residuals' sums of products has a closed form, so nothing is fitted again.
    held_out = np.nan_to_num(effects.held_out_errors(columns))
    added = effects.seeds[:, None, None] * between[:, :, None] * held_out[:, None, :]
    np.add.at(added, effects.configurations, within[:, :, None] * within[:, None, :])
    left = effects.residuals(columns)
    sums = left.T @ left - added
    pair = sums[:, :2, :2]
    if columns.shape[1] > 2:
        pair = pair - sums[:, :2, 2:] @ np.linalg.pinv(sums[:, 2:, 2:], 1e-9, hermitian=True) @ sums[:, 2:, :2]
    squares = np.diagonal(pair, axis1=1, axis2=2)
    squares = np.where(squares > _NOTHING_LEFT * len(ranked) * ranked.var(axis=0), squares, np.nan)
    return pair[:, 0, 1] / np.sqrt(squares.prod(axis=1))


def jackknife(rho: float, without_each: np.ndarray) -> tuple[float, float, float]:
    """Tukey's 95% interval and two-sided p-value, on Fisher's scale."""
    if np.isnan(without_each).any():
        raise UndefinedStatistic("it rests on a single configuration")
    centre, others = (np.arctanh(np.clip(value, -_NEARLY_ONE, _NEARLY_ONE)) for value in (rho, without_each))
    freedom = len(others) - 1
    error = max(np.sqrt(freedom * np.var(others)), 1e-12)
    reach = stdtrit(freedom, 1 - LEVEL / 2) * error
    low, high = np.tanh([centre - reach, centre + reach])
    return min(rho, float(low)), max(rho, float(high)), two_sided(centre / error, freedom)


def two_sided(t: float, freedom: int) -> float:
    return float(2 * stdtr(freedom, -abs(t)))
