"""Per cent mixed with fractions, which would rank the runs by how they were logged.

A value above 1 is no fraction, but one below may be a small percentage. So the rest of the column has to bear it out.
"""

import re
from collections.abc import Hashable, Iterable, Iterator

import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.wording import first_few

_LOSS = re.compile(r"loss|nll|entropy|perplexity|ppl|(?<![a-z])(r?mse|mae|ce|xent)(?![a-z])|squared|abs", re.IGNORECASE)
_ERROR = re.compile(r"err(ors?)?(?![a-z])", re.IGNORECASE)
_ACCURACY = re.compile(r"acc(?!um|el|ept|ess)|top[-_ ]?[15]|(?<![a-z])(f1|au(ro)?c|m?iou)(?![a-z])", re.IGNORECASE)
_DIFFERENCE = re.compile(r"gap|diff|drop|delta|std|var", re.IGNORECASE)
_SPLIT = re.compile(r"train|test|val", re.IGNORECASE)
_REMEDY = "write them all as fractions (or, in CSV or xlsx, all with a % sign)"


def check_scales(
    operands: pd.DataFrame, measures: pd.DataFrame, groups: Iterable[tuple[pd.Index, bool]]
) -> Iterator[str]:
    """Refuse a mixture among these runs, and give a note where there may be one.

    `operands` make the gap. Each group is its rows, and whether its gap is known to be one of losses.
    """
    operands = operands[[name for name in operands if not _LOSS.search(name)]]
    accuracies = [name for name in operands if _is_accuracy(name)]
    yield from _check_accuracies(operands[accuracies])
    for rows, gap_is_loss in groups:  # an error or a gap can be a hundred times larger on another data set
        may_be_shares = len(rows) > 0 and not gap_is_loss
        if may_be_shares and operands.shape[1] == 2:
            yield from _check_difference(operands.loc[rows])
        if may_be_shares and operands.shape[1] > len(accuracies):
            # Of two errors the larger tells: a training error in per cent is often on both sides of 1.
            yield from _check_clusters(operands.loc[rows, operands.loc[rows].abs().median().idxmax()])
        for name in measures:
            if _is_accuracy(name) or (_is_error(name) and not is_training(name)):
                yield from _check_clusters(measures.loc[rows, name])


def is_rate(name: str) -> bool:
    return _is_accuracy(name) or _is_error(name)


def _is_accuracy(name: str) -> bool:
    return bool(_ACCURACY.search(name)) and not any(kind.search(name) for kind in (_ERROR, _LOSS, _DIFFERENCE))


def _is_error(name: str) -> bool:
    return bool(_ERROR.search(name)) and not _LOSS.search(name)


def _sides(values: pd.Series) -> tuple[pd.Series, pd.Series] | None:
    """The sizes that may be fractions and those that may be percentages, if there are both."""
    sizes = values.abs().dropna()
    small, large = sizes[(sizes > 0) & (sizes <= 1)], sizes[sizes > 1]
    return (small, large) if len(small) and len(large) and large.max() <= 100 else None


def _check_accuracies(accuracies: pd.DataFrame) -> Iterator[str]:
    split = [sides for _, values in accuracies.items() if (sides := _sides(values))]
    split = [(small, large) for small, large in split if large.median() >= 10 * small.median()]
    if not split:
        return
    # A few runs at chance, among 100 classes or more, would not fit in with the others as fractions.
    are_few = all(4 * len(small) < len(large) for small, large in split)
    misfits = any(not (100 * small).between(large.min() - 5, large.max() + 5).any() for small, large in split)
    if not (are_few and misfits):
        raise _mixed(*split[0])
    yield _doubt(*split[0])


def _check_clusters(values: pd.Series) -> Iterator[str]:
    """Two clusters, about a factor of 100 apart."""
    if not (sides := _sides(values)):
        return
    small, large = sides
    ratio = large.median() / small.median()
    if ratio < 25 or not large.min() / 2 <= 100 * small.median() <= 2 * large.max():
        return
    are_apart = large.min() >= 4 * small.max()
    # An error or a gap of 0.8 is more often a small percentage than a fraction.
    could_be_fractions = small.median() < 0.5 or _is_accuracy(str(values.name)) or _may_be_accuracies(small, large)
    if are_apart and could_be_fractions:
        raise _mixed(small, large)
    yield _doubt(small, large)


def _check_difference(operands: pd.DataFrame) -> Iterator[str]:
    """One column of fractions, and one that cannot be."""
    small, large = sorted((values for _, values in operands.items()), key=pd.Series.max)
    if not 0 < small.max() <= 1 < large.max() <= 100:
        return
    are_rates = all(map(is_rate, operands))
    if large.median() <= 1:  # then only some of its rows can be in per cent
        if are_rates and is_training(large.name) and (sides := _sides(large)) and large.max() > 4 * small.max():
            raise _mixed(*sides)
        return
    is_training_error = is_training(small.name) and not _is_accuracy(str(small.name))
    if is_training_error and 100 * small.median() > 1.2 * large.median() and not _may_be_accuracies(small, large):
        return  # as a fraction, it would be above the test error
    mixture = f"{large.name!r} seems to be in percent and {small.name!r} a fraction"
    if are_rates:
        raise AnalysisError(f"{mixture}; to subtract them, {_REMEDY}.")
    if _may_be_accuracies(small, large):
        raise AnalysisError(f"{mixture}; {_REMEDY}, or if they are losses, put 'loss' in their names.")
    if large.median() >= 10:
        yield f"Unless they are losses, {mixture}; if so, {_REMEDY}."


def is_training(name: Hashable) -> bool:
    return "train" in str(name).lower()


def _may_be_accuracies(small: pd.Series, large: pd.Series) -> bool:
    """Whether a column such as `train` or `test_score`, whose name does not tell, is above a half on either scale."""
    name = str(small.name)
    return bool(_SPLIT.search(name)) and not _is_error(name) and small.median() >= 0.5 and large.median() >= 50


def _mixed(small: pd.Series, large: pd.Series) -> AnalysisError:
    unless = "" if _is_accuracy(str(small.name)) else ", or if it is a loss, put 'loss' in its name"
    return AnalysisError(
        f"Column {small.name!r} seems to be in percent in {_rows(large)}, and a fraction in {_rows(small)}; "
        f"{_REMEDY}{unless}."
    )


def _doubt(small: pd.Series, large: pd.Series) -> str:
    return f"Check that {small.name} does not mix percent with fractions: it is far smaller in {_rows(small)}."


def _rows(values: pd.Series) -> str:
    return f"row {first_few(map(str, values.index), 5)} (such as {values.iloc[0]:.4g})"
