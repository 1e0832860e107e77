"""A table with a row a run, from anywhere."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gensweep.analysis.data import THESIS_HPARAMS, THESIS_MEASURES
from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.cells import is_numeric, label, level
from gensweep.analysis.sources.columns import folded
from gensweep.analysis.sources.delimited import read_delimited
from gensweep.analysis.sources.limits import check_bytes, check_cells
from gensweep.analysis.sources.location import Location
from gensweep.analysis.sources.logged import is_logged_sweep, read_logged_sweep
from gensweep.analysis.sources.nested import spread
from gensweep.analysis.sources.notation import respell
from gensweep.analysis.sources.records import read_records
from gensweep.analysis.sources.roles import Role, assign_roles
from gensweep.analysis.sources.source import STANDARD_ERROR, UNGROUPED, Source
from gensweep.analysis.sources.store.settings import seed_columns
from gensweep.analysis.sources.summaries import without_summaries
from gensweep.analysis.sources.trackers import without_prefix
from gensweep.analysis.sources.typed import keep_text, python_cells, with_plain_header
from gensweep.analysis.sources.written import WrittenTable
from gensweep.analysis.wording import counted, first_few, first_line
from gensweep.format.columns import CIRCUMSTANCES, OUTCOMES

_NOT_MEASURES = {"run_id", "group", "seed", "index", "id", *OUTCOMES, *CIRCUMSTANCES}
_KNOWN = {*_NOT_MEASURES, *THESIS_HPARAMS, *THESIS_MEASURES, "dataset", "model", "optimizer"}
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")  # such as the index that pandas saves


def read_table(file: Location) -> Source:
    parse = _PARSERS.get(PurePosixPath(file.path).suffix.lower())
    if parse is None:
        raise AnalysisError(
            f"{file} is not a .csv, .tsv, .xlsx or .parquet file, nor .json or .jsonl; "
            "save it as one, or give a store's folder."
        )
    check_bytes(str(file), file.size())
    table = parse(file)
    return (
        _written_source(table, str(file))
        if isinstance(table, WrittenTable)
        else typed_source(table, str(file), first_row=1)
    )


def typed_source(frame: pd.DataFrame, name: str, first_row: int) -> Source:
    frame = with_plain_header(frame)
    rows = range(first_row, first_row + len(frame))
    columns = {place: pd.Series(python_cells(column), rows, object) for place, (_, column) in enumerate(frame.items())}
    cells = pd.DataFrame(columns, rows)
    places = _places(list(map(str, frame)), cells, name)
    runs = cells[list(places.values())].set_axis(list(places), axis="columns")
    index = pd.Series(list(frame.index), rows, object)
    runs, notes = without_summaries(runs, [index, *_unnamed(cells, list(map(str, frame)))])
    runs = spread(runs, name)
    runs = pd.DataFrame({column: keep_text(runs[column]) for column in runs}, runs.index)
    dtypes = {column: frame.dtypes.iloc[place] for column, place in places.items()}
    return replace(_source(runs, name, notes), dtypes=dtypes)


def _written_source(table: WrittenTable, name: str) -> Source:
    cells = pd.DataFrame(list(table.rows.values()), index=list(table.rows), dtype=object)
    places = _places(table.header, cells, name)
    runs = cells[list(places.values())].set_axis(list(places), axis="columns")
    runs, skipped = without_summaries(runs, _unnamed(cells, table.header))
    runs, respelt = respell(runs, table.semicolons)
    return _source(spread(runs, name), name, [*table.notes, *skipped, *respelt])


def _unnamed(cells: pd.DataFrame, header: Sequence[str]) -> list[pd.Series]:
    return [cells[place] for place, text in enumerate(header) if _UNNAMED.fullmatch(text)]


def _source(runs: pd.DataFrame, name: str, notes: list[str]) -> Source:
    if is_logged_sweep(runs):
        return read_logged_sweep(runs, name, notes)
    if repeats := [str(row) for row in runs.index[runs.map(label).duplicated()]]:
        notes.append(f"The same as an earlier row in every cell, and counted as a run: row {first_few(repeats, 8)}.")
    runs = _with_group(runs)
    heading = f"Table {name}: {counted(len(runs), 'run')}."
    source = Source(
        runs, axes={}, measures=[], heading=heading, notes=notes, is_store=False, provenance={"source": name}
    )
    if swept := _sweep_settings(list(runs)):
        return _as_reported(source, swept)
    roles = assign_roles(runs)
    having = {role: [column for column in roles if roles[column] is role] for role in Role}
    return replace(
        source,
        measures=having[Role.MEASURE],
        settings=having[Role.SETTING],
        seeds=having[Role.SEED],
        states=having[Role.STATE],
        bookkeeping=having[Role.BOOKKEEPING],
    )


def _with_group(runs: pd.DataFrame) -> pd.DataFrame:
    """W&B exports a column `Group` even where no run has one."""
    for column in sorted(runs, key=lambda column: column != "group"):
        if folded(without_prefix(column)) == "group" and not set(runs[column].map(label)) <= {"", "-"}:
            return runs.assign(group=runs[column])
    return runs.assign(group=UNGROUPED)


def _sweep_settings(columns: list[str]) -> list[str]:
    """In the runs.csv of a store's report, the settings and seeds stand between `group` and the outcomes."""
    if columns[:2] != ["run_id", "group"] or not {*OUTCOMES, *CIRCUMSTANCES} <= set(columns):
        return []
    return columns[2 : columns.index("state")]


