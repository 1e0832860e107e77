"""What `--log` calls a sweep's values in a tracker, and an MLflow export of them read back as that sweep."""

import hashlib
import json
import re
from typing import Any, NamedTuple

import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.cells import is_missing, label
from gensweep.analysis.sources.source import STANDARD_ERROR, Source
from gensweep.analysis.sources.store.settings import seed_columns
from gensweep.analysis.wording import counted, first_few
from gensweep.traits import Traits

CURVE = "train/loss"
MEASURES = "measures/"  # before a measure's name, which may be that of an outcome
# The tags of an MLflow run.
RUN_ID, SWEEP, STORE, STATE = "gensweep.run_id", "gensweep.sweep", "gensweep.store", "gensweep.state"
LISTINGS, SWEEP_SIZE = "gensweep.listings", "gensweep.sweep_size"
TRAITS = "gensweep.traits"  # as JSON, by column: what the user's own measures declare

_LONGEST_NAME = 220  # MLflow takes 250 characters, with MEASURES and STANDARD_ERROR
_PARTS = re.compile(r"([^\[@]+)(?:\[(.+)\])?(?:@([^\]]+))?")


class Listing(NamedTuple):
    """A run as a member of one group. LISTINGS has them as JSON: two for a shared run, none for an earlier sweep's."""

    row: int  # in the store's report
    group: str
    axes: list[str]


def mlflow_name(column: str) -> str:
    """In the few signs that MLflow takes: `sharpness[draws=10]@2` is `sharpness with draws:10 at 2`."""
    if column.startswith(MEASURES):
        return MEASURES + mlflow_name(column.removeprefix(MEASURES))
    stem = column.removesuffix(STANDARD_ERROR)
    name, settings, time = match.groups() if (match := _PARTS.fullmatch(stem)) else (stem, None, None)
    spelt = _escaped(name)
    if settings:
        spelt += " with " + " and ".join(map(_escaped, settings.split(",")))
    if time:
        spelt += " at " + _escaped(time)
    if len(spelt) > _LONGEST_NAME:
        spelt = f"{spelt[:100]}-{hashlib.sha256(stem.encode()).hexdigest()[:8]}"
    return spelt + column[len(stem) :]


def column_name(spelt: str) -> str:
    """The reverse of `mlflow_name`."""
    stem = spelt.removesuffix(STANDARD_ERROR)
    rest, _, time = stem.partition(" at ")
    name, _, settings = rest.partition(" with ")
    column = name + (f"[{settings.replace(' and ', ',')}]" if settings else "") + (f"@{time}" if time else "")
    return _unescaped(column) + spelt[len(stem) :]


def _escaped(text: str) -> str:
    """Any rare sign becomes `_/` and its code."""
    return re.sub(r"[^\w.=-]", lambda sign: f"_/{ord(sign[0]):x}_", text).replace("=", ":")


def _unescaped(text: str) -> str:
    return re.sub(r"_/(10[0-9a-f]{4}|[0-9a-f]{1,5})_", lambda code: chr(int(code[1], 16)), text.replace(":", "="))


def is_logged_sweep(export: pd.DataFrame) -> bool:
    return LISTINGS in export or f"tags.{LISTINGS}" in export


