"""From the names and globs that a user types to columns."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.trackers import without_prefix
from gensweep.analysis.wording import first_few


def folded(name: str) -> str:
    """The name without what people vary: its case, spaces for underscores, and spaces around commas."""
    text = re.sub(r"\s*,\s*", ",", unicodedata.normalize("NFC", name.strip()))
    return re.sub(r"[\s_]+", "_", text).casefold()


def find(name: str, columns: Sequence[str]) -> str | None:
    """The column of that name, which may leave out a tracker's prefix."""
    if name in columns:
        return name
    matches = [column for column in columns if folded(column) == folded(name)]
    matches = matches or [column for column in columns if folded(without_prefix(column)) == folded(name)]
    if len(matches) > 1:
        raise AnalysisError(f"{name!r} may be column {' or '.join(map(repr, matches))}; spell it exactly.")
    return matches[0] if matches else None


def require(flag: str, name: str, columns: Sequence[str]) -> str:
    if (column := find(name, columns)) is None:
        raise no_such_column(flag, name, columns)
    return column


def choose(flag: str, patterns: Sequence[str], columns: Sequence[str], *candidates: Sequence[str]) -> list[str]:
    """A name picks any column, or all variants of a measure. A glob picks among the first candidates that it fits."""

    def matches(pattern: str) -> list[str]:
        if column := find(pattern, columns):
            return [column]
        return next(filter(None, (variants(pattern, each) or _glob(pattern, each) for each in candidates)), [])

    chosen: list[str] = []
    for pattern in _rejoined(list(patterns), matches):
        if not (found := matches(pattern)):
            raise no_such_column(flag, pattern, columns)
        chosen += found
    return list(dict.fromkeys(chosen))


def variants(measure: str, columns: Sequence[str]) -> list[str]:
    """The measure's own column, or its columns `measure[key=value]`; failing those, the same under a prefix."""

    def is_variant(name: str) -> bool:
        return name == measure or (name.startswith(f"{measure}[") and name.endswith("]"))

    return list(filter(is_variant, columns)) or [name for name in columns if is_variant(without_prefix(name))]


def no_such_column(flag: str, name: str, columns: Sequence[str]) -> AnalysisError:
    spellings = {folded(column): column for column in columns}
    nearest = "".join(f" (did you mean {spellings[key]!r}?)" for key in get_close_matches(folded(name), spellings, n=1))
    choices = first_few(columns, 200) + ("; or one minus another, as A-B" if flag == "--gap" else "")
    return AnalysisError(f"No column matches {name!r}{nearest}; give {flag} one of: {choices}.")


def _rejoined(pieces: list[str], matches: Callable[[str], list[str]]) -> list[str]:
    """A list typed with commas, with the names that hold a comma put together again."""
    unknown = {place for place, piece in enumerate(pieces) if not matches(piece)}
    names, start = [], 0
    while start < len(pieces):
        ends = (end for end in range(len(pieces), start + 1, -1) if not unknown.isdisjoint(range(start, end)))
        end = next((end for end in ends if matches(",".join(pieces[start:end]))), start + 1)
        names.append(",".join(pieces[start:end]))
        start = end
    return names


def _glob(pattern: str, columns: Sequence[str]) -> list[str]:
    whole = [name for name in columns if fnmatchcase(folded(name), folded(pattern))]
    return whole or [name for name in columns if fnmatchcase(folded(without_prefix(name)), folded(pattern))]
