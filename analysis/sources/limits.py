"""How large a table may be. Each limit is checked before the work that it guards."""

from gensweep.analysis.errors import AnalysisError

_MEGABYTES = 100
_CELLS = 10_000_000  # for the formats that compress
_REMEDY = "keep only the runs and columns that you need"


def check_bytes(name: str, size: int) -> None:
    if size > _MEGABYTES * 10**6:
        raise AnalysisError(f"{name} is {size / 10**6:,.1f} MB, and the limit is {_MEGABYTES} MB; {_REMEDY}.")


def check_cells(name: str, cells: int) -> None:
    if cells > _CELLS:
        raise AnalysisError(f"{name} has {cells:,} cells, and the limit is {_CELLS:,}; {_REMEDY}.")
