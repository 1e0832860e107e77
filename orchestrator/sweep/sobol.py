"""The points of `samples`. Run ids hash the values drawn from them, so they must be the same everywhere, for good."""

import math
from functools import lru_cache

import numpy as np

from gensweep.errors import InputError

DIMENSIONS = 32  # always all of them, since scipy scrambles each differently when their number changes
_FIRST_TWO = 31.892547564581037  # the sum of the first two points' coordinates, which is exact


@lru_cache(maxsize=1)
def sobol_points(count: int) -> np.ndarray:
    """The first `count` points of one scrambled Sobol sequence in [0, 1)³², a row each."""
    import scipy
    from scipy.stats import qmc  # slow to import, and most sweeps draw nothing

    # numpy promises never to change RandomState's numbers, and no others. scipy's newer keyword `rng` draws others.
    sequence = qmc.Sobol(DIMENSIONS, scramble=True, bits=30, seed=np.random.RandomState(0))
    points = sequence.random_base2(max(1, math.ceil(math.log2(count))))  # `random` warns of any other count
    if points[:2].sum() != _FIRST_TWO:
        raise InputError(
            f"scipy {scipy.__version__} draws other Sobol points than earlier releases, so every sampled run would get "
            "a new id; install scipy 1.17."
        )
    return points[:count]
