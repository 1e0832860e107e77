"""How far the estimates of one launch were from the truth."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

FROM_RUNS, UNTIL_TIME = 0.1, 0.9  # at the very end the truth nears 0, and a ratio to it says little


class Look(NamedTuple):
    share_done: float  # of this launch's runs
    share_of_time: float
    ratio: float  # the estimate over the truth; NaN if there was none


class Score(NamedTuple):
    """Of the ratios, from a tenth of the runs until nine tenths of the time."""

    first: float
    least: float
    median: float
    most: float
    within_two: float  # the share of the looks


def score(looks: Iterable[Look]) -> Score:
    ratios = np.array(
        [look.ratio for look in looks if look.share_done >= FROM_RUNS and look.share_of_time <= UNTIL_TIME]
    )
    if not ratios.size:
        return Score(*[np.nan] * 5)
    least, median, most = np.nanpercentile(ratios, [0, 50, 100])
    return Score(ratios[0], least, median, most, ((ratios >= 0.5) & (ratios <= 2)).mean())
