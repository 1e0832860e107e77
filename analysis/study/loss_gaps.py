"""Gaps that are differences of losses, as they are for runs without an accuracy."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.cells import level
from gensweep.analysis.study.schema import LOSS_GAP, Group
from gensweep.analysis.wording import counted, first_few


def has_loss_gap(group: str, runs: pd.DataFrame, gap: pd.Series, is_sweeps_gap: bool) -> bool:
    """Whether the gap of these runs is their test loss minus their training loss. A mixture is refused.

    In a sweep's own `gap` that is so wherever there is no accuracy. Elsewhere the numbers have to show it.
    """
    train, test, accuracy = (_numbers(runs, name) for name in ("train_loss", "test_loss", "test_accuracy"))
    fits = np.abs(gap.to_numpy(float) - (test - train)) <= 1e-6 * (np.abs(test) + np.abs(train))
    has_accuracy = ~np.isnan(accuracy)
    is_loss = ~has_accuracy if is_sweeps_gap and "test_accuracy" in runs else ~has_accuracy & fits
    if is_loss.any() and (has_accuracy & ~fits).any():
        raise AnalysisError(
            f"In group {group!r} the gap is a difference of accuracies for {counted(has_accuracy.sum(), 'run')} and of "
            f"losses for {is_loss.sum()} without an accuracy, and the two cannot be ranked together; set them apart "
            "with --group (such as --group loss or --group dataset), or give --gap test_loss-train_loss."
        )
    return bool(len(runs) and (is_loss | fits).all())


def describe_loss_gaps(groups: Sequence[Group]) -> Iterator[str]:
    names = [group.name for group in groups if group.gap_is_loss]
    if names and len(names) == sum(not group.gap.empty for group in groups):
        yield f"The gap is {LOSS_GAP}."
    elif names:
        yield f"The gap is {LOSS_GAP} in {first_few(names, 12)}, and not in the other groups."


def _numbers(runs: pd.DataFrame, name: str) -> np.ndarray:
    """NaN for all but a finite number, since a column that is not scored is never a reason to refuse a table."""
    cells = map(level, runs.get(name, [None] * len(runs)))
    return np.array([cell if isinstance(cell, float) and np.isfinite(cell) else np.nan for cell in cells], float)
