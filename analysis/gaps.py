"""What --gap names: a column, or the difference of two."""

import re
from collections.abc import Sequence

import pandas as pd

from analysis.cells import numbers
from analysis.columns import find, no_such_column
from analysis.errors import AnalysisError


def gap_columns(text: str, columns: Sequence[str]) -> list[str]:
    """One column, or two to subtract. A name may itself hold a minus, so every minus is tried."""
    if column := find(text, columns):
        return [column]
    splits = [(text[: minus.start()].strip(), text[minus.end() :].strip()) for minus in re.finditer("[-−]", text)]
    found = [(find(left, columns), find(right, columns)) for left, right in splits]
    pairs = [[left, right] for left, right in found if left and right]
    if len(pairs) > 1:
        pairs = [pair for pair in pairs if " - ".join(pair) == text] or pairs
    if len(pairs) > 1:
        readings = " or ".join(repr(" - ".join(pair)) for pair in pairs)
        raise AnalysisError(f"--gap {text!r} may be {readings}; put spaces around the minus that subtracts.")
    if pairs:
        return pairs[0]
    for (left, right), (has_left, has_right) in zip(splits, found, strict=True):
        if (has_left or has_right) and left and right:
            raise no_such_column("--gap", right if has_left else left, columns)
    raise no_such_column("--gap", text, columns)


def gap_values(runs: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    first, *others = (numbers(runs[name]) for name in columns)
    if not others:
        return first
    (second,) = others
    low, high = sorted((first, second), key=pd.Series.max)
    if all(re.search("acc", name, re.IGNORECASE) for name in columns) and low.max() <= 1 < high.median():
        raise AnalysisError(
            f"{high.name!r} seems to be in percent and {low.name!r} a fraction; put both on one scale to subtract them."
        )
    return first - second
