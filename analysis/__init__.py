"""A store or a table of runs → statistics → tables. It needs neither torch nor Ray.

`sources` reads, `study` decides which runs and columns count, `findings` applies `statistics`, and `output` shows.
`thesis` adds what only that study asks.
This file also runs as plain `analysis`, for programs that import that, and so must define nothing itself.
"""

from gensweep.analysis.api import evaluate, load
from gensweep.analysis.errors import AnalysisError

__all__ = ["AnalysisError", "evaluate", "load"]
