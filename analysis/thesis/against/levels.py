"""How well each quantity agrees with the published one, by level and by rank."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gensweep.analysis.statistics import kendall_tau
from gensweep.analysis.thesis.against.matching import QUANTITIES

_COLUMNS = ["group", "quantity", "runs", "median", "median_published", "ratio", "tau", "reason", "tau_ceiling"]


def levels(runs: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(_rows(runs), columns=_COLUMNS)


def _rows(runs: pd.DataFrame) -> Iterable[tuple[object, ...]]:
    for group, members in runs.groupby("group", sort=False):
        for quantity in filter(members.__contains__, QUANTITIES):
            both = members[[quantity, f"{quantity}_published"]].dropna()
            if both.empty:
                yield group, quantity, 0, np.nan, np.nan, np.nan, np.nan, "no matched run has a value", np.nan
                continue
            ours, theirs = both.to_numpy(float).T
            median, published = np.median(ours), np.median(theirs)
            ordered = both.nunique().min() > 1
            reasons = [] if published else ["ratio: the published median is 0"]
            if not ordered:
                reasons.append(f"tau: {'one side is the same in every run' if len(both) > 1 else 'only one run'}")
            ratio = median / published if published else np.nan
            tau = kendall_tau(ours, theirs) if ordered else np.nan
            ceiling = kendall_tau(theirs, theirs) if ordered else np.nan  # a tied pair counts as 0
            yield group, quantity, len(both), median, published, ratio, tau, "; ".join(reasons), ceiling
