"""One measure of one run, as a row of the store."""

import json
import math
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.format.versions import CODE, VERSION
from gensweep.worker import plugins
from gensweep.worker.config import MeasureRequest
from gensweep.worker.measures.choosing import built_in
from gensweep.worker.measures.estimate import Estimate, WithCurve
from gensweep.worker.measures.registry import MEASURES
from gensweep.worker.measures.sharing import free_unless_needed
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.memory import halving_batches
from gensweep.worker.precision import use_repeatable_float32
from gensweep.worker.seeds import derived_seed, seeded


def compute_measure(
    request: MeasureRequest, run: TrainedRun, function: Callable[[TrainedRun], Any] | None = None
) -> dict[str, Any]:
    """A built-in measure, a plugin, or else the user's `function`. One that is undefined is null, with the reason."""
    started, settings = time.perf_counter(), json.loads(request.settings)
    row: dict[str, Any] = {"measure": request.name, "settings": request.settings}
    if CODE in settings:
        plugins.load(settings[CODE])  # first, as importing it may set torch's switches
        function = partial(plugins.call, settings)
    use_repeatable_float32()  # whatever the user's code has chosen by now
    try:
        if run.diverged:
            raise Undefined(run.reasons.not_finite)
        if function:
            result: Any = _call_users(function, run)
        else:
            settings.pop(VERSION, None)
            result = halving_batches(MEASURES[request.name].function)(run, **settings)
        if isinstance(result, WithCurve):
            row["curve"], result = json.dumps(result.curve), result.estimate
        value, error = result if isinstance(result, Estimate) else Estimate(float(result))
        if not math.isfinite(value):
            raise Undefined(f"it came out as {value}")
        row |= {"value": value, "standard_error": error, "reason": None}
    except Undefined as reason:
        row |= {"value": None, "standard_error": None, "reason": str(reason)}
    return row | {"seconds": time.perf_counter() - started}


def free_passes(run: TrainedRun, later: Iterable[MeasureRequest]) -> None:
    """Free the work that measures share, unless one of the `later` ones needs it."""
    free_unless_needed(run, [measure.function for measure in map(built_in, later) if measure])


def _call_users(function: Callable[[TrainedRun], Any], run: TrainedRun) -> Estimate:
    dtype = torch.get_default_dtype()
    try:
        # `enable_grad` also undoes the function's own `set_grad_enabled`.
        with seeded(derived_seed(run.seed, "own measure"), run.train.device), torch.enable_grad():
            returned = function(run)
    finally:
        torch.set_default_dtype(dtype)  # or later measures and runs would build their networks in another
    if returned is None:
        raise Undefined("its function returned None")
    numbers = returned if isinstance(returned, tuple) and len(returned) == 2 else [returned]
    return Estimate(*(float(number.detach() if isinstance(number, Tensor) else number) for number in numbers))
