"""A store's measures, from rows to columns."""

import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from gensweep.analysis.sources.source import STANDARD_ERROR
from gensweep.analysis.sources.store.files import Record
from gensweep.analysis.sources.traits import built_in_traits
from gensweep.analysis.wording import counted, first_few, first_line
from gensweep.format.snapshots import FINAL
from gensweep.traits import Traits

NOT_MEASURED = "not measured yet"


class MeasureColumns:
    """The column of each row. A measure has one for each of its settings."""

    def __init__(self, rows: Iterable[Record], planned: Iterable[str]) -> None:
        written = {(row["measure"], row["written"]): row["settings"] for row in rows}
        known: dict[str, list[Record]] = {name: [] for name in planned}
        for (measure, _), settings in written.items():
            if settings not in known.setdefault(measure, []):
                known[measure].append(settings)
        self.variants = {measure: _column_names(measure, each) for measure, each in known.items()}
        self._names = {key: self.variants[key[0]][known[key[0]].index(settings)] for key, settings in written.items()}
        by_column = {self._names[key]: settings for key, settings in written.items()}
        self.settings = {name: by_column.get(name, {}) for names in self.variants.values() for name in sorted(names)}

    def of(self, row: Record) -> str:
        return self._names[row["measure"], row["written"]]

    def cells(self, rows: Iterable[Record]) -> Record:
        cells = {}
        for row in rows:
            cells[self.of(row)] = row["value"]
            if row.get("standard_error") is not None:
                cells[self.of(row) + STANDARD_ERROR] = row["standard_error"]
        return cells

    def traits(self, declared: dict[str, Traits]) -> dict[str, Traits | None]:
        """By column. A user's measure has `code` among its settings, and only the traits that it declared."""
        traits: dict[str, Traits | None] = {}
        for (measure, _), name in self._names.items():
            digest = self.settings[name].get("code")
            traits[name] = declared.get(digest) if digest else built_in_traits().get(measure)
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
        for row in rows:
            if why := why_null(row):
                reasons[columns.of(row)][why] += 1
        present = {row["measure"] for row in rows}
        for name in dict.fromkeys([*planned[run_id], *sorted(added)]):
            if name not in present:
                reasons[name][NOT_MEASURED] += 1
    return sentences(reasons, lambda counts: f"no value for {counted(counts.total(), 'run')}")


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


def noise_curves(taken: dict[str, list[Record]]) -> pd.DataFrame:
    """The points over σ behind `pac_bayes_bound`, under the settings that most runs have them for."""
    rows = [row for each in taken.values() for row in each if row["measure"] == "pac_bayes_bound" and row.get("curve")]
    commonest = statistics.mode(str(row["settings"]) for row in rows) if rows else None
    points = [
        {"run_id": row["run_id"], **point}
        for row in rows
        if str(row["settings"]) == commonest
        for point in row["curve"]
    ]
    return pd.DataFrame(points)


def _column_names(measure: str, variants: list[Record]) -> list[str]:
    if len(variants) < 2:
        return [measure]
    keys = sorted({key for settings in variants for key in settings})
    differing = [key for key in keys if any(s.get(key, ...) != variants[0].get(key, ...) for s in variants)]
    return [
        f"{measure}[{','.join(f'{key}={_spelt(settings[key])}' for key in differing if key in settings)}]"
        for settings in variants
    ]


def _spelt(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
