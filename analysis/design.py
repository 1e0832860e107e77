"""How a group's runs were laid out: the cells of each hyper-parameter, and which runs are seeds of one another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from analysis.cells import holds_numbers, level, numbers

_FEWEST_IN_A_BIN = 4  # distinct values
_MOST_BINS = 5


def raw_values(levels: pd.DataFrame) -> pd.DataFrame:
    """Floats, with NaN for an empty cell, in a column that has only numbers; text in any other."""
    columns = {name: numbers(cells) if holds_numbers(cells) else cells.map(_spelt) for name, cells in levels.items()}
    return pd.DataFrame(columns, index=levels.index)


def drawn_at_random(levels: pd.DataFrame) -> list[str]:
    """The hyper-parameters whose numbers mostly occur in one setting only, which no grid's do."""
    # Seeds repeat a drawn value, so they count once. With one axis alone that would make any grid look drawn.
    settings = levels.drop_duplicates() if (levels.nunique() > 1).sum() > 1 else levels
    counts = {str(name): _numbers_among(cells).value_counts() for name, cells in settings.items()}
    return [name for name, n in counts.items() if len(n) >= 2 * _FEWEST_IN_A_BIN and 2 * (n == 1).sum() > n.sum()]


def quantile_bins(cells: pd.Series) -> pd.Series:
    """Each number replaced by its bin's label. Bins hold equally many distinct values, and their labels sort."""
    values = np.unique(_numbers_among(cells))
    bins = np.array_split(values, min(_MOST_BINS, len(values) // _FEWEST_IN_A_BIN))
    labels = {value: f"Q{n} ({part[0]:.3g} to {part[-1]:.3g})" for n, part in enumerate(bins, 1) for value in part}
    return cells.map(lambda cell: labels.get(cell, cell))


def configurations(runs: pd.DataFrame, settings: Sequence[str], complete: bool) -> tuple[pd.Series, str]:
    """A code for each run's configuration, and what had to be assumed for it.

    A table may not name every setting, so equal settings make one configuration only if a seed tells its runs apart.
    """
    keys = pd.Series(map(tuple, runs[list(settings)].map(level).to_numpy()), runs.index, object)
    codes = pd.Series(pd.factorize(keys)[0], runs.index)
    if complete or codes.is_unique:
        return codes, ""
    separate = pd.Series(np.arange(len(runs)), runs.index)
    if codes.nunique() == 1 and len(settings) < 2:
        return separate, ""  # no hyper-parameter is known
    shared = "Runs that agree in every hyper-parameter count as"
    if "seed" not in runs:
        return separate, f"{shared} separate configurations; if they are seeds of one, add a 'seed' column."
    if pd.DataFrame({"code": codes, "seed": runs["seed"].map(level)}).duplicated().any():
        return separate, f"{shared} separate configurations, since some share a seed too; --hparams may lack one."
    return codes, f"{shared} seeds of one configuration; if they differ in more, name that in --hparams."


def _numbers_among(cells: pd.Series) -> pd.Series:
    return pd.Series([cell for cell in cells if isinstance(cell, float)], dtype=float)


def _spelt(cell: float | str) -> str:
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")
