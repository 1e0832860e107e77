"""From what a user names, which is one store or several, a table or the word `thesis`, to a `Source`."""

from collections.abc import Sequence

from pyarrow.fs import FileType

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.location import Location
from gensweep.analysis.sources.source import Source
from gensweep.analysis.sources.store.reading import read_stores
from gensweep.analysis.sources.table import read_table
from gensweep.analysis.thesis.published import read_thesis
from gensweep.analysis.wording import first_line


def read_sources(origins: Sequence[Location], all_runs: bool = False) -> Source:
    if not origins:
        raise AnalysisError("No source is named; give a store's folder, a table file, or 'thesis'.")
    if len(origins) == 1:
        return read_source(origins[0], all_runs)
    try:
        for origin in origins:
            _require_folder(origin)
        return read_stores(origins, all_runs)
    except OSError as error:
        named = ", ".join(map(str, origins))
        raise AnalysisError(f"Cannot read {named} ({first_line(error)}); check that you can reach each.") from error


def _require_folder(origin: Location) -> None:
    if (kind := origin.kind()) == FileType.NotFound and str(origin) != "thesis":
        raise AnalysisError(f"{origin} does not exist; give a store's folder.")
    if kind != FileType.Directory:
        raise AnalysisError(
            f"{origin} is a table, and only stores are read together, since a table does not tell which runs are the "
            "same; name it alone, or join the rows with pandas.concat and give them to gensweep.evaluate."
        )


def read_source(origin: Location, all_runs: bool = False) -> Source:
    try:
        kind = origin.kind()
        # A store called thesis comes first, or its own report would show the published runs.
        if str(origin) == "thesis" and (origin / "store.json").kind() != FileType.File:
            if all_runs:
                raise AnalysisError("--all-runs is for stores, and thesis is a table; leave the flag out.")
            return read_thesis()
        if kind == FileType.NotFound:
            raise AnalysisError(f"{origin} does not exist; give a store's folder, a table file, or 'thesis'.")
        if kind == FileType.Directory:
            return read_stores([origin], all_runs)
        if all_runs:
            raise AnalysisError(f"--all-runs is for stores, and {origin} is a table; leave the flag out.")
        return read_table(origin)
    except OSError as error:
        raise AnalysisError(f"Cannot read {origin} ({first_line(error)}); check that you can reach it.") from error
