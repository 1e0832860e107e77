"""The power law p(λ) ∝ λ^−α that fits a spectrum's tail best, by the method of Clauset et al. 2009."""

import math
from typing import NamedTuple

import numpy as np

from gensweep.errors import Undefined
from gensweep.worker.measures.inspection.copies import listed
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.spectra.eigenvalues import layer_spectra
from gensweep.worker.measures.trained_run import TrainedRun

LEAST_RANK = 16
LEAST_SPREAD = 1e-5  # the mean of ln(λ/λ_min). Under it, a tail's values are equal but for rounding
STARTS = 64  # that are tried at a time, so that memory grows only as the number of values


class Tail(NamedTuple):
    alpha: float
    size: int
    largest: float

    @property
    def error(self) -> float:
        """Of α, for a λ_min that is given."""
        return (self.alpha - 1) / math.sqrt(self.size)


@shared
def layer_tails(run: TrainedRun) -> list[Tail]:
    """Of the layers that are large enough, and have one."""
    tails = {name: fit_tail(values) for name, values in layer_spectra(run).items() if len(values) >= LEAST_RANK}
    if not tails:
        raise Undefined(f"no layer has the rank of {LEAST_RANK} that the fit of a power law needs")
    flat = [name for name, tail in tails.items() if tail is None]
    if len(flat) == len(tails):
        raise Undefined("each layer's singular values are all equal, so they have no tail to fit")
    if flat:
        run.notes.add(f"no power law is fitted to layers whose singular values are all equal: {listed(flat)}")
    return [tail for tail in tails.values() if tail]


def fit_tail(values: np.ndarray) -> Tail | None:
    """For positive values in rising order. Each is tried as λ_min. None if they are all equal."""
    logs, sizes = np.log(values / values[-1]), np.arange(len(values), 0, -1)
    spreads = logs[::-1].cumsum()[::-1] / sizes - logs  # 1/(α − 1), from each start
    if not len(starts := np.flatnonzero(spreads > LEAST_SPREAD)):
        return None

    def distances(some: np.ndarray) -> np.ndarray:
        """The greatest difference between the law's share of the tail from a value on, and the true share."""
        above, start = slice(some[0], None), some[:, None]
        fitted = np.exp(np.minimum(logs[start] - logs[above], 0) / spreads[start])
        return np.abs(fitted - np.minimum(sizes[above] / sizes[start], 1)).max(1)

    best = starts[
        np.concatenate([distances(starts[at : at + STARTS]) for at in range(0, len(starts), STARTS)]).argmin()
    ]
    return Tail(float(1 + 1 / spreads[best]), int(sizes[best]), float(values[-1]))
