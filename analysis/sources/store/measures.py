"""A store's measures, from rows to columns."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import chain, compress

import pandas as pd

from gensweep.analysis.sources.source import STANDARD_ERROR
from gensweep.analysis.sources.store.files import Record
from gensweep.analysis.sources.store.versions import Versions
from gensweep.analysis.sources.traits import built_in_traits
from gensweep.analysis.wording import counted, first_few, first_line
from gensweep.format.snapshots import FINAL
from gensweep.format.versions import BUILT_IN, CODE, NEWEST, VERSION, spelt
from gensweep.traits import Traits

NOT_MEASURED = "not measured yet"


class MeasureColumns:
    """The columns of each row. A measure has one for each of its settings and versions.

    The newest version's are named as if there were no other. A user's measure has them under its digest too.
    """

    def __init__(self, rows: Iterable[Record], planned: Iterable[str], versions: Versions) -> None:
        written = {(row["measure"], row["written"]): row["settings"] for row in rows}
        known: dict[str, list[Record]] = {name: [] for name in planned}
        for (measure, _), settings in written.items():
            if settings not in known.setdefault(measure, []):
                known[measure].append(settings)
        self.newest: dict[str, list[str]] = {}  # by measure
        names = {}
        for measure, variants in known.items():
            is_newest = [versions.is_newest(measure, settings, variants) for settings in variants]
            names[measure] = _columns_of_namesakes(measure, variants, is_newest)
            self.newest[measure] = sorted(each[0] for each in compress(names[measure], is_newest)) or [measure]
        self.scored = list(chain(*self.newest.values()))
        self._names = {key: names[key[0]][known[key[0]].index(settings)] for key, settings in written.items()}
        found = {name: settings for key, settings in written.items() for name in self._names[key]}
        self.settings = {name: found.get(name, {}) for name in [*self.scored, *sorted(found)]}  # of every column

    def of(self, row: Record) -> list[str]:
        return self._names[row["measure"], row["written"]]

    def is_scored(self, row: Record) -> bool:
        return self.of(row)[0] in self.newest[row["measure"]]

    def cells(self, rows: Iterable[Record]) -> Record:
        cells = {}
        for row in rows:
            for name in self.of(row):
                cells[name] = row["value"]
                if row.get("standard_error") is not None:
                    cells[name + STANDARD_ERROR] = row["standard_error"]
        return cells

    def traits(self, declared: dict[str, Traits]) -> dict[str, Traits | None]:
        """By column. A user's measure has only the traits that it declared."""
        traits: dict[str, Traits | None] = {}
        for (measure, _), names in self._names.items():
            digest = self.settings[names[0]].get(CODE)
            traits |= dict.fromkeys(names, declared.get(digest) if digest else built_in_traits().get(measure))
        return traits


def missing_values(taken: dict[str, list[Record]], listed: list[Record], columns: MeasureColumns) -> list[str]:
    """The measures that some of these runs lack at their end, and why."""
    planned: dict[str, list[str]] = defaultdict(list)
    for run in listed:
        if FINAL in run["measure_at"]:
            planned[run["run_id"]] += run["measures"]
    added = {row["measure"] for rows in taken.values() for row in rows}  # by `gensweep measure`
    added = added.difference(*(run["measures"] for run in listed))
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for run_id, rows in taken.items():
        newest = list(filter(columns.is_scored, rows))
        for row in newest:
            if why := why_null(row):
                reasons[columns.of(row)[0]][why] += 1
        present, ever = ({row["measure"] for row in each} for each in (newest, rows))
        for name in dict.fromkeys([*planned[run_id], *sorted(added)]):
            if name not in present:
                reasons[name]["only an older version was taken" if name in ever else NOT_MEASURED] += 1
    return sentences(reasons, lambda counts: f"no value for {counted(counts.total(), 'run')}")


def complete_columns(taken: dict[str, list[Record]], columns: MeasureColumns) -> frozenset[str]:
    """Those that every one of these runs has a row for, so that measuring again would add nothing."""
    counts = Counter(name for rows in taken.values() for name in {name for row in rows for name in columns.of(row)})
    return frozenset(name for name, count in counts.items() if count == len(taken))


def why_null(row: Record) -> str | None:
    is_null = row["value"] is None or math.isnan(row["value"])
    return first_line(row.get("reason") or "no reason recorded") if is_null else None


def sentences(reasons: dict[str, Counter[str]], lack: Callable[[Counter[str]], str]) -> list[str]:
    """From each column's count of runs by reason. Columns that lack values for the same reasons share a sentence."""
    alike: dict[str, list[str]] = defaultdict(list)
    for name, counts in reasons.items():
        why = first_few((f"{reason} ({count})" for reason, count in counts.most_common()), 3, "; ")
        alike[f"{lack(counts)}: {why}."].append(name)
    return [f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} {text}" for text, names in alike.items()]


def noise_curves(taken: dict[str, list[Record]], columns: MeasureColumns) -> pd.DataFrame:
    """The points over σ behind `pac_bayes_bound`, under the settings that most runs have them for."""
    rows = [row for each in taken.values() for row in each if row["measure"] == "pac_bayes_bound" and row.get("curve")]
    rows = list(filter(columns.is_scored, rows))
    commonest = statistics.mode(str(row["settings"]) for row in rows) if rows else None
    points = [
        {"run_id": row["run_id"], **point}
        for row in rows
        if str(row["settings"]) == commonest
        for point in row["curve"]
    ]
    return pd.DataFrame(points)


def _columns_of_namesakes(measure: str, variants: list[Record], is_newest: list[bool]) -> list[list[str]]:
    """A user's measure keeps its columns when a built-in one of its name is taken too."""
    is_own = [CODE in settings for settings in variants]
    columns = {}
    for whose, name in {True: measure, False: BUILT_IN + measure if any(is_own) else measure}.items():
        chosen = [each == whose for each in is_own]
        columns[whose] = iter(_columns_of_variants(name, [*compress(variants, chosen)], [*compress(is_newest, chosen)]))
    return [next(columns[whose]) for whose in is_own]


def _columns_of_variants(measure: str, variants: list[Record], is_newest: list[bool]) -> list[list[str]]:
    newest = [_as_newest(settings, has_older=not all(is_newest)) for settings in compress(variants, is_newest)]
    plain = iter(_column_names(measure, newest))
    if all(is_newest):
        return [[name] for name in plain]
    versioned = [settings if CODE in settings else {VERSION: 1} | settings for settings in variants]
    columns = []
    for settings, name, is_scored in zip(versioned, _column_names(measure, versioned), is_newest, strict=True):
        names = [next(plain)] if is_scored else []
        if CODE in settings or not is_scored:
            names.append(name)
        columns.append(names)
    return columns


def _as_newest(settings: Record, has_older: bool) -> Record:
    """The settings that may name its column: not those by which a table's reader knows an older version."""
    if CODE not in settings:
        return {key: value for key, value in settings.items() if key != VERSION}
    return {NEWEST if has_older and key == CODE else key: value for key, value in settings.items()}


def _column_names(measure: str, variants: list[Record]) -> list[str]:
    if len(variants) < 2:
        return [measure] * len(variants)
    keys = sorted({key for settings in variants for key in settings})
    differing = [key for key in keys if any(s.get(key, ...) != variants[0].get(key, ...) for s in variants)]
    return [
        f"{measure}[{','.join(f'{key}={spelt(settings[key])}' for key in differing if key in settings)}]"
        for settings in variants
    ]
