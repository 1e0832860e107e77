"""From what a user names, which is a store, a table or the word `thesis`, to a `Source`."""

from pyarrow.fs import FileType

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.location import Location
from gensweep.analysis.sources.source import Source
from gensweep.analysis.sources.store.reading import read_store
from gensweep.analysis.sources.table import read_table
from gensweep.analysis.thesis.published import read_thesis
from gensweep.analysis.wording import first_line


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
            return read_store(origin, all_runs)
        if all_runs:
            raise AnalysisError(f"--all-runs is for stores, and {origin} is a table; leave the flag out.")
        return read_table(origin)
    except OSError as error:
        raise AnalysisError(f"Cannot read {origin} ({first_line(error)}); check that you can reach it.") from error
