"""A store's measures, from rows to columns."""

import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import pandas as pd

from gensweep.analysis.sources.source import STANDARD_ERROR
from gensweep.analysis.sources.store.files import Record
from gensweep.analysis.sources.traits import built_in_traits
from gensweep.analysis.wording import counted, first_few, first_line
from gensweep.traits import Traits


def measure_columns(
    taken: dict[str, list[Record]], planned: list[str]
) -> tuple[dict[str, Record], dict[str, Record], Callable[[Record], str]]:
    """Each column's settings, each run's cells, and a row's column. A measure has one for each of its settings."""
    variants: dict[str, list[Record]] = {name: [] for name in planned}
    for rows in taken.values():
        for row in rows:
            known = variants.setdefault(row["measure"], [])
            if row["settings"] not in known:
                known.append(row["settings"])
    names = {measure: _column_names(measure, known) for measure, known in variants.items()}

    def column_of(row: Record) -> str:
        return names[row["measure"]][variants[row["measure"]].index(row["settings"])]

    cells: dict[str, Record] = defaultdict(dict)
    for run_id, rows in taken.items():
        for row in rows:
            name = column_of(row)
            cells[run_id][name] = row["value"]
            if row.get("standard_error") is not None:
                cells[run_id][name + STANDARD_ERROR] = row["standard_error"]
    settings = {
        name: variants[measure][columns.index(name)] if variants[measure] else {}
        for measure, columns in names.items()
        for name in sorted(columns)
    }
    return settings, cells, column_of


def measure_traits(
    taken: dict[str, list[Record]], column_of: Callable[[Record], str], declared: dict[str, Traits]
) -> dict[str, Traits | None]:
    """By column. A user's measure has `code` among its settings, and only the traits that it declared."""
    traits: dict[str, Traits | None] = {}
    for row in (row for rows in taken.values() for row in rows):
        digest = row["settings"].get("code")
        traits[column_of(row)] = declared.get(digest) if digest else built_in_traits().get(row["measure"])
    return traits


def missing_values(
    taken: dict[str, list[Record]], planned: dict[str, list[str]], column_of: Callable[[Record], str]
) -> list[str]:
    """The measures that some of these runs lack, and why. Those lacking for the same reasons share a sentence."""
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    added = {row["measure"] for rows in taken.values() for row in rows}.difference(*planned.values())  # afterwards
    for run_id, rows in taken.items():
        for row in rows:
            if row["value"] is None or math.isnan(row["value"]):
                reasons[column_of(row)][first_line(row.get("reason") or "no reason recorded")] += 1
        for name in [*planned.get(run_id, []), *sorted(added)]:
            if all(row["measure"] != name for row in rows):
                reasons[name]["not measured yet"] += 1
    alike: dict[str, list[str]] = defaultdict(list)
    for name, counts in reasons.items():
        why = first_few((f"{reason} ({count})" for reason, count in counts.most_common()), 3, "; ")
        alike[f"no value for {counted(counts.total(), 'run')}: {why}."].append(name)
    return [f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} {lack}" for lack, names in alike.items()]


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
