"""A store's runs as every tracker gets them, under the names that the report gives their values."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from pyarrow.fs import FileType

from gensweep.analysis.reading import read_source
from gensweep.analysis.sources.location import Location
from gensweep.analysis.sources.logged import MEASURES, Listing
from gensweep.analysis.sources.source import STANDARD_ERROR, Source
from gensweep.analysis.sources.store.files import read_losses_so_far, read_manifest
from gensweep.analysis.sources.traits import traits_of_column
from gensweep.format.layout import MANIFEST
from gensweep.format.states import RESULTS
from gensweep.traits import Traits

MOST_AXES_IN_A_NAME = 6


@dataclass(frozen=True)
class Entry:
    run_id: str
    listings: list[Listing]
    state: str
    settings: dict[str, Any]
    values: dict[str, float]  # the outcomes, and the measures under MEASURES; none is null
    losses: list[float]  # only those that training will not take back, since a tracker cannot; NaN if not finite
    traits: dict[str, Traits | None] = field(default_factory=dict)  # where a measure's name does not tell them

    @property
    def has_result(self) -> bool:
        return self.state in RESULTS

    @property
    def has_begun(self) -> bool:
        return self.state != "pending" or bool(self.losses)

    @property
    def groups(self) -> str:
        return ", ".join(listing.group for listing in self.listings)

    @property
    def name(self) -> str:
        """Such as `control lr=0.1 width=4`."""
        _, group, axes = self.listings[0]
        shown = [name for name in axes if name in self.settings][:MOST_AXES_IN_A_NAME]
        shown += ["seed"] if self.settings.get("seed") else []
        return " ".join([group, *(f"{name}={self.settings[name]}" for name in shown)])[:200]

    @property
    def digest(self) -> str:
        return digest_of([self.state, self.settings, self.values, self.losses])


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def read_entries(store: Location, sweep: str, run_ids: Collection[str]) -> list[Entry]:
    """The whole sweep, with losses for `run_ids` alone. Nothing, until the launch has written it into store.json."""
    if (store / MANIFEST).kind() != FileType.File or read_manifest(store)["name"] != sweep:
        return []
    source = read_source(store)
    rows = source.runs.to_dict("index")
    listings: dict[str, list[Listing]] = defaultdict(list)
    for number, row in rows.items():
        listings[row["run_id"]].append(Listing(int(number), row["group"], source.axes[row["group"]]))
    if not listings.keys() >= set(run_ids):
        return []
    by_id = {row["run_id"]: row for row in rows.values()}
    entries = [Entry(run_id, listings[run_id], row["state"], {}, {}, []) for run_id, row in by_id.items()]

    unfinished = {entry.run_id for entry in entries if not entry.has_result}
    curves = source.curves[source.curves["run_id"].isin(set(run_ids) - unfinished)].sort_values("epoch")
    losses = {str(run_id): curve.tolist() for run_id, curve in curves.groupby("run_id")["loss"]}
    losses |= read_losses_so_far(store, unfinished.intersection(run_ids), saved_only=True)
    settings, names = [*source.settings, *source.seeds], _value_names(source)
    traits = {name: each for name, each in source.traits.items() if each != traits_of_column(name)}

    def filled(entry: Entry) -> Entry:
        row = by_id[entry.run_id]
        return replace(
            entry,
            settings={name: row[name] for name in (*settings, "checkpoint") if row.get(name) is not None},
            values={name: float(row[column]) for column, name in names.items() if _is_number(row[column])},
            losses=[loss if math.isfinite(loss) else math.nan for loss in losses.get(entry.run_id, [])],
            traits={name: traits[name] for name in source.measures if name in traits},
        )

    return list(map(filled, entries))


def _value_names(source: Source) -> dict[str, str]:
    """By column. A measure's older versions are left out."""
    names = {}
    for column in source.runs.columns.difference([*source.settings, *source.seeds], sort=False):
        spellings = {column, column.removesuffix(STANDARD_ERROR), column.rpartition("@")[0]}
        if not spellings.isdisjoint(source.measures):
            names[column] = MEASURES + column
        elif spellings.isdisjoint(source.measure_settings):
            names[column] = column
    return names


def _is_number(cell: Any) -> bool:
    return isinstance(cell, int | float) and math.isfinite(cell)
