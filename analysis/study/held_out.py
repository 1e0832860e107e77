"""The measures that see the test set, and so cannot stand in for it."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gensweep.analysis.sources.columns import folded
from gensweep.analysis.sources.trackers import without_prefix
from gensweep.analysis.study.schema import Group
from gensweep.analysis.wording import first_few
from gensweep.traits import Traits

_SPLIT = re.compile(r"(?<![a-z])(test|val|valid|validation)(?![a-z])")
_GAP = re.compile(r"(?<![a-z])gap(?![a-z])")
_OF_GAP = re.compile(r"gap|gen|generali[sz]ation|acc|accuracy|loss|err|error|train|final|abs|relative|epoch|ep")
_LEAST_VALUES = 5  # fewer may lie on a line by chance


def find_held_out(
    measures: Sequence[str], traits: dict[str, Traits], groups: Sequence[Group], operands: pd.DataFrame
) -> frozenset[str]:
    """`operands` are the gap's columns."""
    declared = {name for name in measures if name in traits and traits[name].sees_test_set}
    named = {name for name in measures if is_named_held_out(name)}
    restating = {
        str(name)
        for group in groups
        for name, values in group.measures.items()
        if any(restates(values, target) for target in (group.gap, *(operands[each] for each in operands)))
    }
    suspects = (named | restating) - set(traits)  # a measure that declares its traits is taken at its word
    return frozenset(declared | suspects | (set(measures) & set(operands)))


def is_named_held_out(name: str) -> bool:
    """`val_loss` and `generalization_gap` are, but not `spectral_gap`."""
    plain = folded(without_prefix(name))
    is_gap = _GAP.search(plain) and all(map(_OF_GAP.fullmatch, re.findall("[a-z]+", plain.partition("@")[0])))
    return bool(_SPLIT.search(folded(name)) or is_gap or re.search("generali[sz]ation_gap", plain))


def restates(values: pd.Series, target: pd.Series) -> bool:
    """Whether one is the other on another scale, as an error in per cent is an accuracy."""
    both = np.column_stack([values, target[values.index]])
    both = both[np.isfinite(both).all(axis=1)]
    if min(len(np.unique(column)) for column in both.T) < _LEAST_VALUES:
        return False
    return bool(abs(np.corrcoef((both / np.abs(both).max(axis=0)).T)[0, 1]) > 1 - 1e-9)


def describe_held_out(
    held_out: frozenset[str], measures: Sequence[str], traits: dict[str, Traits], were_named: bool
) -> Iterator[str]:
    declared = [name for name in measures if name in traits and traits[name].sees_test_set]
    if declared:
        yield f"These see the test set, and so cannot predict the gap without it: {first_few(declared, 12)}."
    others = [name for name in measures if name in held_out and name not in declared]
    suspects = [name for name in others if is_named_held_out(name)]
    if suspects and not were_named:
        yield f"Scored as measures, though their names suggest held-out data: {first_few(suspects, 8)}."
    if restating := [name for name in others if name not in suspects]:
        yield f"Scored as measures, though they only restate the gap or one of its columns: {first_few(restating, 8)}."
