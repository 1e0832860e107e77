"""From the names and globs that a user types to columns."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from analysis.errors import AnalysisError
from analysis.wording import first_few


def folded(name: str) -> str:
    """The name without what people vary: its case, and spaces for underscores."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFC", name.strip())).casefold()


def find(name: str, columns: Sequence[str]) -> str | None:
    if name in columns:
        return name
    matches = [column for column in columns if folded(column) == folded(name)]
    if len(matches) > 1:
        raise AnalysisError(f"{name!r} may be column {' or '.join(map(repr, matches))}; spell it exactly.")
    return matches[0] if matches else None


def require(flag: str, name: str, columns: Sequence[str]) -> str:
    if (column := find(name, columns)) is None:
        raise no_such_column(flag, name, columns)
    return column


def choose(flag: str, patterns: Sequence[str], columns: Sequence[str], candidates: Sequence[str]) -> list[str]:
    """A name picks any column, or all variants of a measure. A glob picks among the candidates."""
    chosen: list[str] = []
    for pattern in patterns:
        if column := find(pattern, columns):
            chosen.append(column)
        elif matches := variants(pattern, candidates) or _glob(pattern, candidates):
            chosen += matches
        else:
            raise no_such_column(flag, pattern, columns)
    return list(dict.fromkeys(chosen))


def variants(measure: str, columns: Sequence[str]) -> list[str]:
    """The measure's own column, or its columns `measure[key=value]`."""
    return [name for name in columns if name == measure or (name.startswith(f"{measure}[") and name.endswith("]"))]


def no_such_column(flag: str, name: str, columns: Sequence[str]) -> AnalysisError:
    spellings = {folded(column): column for column in columns}
    nearest = "".join(f" (did you mean {spellings[key]!r}?)" for key in get_close_matches(folded(name), spellings, n=1))
    return AnalysisError(f"No column matches {name!r}{nearest}; give {flag} one of: {first_few(columns, 200)}.")


def _glob(pattern: str, columns: Sequence[str]) -> list[str]:
    return [name for name in columns if fnmatchcase(folded(name), folded(pattern))]
