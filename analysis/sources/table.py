"""A table with a row a run, from anywhere."""

import re
from pathlib import PurePosixPath

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from analysis.cells import is_numeric, label, level
from analysis.columns import folded
from analysis.data import THESIS_HPARAMS, THESIS_MEASURES
from analysis.errors import AnalysisError
from analysis.location import Location
from analysis.names import CIRCUMSTANCES, OUTCOMES
from analysis.sources.delimited import read_delimited
from analysis.sources.layout import Grid
from analysis.sources.limits import check_bytes, check_cells
from analysis.sources.notation import respell
from analysis.sources.source import STANDARD_ERROR, UNGROUPED, Source
from analysis.wording import counted, first_few, first_line

_NOT_MEASURES = {"run_id", "group", "seed", "index", "id", *OUTCOMES, *CIRCUMSTANCES}
_KNOWN = {*_NOT_MEASURES, *THESIS_HPARAMS, *THESIS_MEASURES, "dataset", "model", "optimizer"}
# Runs that differ in one of these are not seeds of one configuration, even if --hparams leaves it out.
_SETTING = re.compile(
    r"group|lr|learning_rate|width|depth|wd|weight_decay|dropout|momentum|batch_size|optimi[sz]er|model|arch"
    r"|architecture|dataset|augment|(hp|hparams|config|params)[._/].+"
)
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")  # such as the index that pandas saves


def read_table(file: Location) -> Source:
    parse = _PARSERS.get(PurePosixPath(file.path).suffix.lower())
    if parse is None:
        raise AnalysisError(
            f"{file} is not a .csv, .tsv, .xlsx or .parquet file; save it as one, or give a store's folder."
        )
    check_bytes(str(file), file.size())
    return table_source(parse(file), str(file))


def table_source(grid: Grid, name: str) -> Source:
    if not grid.rows:
        raise AnalysisError(f"{name} has no runs; it needs a header, and then a row a run.")
    runs, notes = respell(_named_columns(grid, name), grid.semicolons)
    if repeats := [str(row) for row in runs.index[runs.map(label).duplicated()]]:
        notes.append(f"The same as an earlier row in every cell, and counted as a run: row {first_few(repeats, 8)}.")
    if "group" not in runs:
        runs = runs.assign(group=UNGROUPED)
    swept = _sweep_settings(list(runs))
    others = [column for column in runs if column not in _NOT_MEASURES and not folded(column).endswith(STANDARD_ERROR)]
    return Source(
        runs=runs,
        axes={str(group): _axes(members, swept) for group, members in runs.groupby(runs["group"].map(label))},
        measures=[column for column in others if column not in swept and is_numeric(runs[column])],
        notes=[f"Table {name}: {counted(len(runs), 'run')}.", *grid.notes, *notes],
        is_store=False,
        provenance={"source": name},
        settings=[column for column in runs if column in swept or _SETTING.fullmatch(folded(column))],
    )


def _sweep_settings(columns: list[str]) -> list[str]:
    """In the runs.csv of a store's report, the settings stand between `group` and the outcomes."""
    if columns[:2] != ["run_id", "group"] or not {*OUTCOMES, *CIRCUMSTANCES} <= set(columns):
        return []
    return [column for column in columns[2 : columns.index("state")] if column != "seed"]


def _axes(members: pd.DataFrame, swept: list[str]) -> list[str]:
    if swept:
        return [column for column in swept if members[column].map(level).nunique() > 1]
    return [column for column in THESIS_HPARAMS if column in members]


def _named_columns(grid: Grid, name: str) -> pd.DataFrame:
    """The columns under their own names, but for those with a meaning here: `Test Accuracy` is `test_accuracy`."""
    cells = pd.DataFrame(list(grid.rows.values()), index=list(grid.rows), dtype=object)
    header = [" ".join(text.split()) for text in grid.header]
    columns: dict[str, pd.Series] = {}
    for place, text in enumerate(header):
        if _UNNAMED.fullmatch(text):
            continue
        column = folded(text) if folded(text) in _KNOWN and folded(text) not in header else text
        if column in columns and not columns[column].map(label).equals(cells[place].map(label)):
            raise AnalysisError(f"{name} has more than one column named {column!r}, and they differ; rename one.")
        columns[column] = cells[place]
    return pd.DataFrame(columns, index=cells.index)


def _read_parquet(file: Location) -> Grid:
    data = file.read()
    try:
        parquet = pq.ParquetFile(pa.BufferReader(data))
        check_cells(str(file), parquet.metadata.num_rows * parquet.metadata.num_columns)
        table = parquet.read()
    except (OSError, pa.ArrowException) as error:
        raise AnalysisError(f"{file} cannot be read as Parquet ({first_line(error)}); write it again.") from error
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return Grid(table.column_names, dict(enumerate(rows, 1)))


def _read_xlsx(file: Location) -> Grid:
    from analysis.sources.workbook import read_workbook  # openpyxl is slow to import

    return read_workbook(file)


_PARSERS = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".xlsx": _read_xlsx,
    ".parquet": _read_parquet,
}
