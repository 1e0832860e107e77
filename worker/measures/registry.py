"""What a measure is, how a sweep asks for one, and how it is taken."""

import difflib
import inspect
import json
import math
import time
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from worker.config import MeasureConfig, MeasureRequest
from worker.errors import InputError
from worker.measures.trained import TrainedRun


class Estimate(NamedTuple):
    value: float
    standard_error: float | None = None


class Undefined(Exception):
    """The measure has no value for this run; the message says why."""


Measure = TypeVar("Measure", bound=Callable[..., float | Estimate])
MEASURES: dict[str, Callable[..., float | Estimate]] = {}


def measure(function: Measure) -> Measure:
    """Register a function of a TrainedRun. Its keyword-only arguments name the settings that it reads."""
    MEASURES[function.__name__] = function
    return function


@cache
def requests(config: MeasureConfig) -> tuple[MeasureRequest, ...]:
    return tuple(_request(name, config) for name in dict.fromkeys(config.measures))


def _request(name: str, config: MeasureConfig) -> MeasureRequest:
    if name not in MEASURES:
        nearest = difflib.get_close_matches(name.lower(), MEASURES, n=1)
        remedy = f"did you mean {nearest[0]}?" if nearest else f"there are {', '.join(MEASURES)}."
        raise InputError(f"There is no measure {name!r}; {remedy}")
    arguments = inspect.signature(MEASURES[name]).parameters.values()
    settings = {a.name: getattr(config, a.name) for a in arguments if a.kind is a.KEYWORD_ONLY}
    return MeasureRequest(name, json.dumps(settings, sort_keys=True))


def take(request: MeasureRequest, run: TrainedRun) -> dict[str, Any]:
    """The measure's row in the store. One that is undefined is null, with the reason."""
    started = time.perf_counter()
    row: dict[str, Any] = {"measure": request.name, "settings": request.settings}
    try:
        if run.diverged:
            raise Undefined("the run diverged")
        taken = MEASURES[request.name](run, **json.loads(request.settings))
        value, error = taken if isinstance(taken, Estimate) else Estimate(float(taken))
        if not math.isfinite(value):
            raise Undefined(f"it came out as {value}")
        row |= {"value": value, "standard_error": error, "reason": None}
    except Undefined as reason:
        row |= {"value": None, "standard_error": None, "reason": str(reason)}
    return row | {"seconds": time.perf_counter() - started}