def read_logged_sweep(export: pd.DataFrame, name: str, notes: list[str]) -> Source:
    """With the rows, groups and columns that the store's own report has."""
    if lacking := [column for tag in (RUN_ID, SWEEP, STATE, LISTINGS) if (column := f"tags.{tag}") not in export]:
        raise AnalysisError(  # as any other table, it would mix the runs of earlier sweeps in
            f"{name} has runs that gensweep logged, but no column {lacking[0]!r}; export them with all columns, by "
            "`mlflow experiments csv` or mlflow.search_runs."
        )
    listings = {row: _listings(cell, row, name) for row, cell in export[f"tags.{LISTINGS}"].items()}
    current = export.loc[[row for row, found in listings.items() if found]]
    if not len(current):
        raise AnalysisError(f"{name} has only runs of earlier sweeps; launch with --log mlflow, and export again.")
    if len(twice := current.index[current[[f"tags.{SWEEP}", f"tags.{RUN_ID}"]].map(label).duplicated()]):
        raise AnalysisError(f"Row {twice[0]} of {name} repeats an earlier row's run; export one experiment at a time.")
    sweeps = current[f"tags.{SWEEP}"].map(label)
    members = sorted((sweeps[row], listing, row) for row in current.index for listing in listings[row])
    groups = [each.group if sweeps.nunique() == 1 else f"{sweep}: {each.group}" for sweep, each, _ in members]

    settings, measures = _columns(current, "params."), _columns(current, f"metrics.{MEASURES}")
    outcomes = _columns(current.filter(regex=rf"^metrics\.(?!{MEASURES}|{CURVE}$|system/)"), "metrics.")
    cells = {"run_id": current[f"tags.{RUN_ID}"], **settings, "state": current[f"tags.{STATE}"], **outcomes, **measures}
    runs = pd.DataFrame(cells).loc[[row for *_, row in members]].set_axis(range(1, len(members) + 1))
    runs.insert(1, "group", groups)
    seeds, named = seed_columns(settings), first_few(map(repr, sweeps.unique()), 5)
    return Source(
        runs,
        axes={group: listing.axes for group, (_, listing, _) in zip(groups, members, strict=True)},
        measures=[column for column in measures if not column.endswith(STANDARD_ERROR)],
        heading=f"Table {name}: {counted(len(current), 'run')} of {named}, from MLflow.",
        notes=[*notes, *_coverage(export, current, len(runs))],
        is_store=True,  # a copy of one: its design is known, and a run that groups share is one run
        provenance={"MLflow export": name},
        traits=_traits(current, name),
        settings=[column for column in settings if column not in seeds],
        seeds=seeds,
    )


def _listings(cell: Any, row: object, name: str) -> list[Listing]:
    try:
        found = [] if is_missing(cell) else json.loads(label(cell))
        return [Listing(int(place), str(group), list(map(str, axes))) for place, group, axes in found]
    except (ValueError, TypeError) as error:
        raise AnalysisError(f"Row {row} of column 'tags.{LISTINGS}' in {name} is damaged; export again.") from error


def _traits(export: pd.DataFrame, name: str) -> dict[str, Traits | None]:
    try:
        found = [json.loads(label(cell)) for cell in export.get(f"tags.{TRAITS}", []) if not is_missing(cell)]
        return {column: Traits(*fields) if fields else None for each in found for column, fields in each.items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise AnalysisError(f"Column 'tags.{TRAITS}' in {name} is damaged; export again.") from error


def _columns(export: pd.DataFrame, prefix: str) -> dict[str, pd.Series]:
    """Those with any value, by their names in the store. MLflow cannot forget a metric, so a dropped one is NaN."""
    found = {column_name(column.removeprefix(prefix)): export[column] for column in export if column.startswith(prefix)}
    return {column: found[column] for column in sorted(found) if not all(map(is_missing, found[column]))}


def _coverage(export: pd.DataFrame, current: pd.DataFrame, rows: int) -> list[str]:
    tags = current.reindex(columns=[f"tags.{tag}" for tag in (SWEEP, SWEEP_SIZE, STORE)]).map(label)
    sweeps, sizes, stores = (tags[column] for column in tags)
    notes = []
    if repeats := rows - len(current):
        notes.append(f"A run that groups share stands in each of them, which adds {counted(repeats, 'row')}.")
    if others := len(export) - len(current):
        notes.append(f"Not covered: {counted(others, 'run')} of earlier sweeps, or not logged by gensweep.")
    if (lacking := pd.to_numeric(sizes, errors="coerce").groupby(sweeps).max().sum() - len(current)) > 0:
        notes.append(f"Not in the export, as not begun or not logged: {counted(int(lacking), 'run')} of the sweep.")
    if stores.groupby(sweeps).nunique().max() > 1:
        notes.append(f"The runs were logged from several stores: {first_few(stores.unique(), 5)}.")
    return notes
