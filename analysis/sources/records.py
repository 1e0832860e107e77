"""JSON records and JSON Lines, from bytes to a DataFrame."""

import json
from typing import Any

import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.limits import check_cells
from gensweep.analysis.sources.location import Location
from gensweep.analysis.sources.nested import flatten


def read_records(file: Location) -> pd.DataFrame:
    try:
        records = [flatten(record) for record in _records(_values(file.read().decode("utf-8-sig")), file)]
    except UnicodeDecodeError as error:
        raise AnalysisError(f"{file} is not UTF-8 text; save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise AnalysisError(f"{file} cannot be read as JSON ({error}); correct it, or export it again.") from error
    keys = list(dict.fromkeys(key for record in records for key in record))
    check_cells(str(file), len(records) * len(keys))
    return pd.DataFrame([[record.get(key) for key in keys] for record in records], columns=keys, dtype=object)


def _values(text: str) -> list[Any]:
    """The file's one value, or that of each line."""
    decoder, values = json.JSONDecoder(object_pairs_hook=_without_repeats), []
    start = 0
    while start < len(text):
        if text[start].isspace():
            start += 1
        else:
            value, start = decoder.raw_decode(text, start)
            values.append(value)
    return values


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"an object has two values for {key!r}")
        found[key] = value
    return found


def _records(values: list[Any], file: Location) -> list[dict[str, Any]]:
    if len(values) == 1:
        (only,) = values
        lists = only.values() if isinstance(only, dict) else [only]  # {"runs": [...]} is as good as [...]
        found = [each for each in lists if isinstance(each, list) and all(isinstance(item, dict) for item in each)]
        found = [each for each in found if each] or found
        if len(found) == 1:
            return found[0]
    elif all(isinstance(value, dict) for value in values):
        return values
    raise AnalysisError(
        f"{file} is not one list of objects, or an object a line; "
        "give each run an object, as pandas' to_json(orient='records') does."
    )
