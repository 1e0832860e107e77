"""Conditions that can be read, but may not mean what their writer thinks."""

from collections.abc import Iterator, Sequence

import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.source import Source
from gensweep.analysis.study.columns import find_traits
from gensweep.analysis.study.held_out import is_named_held_out
from gensweep.analysis.study.scales import check_scales, is_rate, is_training
from gensweep.analysis.study.where.comparing import describe_values, numbers_among
from gensweep.analysis.study.where.grammar import Comparison
from gensweep.format.columns import CIRCUMSTANCES


def check_percent(comparison: Comparison, cells: pd.Series) -> Iterator[str]:
    """Refuse a threshold that is on another scale than its column, and give a note where it may be."""
    numbers = numbers_among(cells).dropna()
    if numbers.empty:
        return
    yield from check_scales(numbers.to_frame(), pd.DataFrame(), [])
    start, largest = f"--where '{comparison}': {describe_values(cells)}", numbers.abs().max()
    for value in comparison.values:
        if value.number is None:
            continue
        if value.is_percent and largest > 1:
            raise AnalysisError(f"{start}, so it is no fraction; write the number on its scale, without the % sign.")
        if not is_rate(comparison.column):
            continue
        if largest <= 1 < value.number <= 100:
            raise AnalysisError(f"{start}, as a fraction; write {value.number / 100} or {value.number}%.")
        if 0 < value.number <= 1 < largest <= 100:
            in_percent = f"{(100 * value.number).normalize():f}"
            if numbers.min() > 1:
                raise AnalysisError(f"{start}, so it seems to be in percent; write {in_percent}.")
            yield f"{start}. If that is in percent, this means {value.text}%, and not {in_percent}%."


def doubt_choosing_by_gap(comparisons: Sequence[Comparison], source: Source, gap: Sequence[str]) -> Iterator[str]:
    """`gap` has the gap's own names and those of its columns."""
    names = list(dict.fromkeys(each.column for each in comparisons))
    seeing = {name for name, traits in find_traits(source, names).items() if traits.sees_test_set}
    seeing |= {name for name in names if is_named_held_out(name) and name not in (*source.settings, *CIRCUMSTANCES)}
    seeing |= {name for name in gap if not is_training(name)}
    if biasing := [name for name in names if name in seeing or name == gap[0]]:
        yield (
            f"Choosing runs by {', '.join(biasing)} uses held-out data, as the gap does, and so biases every τ; "
            "a condition on training or on the settings does not look at the answer."
        )
