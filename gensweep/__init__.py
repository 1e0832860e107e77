"""Which quantity predicts how well a neural network generalises, and when?

`measure` takes measures of any PyTorch model. `load` reads the runs of a sweep, and `evaluate` ranks their measures.
Importing gensweep loads neither torch nor pandas.

The folders `analysis`, `orchestrator` and `worker` are linked into this one, and are always imported through it,
since a user may have modules of those names.
"""

from gensweep.analysis import AnalysisError, evaluate, load
from gensweep.errors import InputError, Undefined
from gensweep.measuring import measure
from gensweep.stored_runs import load_run
from gensweep.traits import declare

__all__ = ["AnalysisError", "InputError", "Undefined", "declare", "evaluate", "load", "load_run", "measure"]
__version__ = "0.2.0"
