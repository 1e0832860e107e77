"""What measures cost: passes over the training set, and trainings of the run's length."""

import json
from collections.abc import Iterable
from functools import lru_cache

from gensweep.worker.config import THESIS_MEASURES, MeasureRequest
from gensweep.worker.measures import MEASURES
from gensweep.worker.measures.choosing import built_in

OWN_PASSES = 3  # a guess at the cost of a user's measure
PASSES_AN_EPOCH = 3


def passes(measures: Iterable[MeasureRequest]) -> dict[str, float]:
    """By measure, when they are taken together. Work that several share counts once, for the costliest of them."""
    return _passes(tuple(measures))


def measuring_work(measures: Iterable[MeasureRequest]) -> float:
    """As a multiple of the thesis's seven."""
    return sum(passes(measures).values()) / sum(MEASURES[name].passes for name in THESIS_MEASURES)


def trainings(measures: Iterable[MeasureRequest]) -> int:
    """At most."""
    return _trainings(tuple(measures))


@lru_cache(maxsize=256)
def _passes(measures: tuple[MeasureRequest, ...]) -> dict[str, float]:
    def alone(request: MeasureRequest) -> float:
        return measure.passes if (measure := built_in(request)) else OWN_PASSES

    found: dict[str, float] = {}
    paid: dict[str, str] = {}  # shared work, and the measure that it is counted for
    for request in sorted(measures, key=alone, reverse=True):
        work = (measure := built_in(request)) and measure.shares
        if not work or paid.setdefault(work, request.name) == request.name:
            found[request.name] = found.get(request.name, 0) + alone(request)
    return found


@lru_cache(maxsize=256)
def _trainings(measures: tuple[MeasureRequest, ...]) -> int:
    # Measures with one function and the same settings share their trainings.
    distinct = {(m.trainings, request.settings) for request in measures if (m := built_in(request)) and m.trainings}
    return sum(count(json.loads(settings)) for count, settings in distinct)
