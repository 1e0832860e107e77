"""Hyper-parameters whose values seldom recur, and the bins that serve as their cells."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gensweep.analysis.sources.cells import label
from gensweep.analysis.sources.source import Source
from gensweep.analysis.sources.store.settings import setting_column
from gensweep.analysis.study.design import numbers_among
from gensweep.analysis.study.schema import Group
from gensweep.analysis.wording import first_few
from gensweep.format.settings import SAMPLED
from gensweep.format.states import IMPORTED

_FEWEST_IN_A_BIN = 4  # distinct values
_MOST_BINS = 5
_DERIVED = 0.8  # columns with a higher |ρ| may be one axis of a grid twice, such as the width and the size


def to_bin(cells: pd.DataFrame, runs: pd.DataFrame, source: Source) -> list[str]:
    """A sweep says which of its axes are sampled, and its others are grids, however many values they have.

    A table, or imported networks, may come from a random search that only the values show.
    """
    axes = [axis for group in set(runs["group"].map(label)) for axis in source.axes.get(group, [])]
    sampled = [setting_column(axis.removeprefix(SAMPLED), source.measures) for axis in axes if axis.startswith(SAMPLED)]
    on_grid = source.settings if source.is_store and IMPORTED not in set(source.runs.get("state", [])) else []
    drawn = {*_drawn_at_random(cells), *_drawn_together(cells)}
    chosen = {*sampled, *drawn.difference(on_grid)}
    return [str(name) for name in cells if name in chosen and _has_enough(cells[name])]


def quantile_bins(cells: pd.Series) -> pd.Series:
    """Each number replaced by its bin's label. Bins hold equally many distinct values, and their labels sort."""
    bins = enumerate(_split(cells), 1)
    labels = {value: f"Q{n} ({part[0]:.3g} to {part[-1]:.3g})" for n, part in bins for value in part}
    return cells.map(lambda cell: labels.get(cell, cell))


def describe_bins(groups: Sequence[Group]) -> Iterator[str]:
    """Groups that have the same bins share a sentence."""
    alike = defaultdict(list)
    for group in groups:
        for name in group.binned:
            bins = _split(pd.to_numeric(group.raw_hparams[name], errors="coerce").dropna())
            alike[name, tuple(f"{part[0]:g} to {part[-1]:g}" for part in bins)].append(group.name)
    for (name, ranges), names in alike.items():
        where = f" in {first_few(names, 6)}" if len(groups) > 1 else ""
        yield (
            f"Binned by quantile{where}, as few runs share a value: {name}, into {len(ranges)} bins "
            f"({', '.join(ranges)})."
        )


def _drawn_at_random(levels: pd.DataFrame) -> list[str]:
    """The hyper-parameters whose numbers mostly occur in one setting only, which no grid's do."""
    # Seeds repeat a drawn value, so they count once. With one axis alone that would make any grid look drawn.
    settings = levels.drop_duplicates() if (levels.nunique() > 1).sum() > 1 else levels
    counts = {str(name): numbers_among(cells).value_counts() for name, cells in settings.items()}
    return [name for name, n in counts.items() if 2 * (n == 1).sum() > n.sum()]


def _drawn_together(levels: pd.DataFrame) -> list[str]:
    """Draws that are crossed with a short axis recur, but always in each other's company."""
    draws = levels[[name for name in levels if _has_enough(levels[name])]].drop_duplicates()
    names = _drawn_at_random(draws)
    likeness = draws[names].apply(pd.to_numeric, errors="coerce").corr("spearman").abs()
    return names if (likeness < _DERIVED).any(axis=None) else []


def _has_enough(cells: pd.Series) -> bool:
    return numbers_among(cells).nunique() >= 2 * _FEWEST_IN_A_BIN


def _split(cells: pd.Series) -> list[np.ndarray]:
    values = np.unique(numbers_among(cells))
    return np.array_split(values, min(_MOST_BINS, len(values) // _FEWEST_IN_A_BIN))
