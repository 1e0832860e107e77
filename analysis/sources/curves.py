"""Training curves, cut down to what a figure can show."""

import numpy as np
import pandas as pd

_KEPT = 60  # first epochs of a long curve, and stretches after them


def with_unfinished(curves: pd.DataFrame, by_store: list[dict[str, list[float]]]) -> pd.DataFrame:
    """With rows for these runs' losses so far. Of a run that several stores have begun, the longest."""
    losses = dict(sorted((pair for found in by_store for pair in found.items()), key=lambda pair: len(pair[1])))
    added = [
        pd.DataFrame({"run_id": run_id, "epoch": np.arange(len(values)) + 1, "loss": values})
        for run_id, values in losses.items()
        if values
    ]
    return pd.concat([curves, *added], ignore_index=True) if added else curves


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
