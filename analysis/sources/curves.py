"""Training curves, cut down to what a figure can show."""

import numpy as np
import pandas as pd

_KEPT = 60  # first epochs of a long curve, and stretches after them


def thinned(curves: pd.DataFrame) -> dict[str, np.ndarray]:
    """By run id, rows of an epoch and its finite loss."""
    finite = curves[np.isfinite(curves["loss"].astype(float))].sort_values("epoch", kind="stable")
    return {str(run_id): _thinned(run[["epoch", "loss"]].to_numpy(float)) for run_id, run in finite.groupby("run_id")}


def _thinned(points: np.ndarray) -> np.ndarray:
    """A long curve keeps the least and the greatest loss of each stretch, so that no spike is lost."""
    if len(points) <= 4 * _KEPT:
        return points
    stretches = np.array_split(np.arange(_KEPT, len(points)), _KEPT)
    extremes = [part[pick(points[part, 1])] for part in stretches for pick in (np.argmin, np.argmax)]
    return points[np.unique([*range(_KEPT), *extremes, len(points) - 1])]
