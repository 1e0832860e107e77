"""How much noise sampling the test set puts into a group's gaps, where they are differences of accuracies."""

import re

import numpy as np
import pandas as pd

from gensweep.analysis.sources.cells import level
from gensweep.analysis.sources.trackers import without_prefix
from gensweep.analysis.statistics.ceiling import sampling_variance
from gensweep.analysis.statistics.counts import UndefinedStatistic
from gensweep.analysis.study import Group, Study

# Only a share of the examples is binomial, which F1 and AUC are not. A name makes a candidate; the numbers decide.
_SHARE = re.compile(r"(?<![a-z])(train|test|val)?(acc|accuracy|err|error|top_?[15])(?![a-z])", re.IGNORECASE)
_NO_SHARE = re.compile(r"gap|diff|loss|squared|abs|calibration|@", re.IGNORECASE)
_GAP = re.compile(r"((gen|generali[sz]ation)[\W_])?gap", re.IGNORECASE)
_ROUNDING = 0.002  # of three numbers with three decimals


def sampling_noise(study: Study, group: Group) -> np.ndarray:
    """Each run's variance, in the units of its gap."""
    if group.gap_is_loss:
        raise UndefinedStatistic("the test set's noise is known for accuracies only, and this gap is one of losses")
    accuracy, unit = _test_accuracy(study.runs.loc[group.gap.index], group.gap.to_numpy(float), study.options.gap)
    if group.test_examples is None:
        raise UndefinedStatistic("the size of the test set is unknown, so give --test-size")
    return unit**2 * sampling_variance(accuracy, group.test_examples.to_numpy(float))


def _test_accuracy(runs: pd.DataFrame, gap: np.ndarray, gap_name: str) -> tuple[np.ndarray, int]:
    """The accuracy or error that the gap was made from, as a fraction, and the gap's unit: 1, or 100 for per cent."""
    shares = _shares(runs)
    training = [values for name, values in shares.items() if "train" in name.lower()]
    for held_out in (values for name, values in shares.items() if "train" not in name.lower()):
        for made in (held_out, *(np.abs(held_out - each) for each in training)):
            for unit in (1, 100):
                if np.abs(np.abs(gap) / unit - made).max() <= min(_ROUNDING, made.max() / 2):
                    return held_out, unit
    if not training and "test_accuracy" in shares and _GAP.fullmatch(without_prefix(gap_name)):
        # The training accuracy was not kept, so it can only be checked that the gap leaves room for one.
        unit = 100 if _numbers(runs["test_accuracy"]).max() > 1 else 1
        is_same_unit = (np.abs(gap).max() > 1) == (unit == 100)
        if is_same_unit and (shares["test_accuracy"] + gap / unit).max() <= 1 + _ROUNDING:
            return shares["test_accuracy"], unit
    raise UndefinedStatistic("the test set's noise is known for accuracies only, and no test accuracy gives this gap")


def _shares(runs: pd.DataFrame) -> dict[str, np.ndarray]:
    """The accuracies and errors that every run has, as fractions."""
    found = {name: _numbers(runs[name]) for name in sorted(runs) if _SHARE.search(name) and not _NO_SHARE.search(name)}
    return {
        name: values / 100 if values.max() > 1 else values
        for name, values in found.items()
        if ((values >= 0) & (values <= 100)).all()
    }


def _numbers(column: pd.Series) -> np.ndarray:
    return np.array([cell if isinstance(cell, float) else np.nan for cell in map(level, column)], float)