def _as_reported(source: Source, swept: list[str]) -> Source:
    """The runs.csv of a store's report, with the roles that its columns had in the store."""
    runs, seeds = source.runs, seed_columns(swept)
    settings = [column for column in swept if column not in seeds]
    axes = {
        str(group): [column for column in settings if members[column].map(level).nunique() > 1]
        for group, members in runs.groupby(runs["group"].map(label))
    }
    others = [column for column in runs if column not in swept]
    return replace(source, axes=axes, measures=measures_among(runs[others]), settings=settings, seeds=seeds)


def measures_among(runs: pd.DataFrame) -> list[str]:
    """Where the settings are known, the other columns of numbers are measures whatever their names."""
    named = [column for column in runs if column not in _NOT_MEASURES and not folded(column).endswith(STANDARD_ERROR)]
    return [column for column in named if is_numeric(runs[column])]


def _places(header: Sequence[str], cells: pd.DataFrame, name: str) -> dict[str, int]:
    """Where each column is. It keeps its name, unless that has a meaning here: `Test Accuracy` is `test_accuracy`."""
    if not len(cells):
        raise AnalysisError(f"{name} has no runs; it needs a header, and then a row a run.")
    header = [" ".join(text.split()) for text in header]
    places: dict[str, int] = {}
    for place, text in enumerate(header):
        if _UNNAMED.fullmatch(text):
            continue
        column = folded(text) if folded(text) in _KNOWN and folded(text) not in header else text
        if column in places and not cells[places[column]].map(label).equals(cells[place].map(label)):
            raise AnalysisError(f"{name} has more than one column named {column!r}, and they differ; rename one.")
        places[column] = place
    return places


def _read_parquet(file: Location) -> pd.DataFrame:
    data = file.read()
    try:
        parquet = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        check_cells(str(file), parquet.metadata.num_rows * parquet.metadata.num_columns)
        return parquet.read().to_pandas(integer_object_nulls=True, maps_as_pydicts="strict")
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException) as error:
        raise AnalysisError(f"{file} cannot be read as Parquet ({first_line(error)}); write it again.") from error


def _read_xlsx(file: Location) -> WrittenTable:
    from gensweep.analysis.sources.workbook import read_workbook  # openpyxl is slow to import

    return read_workbook(file)


_PARSERS: dict[str, Callable[[Location], WrittenTable | pd.DataFrame]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".xlsx": _read_xlsx,
    ".parquet": _read_parquet,
    ".json": read_records,
    ".jsonl": read_records,
    ".ndjson": read_records,
}
