"""CSV and TSV, from bytes to rows of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.location import Location
from gensweep.analysis.sources.written import WrittenTable, find_table
from gensweep.analysis.wording import first_line

_DELIMITERS = "\t;|,"  # the comma loses a tie, since it also stands inside numbers
_SAMPLE_ROWS = 200


def read_delimited(file: Location) -> WrittenTable:
    # Not pandas: it pads short rows, and shifts every column when the rows are longer than the header.
    try:
        text = file.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise AnalysisError(f"{file} is not UTF-8 text, from line {line}; save it as 'CSV UTF-8'.") from error
    if "\0" in text:
        raise AnalysisError(f"{file} is not UTF-8 text, as it holds zero bytes; save it as 'CSV UTF-8'.")
    rows: dict[int, list[str]] = {}
    try:
        declared = re.match(r"sep=(.)\s*[\r\n]", text)  # Excel's hint
        delimiter = declared[1] if declared else max(_DELIMITERS, key=lambda mark: _regular_rows(text, mark))
        for number, row in enumerate(_rows(text, delimiter, strict=True), 1):
            rows[number] = row
    except csv.Error as error:
        raise AnalysisError(
            f"Row {len(rows) + 1} of {file} cannot be read as CSV ({first_line(error)}); check its quotes."
        ) from error
    if declared:
        del rows[1]
    return find_table(rows, str(file), semicolons=delimiter == ";")


def _rows(text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _regular_rows(text: str, delimiter: str) -> int:
    """How many of the first rows this delimiter cuts into the same number of cells."""
    lengths = Counter(map(len, islice(_rows(text[: csv.field_size_limit()], delimiter, strict=False), _SAMPLE_ROWS)))
    return max((count for length, count in lengths.items() if length > 1), default=0)
