"""How a group's runs were laid out: the cells of each hyper-parameter, and which runs are seeds of one another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gensweep.analysis.sources.cells import label, level, numbers
from gensweep.analysis.wording import first_few


def raw_values(levels: pd.DataFrame) -> pd.DataFrame:
    """Floats, with NaN for an empty cell, in a column that has only numbers; text in any other."""
    columns = {name: numbers(cells) if _are_numbers(cells) else cells.map(_spelt) for name, cells in levels.items()}
    return pd.DataFrame(columns, index=levels.index)


def codes_of(cells: pd.DataFrame) -> pd.Series:
    """A number for each row, equal for rows that agree in every column."""
    keys = pd.Series([tuple(map(level, row)) for row in cells.to_numpy(object)], cells.index, object)
    return pd.Series(pd.factorize(keys)[0], cells.index)


def counts_up(column: pd.Series) -> bool:
    """Whether its values are 0, 1, 2 and so on, or the same from 1."""
    values = set(column.map(level))
    return values in (set(range(len(values))), set(range(1, len(values) + 1)))


def seed_codes(runs: pd.DataFrame, seeds: Sequence[str]) -> pd.Series:
    """Seeds are compared as text, since a float cannot tell apart two of 63 bits."""
    return codes_of(
        runs[[name for name in seeds if name in runs]].map(lambda cell: f"#{label(cell)}".removesuffix(".0"))
    )


def repeated_seeds(settings: pd.Series, seeds: pd.Series) -> pd.Series:
    """Whether each run has both codes of an earlier one."""
    return pd.DataFrame({"settings": settings, "seeds": seeds}).duplicated()


def are_many(repeated: pd.Series) -> bool:
    """A few runs are launched twice in most studies. A missing setting would repeat half of them or more."""
    return bool(repeated.mean() >= 0.25)


def configurations(
    runs: pd.DataFrame, hparams: Sequence[str], settings: Sequence[str], seeds: Sequence[str], complete: bool
) -> tuple[pd.Series, list[str]]:
    """A code for each run's configuration, and what had to be assumed for it.

    A table may not name every setting, so equal settings make one configuration only if a seed tells its runs apart.
    """
    hparams = [name for name in hparams if name not in seeds]
    others = [name for name in settings if name not in hparams]
    codes = codes_of(runs[hparams + others])
    if complete:
        return codes, []
    shared = "Runs that agree in every hyper-parameter count as"
    notes, by_hparams = [], codes_of(runs[hparams])
    if apart := [name for name in others if codes_of(runs[[name]]).groupby(by_hparams).nunique().max() > 1]:
        notes.append(f"{shared} separate configurations where they differ in {first_few(apart, 8)}.")
    if codes.is_unique:
        return codes, notes
    separate = pd.Series(np.arange(len(runs)), runs.index)
    if not hparams and not others:
        return separate, ["No hyper-parameter is known, so each run counts as a separate configuration."]
    if not any(name in runs for name in seeds):
        return separate, [f"{shared} separate configurations; if they are seeds of one, add a 'seed' column."]
    again = repeated_seeds(codes, seed_codes(runs, seeds))
    if are_many(again) and are_many(again[~runs.map(label).duplicated()]):  # a row's copy hides no setting
        return separate, [f"{shared} separate configurations, since some share a seed too; --hparams may lack one."]
    if notes:
        notes.append("Otherwise they count as seeds of one configuration.")
    else:
        notes.append(f"{shared} seeds of one configuration; if they differ in more, name that in --hparams.")
    if again.any():
        rows = first_few(map(str, again.index[again]), 8)
        notes.append(f"The settings and seed of an earlier row, and counted as one more of its seeds: row {rows}.")
    return codes, notes


def numbers_among(cells: pd.Series) -> pd.Series:
    return pd.Series([cell for cell in cells if isinstance(cell, float)], dtype=float)


def _are_numbers(cells: pd.Series) -> bool:
    return not any(isinstance(cell, str) and cell for cell in cells) and len(numbers_among(cells)) > 0


def _spelt(cell: float | str) -> str:
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")
