"""Gaps that are differences of losses, as they are for runs without an accuracy."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.cells import label, level
from gensweep.analysis.study.schema import LOSS_GAP, Group, in_group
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
        cells = runs[_columns_of(runs, "loss") + _columns_of(runs, "dataset")].map(label)
        apart = [name for name in cells if set(cells[name][is_loss]).isdisjoint(cells[name][~is_loss])]
        raise AnalysisError(
            f"In group {group!r} the gap is a difference of accuracies for {counted(has_accuracy.sum(), 'run')} and of "
            f"losses for {is_loss.sum()} without an accuracy, and the two cannot be ranked together; set them apart "
            f"with --group {apart[0] if apart else 'COLUMN'}, or give --gap test_loss-train_loss."
        )
    return bool(len(runs) and (is_loss | fits).all())


def describe_loss_gaps(groups: Sequence[Group]) -> Iterator[str]:
    names = [group.name for group in groups if group.gap_is_loss]
    if names and len(names) == sum(not group.gap.empty for group in groups):
        yield f"The gap is {LOSS_GAP}."
    elif names:
        yield f"The gap is {LOSS_GAP} in {first_few(names, 12)}, and not in the other groups."


def doubt_mixed_losses(groups: Sequence[Group], runs: pd.DataFrame) -> Iterator[str]:
    for group in groups:
        cells = runs.loc[group.gap.index, _columns_of(runs, "loss")].map(label)
        varying = [name for name in cells if name in group.hparams and cells[name].nunique() > 1]
        if group.gap_is_loss and varying:
            yield (
                f"The loss itself varies{in_group(group.name, groups)}, so the gaps are in different units, and a "
                f"measure can score by following those; --group {varying[0]} compares runs of one loss."
            )


def _columns_of(runs: pd.DataFrame, setting: str) -> list[str]:
    """A sweep's setting, and those of its plugin."""
    return [name for name in runs if name.partition(".")[0] == setting]


def _numbers(runs: pd.DataFrame, name: str) -> np.ndarray:
    """NaN for all but a finite number, since a column that is not scored is never a reason to refuse a table."""
    cells = map(level, runs.get(name, [None] * len(runs)))
    return np.array([cell if isinstance(cell, float) and np.isfinite(cell) else np.nan for cell in cells], float)
