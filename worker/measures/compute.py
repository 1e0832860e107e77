"""One measure of one run, as a row of the store."""

import json
import math
import time
from typing import Any

from gensweep.errors import Undefined
from gensweep.worker.config import MeasureRequest
from gensweep.worker.measures.estimate import Estimate, WithCurve
from gensweep.worker.measures.registry import MEASURES
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.user_measure import take_own
from gensweep.worker.memory import halving_batches
from gensweep.worker.precision import use_repeatable_float32


def compute_measure(request: MeasureRequest, run: TrainedRun) -> dict[str, Any]:
    """One that is undefined is null, with the reason."""
    started, settings = time.perf_counter(), json.loads(request.settings)
    row: dict[str, Any] = {"measure": request.name, "settings": request.settings}
    use_repeatable_float32()  # whatever the user's code has chosen by now
    try:
        if run.diverged:
            raise Undefined("the run diverged")
        if "code" in settings:
            taken: Any = take_own(run, settings)
        else:
            taken = halving_batches(MEASURES[request.name].function)(run, **settings)
        if isinstance(taken, WithCurve):
            row["curve"], taken = json.dumps(taken.curve), taken.estimate
        value, error = taken if isinstance(taken, Estimate) else Estimate(float(taken))
        if not math.isfinite(value):
            raise Undefined(f"it came out as {value}")
        row |= {"value": value, "standard_error": error, "reason": None}
    except Undefined as reason:
        row |= {"value": None, "standard_error": None, "reason": str(reason)}
    return row | {"seconds": time.perf_counter() - started}
