"""An Excel workbook, from bytes to the rows of one sheet."""

import io
import warnings
import zipfile
from dataclasses import replace
from itertools import islice
from typing import Any

import openpyxl

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.cells import Unclear, label
from gensweep.analysis.sources.limits import check_bytes, check_cells
from gensweep.analysis.sources.location import Location
from gensweep.analysis.sources.notation import looks_like_number
from gensweep.analysis.sources.written import WrittenTable, find_table
from gensweep.analysis.wording import first_few, first_line


def read_workbook(file: Location) -> WrittenTable:
    data = file.read()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_bytes(f"{file}, unpacked,", sum(part.file_size for part in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no number
            values = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
            sheet = _sheet(values, file)
            check_cells(str(file), sheet.max_row * sheet.max_column)
            rows = {number: list(row) for number, row in enumerate(sheet.values, 1)}
            _mark_formulas(rows, sheet, data)
    except AnalysisError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise AnalysisError(f"{file} cannot be read as xlsx ({first_line(error)}); save it again.") from error
    for merged in sheet.merged_cells.ranges:  # a label merged down a column belongs to each of those rows
        for number in range(merged.min_row + 1, min(merged.max_row, len(rows)) + 1):
            if merged.min_col == merged.max_col:
                rows[number][merged.min_col - 1] = rows[merged.min_row][merged.min_col - 1]
    grid = find_table(rows, str(file))
    notes = [f"Read sheet {sheet.title!r}, of {len(values.worksheets)}."] if len(values.worksheets) > 1 else []
    if hidden := [str(number) for number in grid.rows if sheet.row_dimensions[number].hidden]:
        notes.append(f"Hidden in the sheet, and read all the same: row {first_few(hidden, 8)}.")
    return replace(grid, notes=notes + grid.notes)


def _sheet(book: Any, file: Location) -> Any:
    titles = first_few((repr(sheet.title) for sheet in book.worksheets), 20)
    if file.sheet is not None:
        if named := [sheet for sheet in book.worksheets if sheet.title.casefold() == file.sheet.casefold()]:
            return named[0]
        raise AnalysisError(f"{file} has no sheet {file.sheet!r}; name one of: {titles}.")
    tables = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible" and _has_table(sheet)]
    if len(tables) > 1:
        raise AnalysisError(f"{file} has tables on several sheets ({titles}); name one, as '{file}#{tables[0].title}'.")
    return (tables or book.worksheets)[0]


def _has_table(sheet: Any) -> bool:
    """Whether it has two rows with two numbers each, which a sheet of remarks has not."""
    figures = (sum(looks_like_number(label(cell)) for cell in row) for row in islice(sheet.values, 200))
    return sum(count > 1 for count in figures) > 1


def _mark_formulas(rows: dict[int, list[Any]], sheet: Any, data: bytes) -> None:
    """A formula that no spreadsheet has computed yet reads as an empty cell, and must not pass for one."""
    if not any(None in row for row in rows.values()):
        return
    formulas = openpyxl.load_workbook(io.BytesIO(data), read_only=True)[sheet.title]
    for cell in (cell for row in formulas.rows for cell in row if cell.data_type == "f"):
        saved = sheet.cell(cell.row, cell.column)
        if saved.value is None and saved.data_type == "n":
            why = "is a formula with no saved result; open the workbook in a spreadsheet and save it"
            rows[cell.row][cell.column - 1] = Unclear(str(cell.value), why)
