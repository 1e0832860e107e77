"""Findings on 80 measures. Four are scored, and to save time the others are the weakest under other names."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import gensweep

LONG = "hessian_top_eigenvalue_of_the_last_layer_mean"
BEST, FALLING, SPACED = "cosine_stiffness_train_train", "per_sample_grad_norm_mean", "Top Eigen Value of last-layer"
FILLERS = [f"filler_{number:02}" for number in range(76)]


def runs():
    """The gap follows lr and width, and something of each run's own that only LONG knows."""
    random = np.random.default_rng(0)
    lr, width = (axis.ravel() for axis in np.meshgrid(np.arange(6), np.arange(6)))
    own, *noise = random.normal(size=(5, 36))
    gap = 2 * lr + width + own
    measures = {SPACED: noise[0], LONG: own + 0.05 * noise[1], FALLING: -gap + 3 * noise[2], BEST: -gap + noise[3]}
    return pd.DataFrame({"lr": lr, "width": width, "gap": 0.1 + gap / 100, **measures})


@cache
def few():
    return gensweep.evaluate(runs())


def many():
    """The fillers come between FALLING and the other two."""
    statistics = few().statistics
    weakest = statistics[statistics.measure == SPACED]
    fillers = [weakest.assign(measure=name, tau_gap=0.3 - place / 1000) for place, name in enumerate(FILLERS)]
    return replace(few(), statistics=pd.concat([statistics, *fillers], ignore_index=True))
