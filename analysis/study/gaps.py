"""What --gap names: a column, or the difference of two."""

import re
from collections.abc import Sequence

import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.columns import find, no_such_column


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


def gap_values(operands: pd.DataFrame) -> pd.Series:
    first, *others = (values for _, values in operands.items())
    return first - others[0] if others else first
