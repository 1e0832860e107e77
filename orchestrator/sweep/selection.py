"""The runs that `--only KEY=V[,V]` picks from a sweep."""

import json
import os
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from gensweep.errors import InputError
from gensweep.orchestrator.sweep.document import parse, quoted, unknown_key
from gensweep.orchestrator.sweep.grid import Sweep
from gensweep.orchestrator.sweep.settings import RUN_SETTINGS, SETTINGS, Keys, is_own, read_value, typed
from gensweep.worker.config import OFFERED, MeasureRequest, Run
from gensweep.worker.values import as_tuples

_KEYS = Keys(["group", "run_id", *SETTINGS])
_MOST_LISTED = 30


def select(sweep: Sweep, only: Sequence[str]) -> tuple[Run, ...]:
    """The runs, in the sweep's order, that have one of the values of every `--only`."""
    runs = sweep.runs
    for condition in only:
        origin = f"--only {quoted(condition)}"
        key, equals, texts = (part.strip() for part in condition.partition("="))
        if not equals:
            raise InputError(f"{origin}: there is no value; write KEY=V or KEY=V,V, as in width=8,16.")
        if key not in _KEYS:
            raise InputError(f"{origin}: {unknown_key(key, _KEYS)}")
        present = _all_values(sweep.runs, key)
        if not present:
            reader = "plugin" if is_own(key) else "measure"
            raise InputError(f"{origin}: no {reader} of this sweep reads {key}; choose by another key.")
        if any(isinstance(value, tuple) for value in present):
            wanted = _wanted_lists(key, texts, present, origin)
        else:
            wanted = {_wanted(key, text.strip(), present, origin) for text in _unbracketed(texts).split(",")}
        kept = tuple(run for run in runs if not wanted.isdisjoint(_values(run, key)))
        if not kept:
            left = _listed(_all_values(runs, key)) or "no value"
            raise InputError(
                f"{origin}: the runs that the --only before it leave have {left} for {key}; "
                "loosen one, and give alternatives as KEY=V,V."
            )
        runs = kept
    return runs


def _unbracketed(texts: str) -> str:
    """A list may be written as for --set."""
    return texts[1:-1] if texts.startswith("[") and texts.endswith("]") else texts


def _wanted(key: str, text: str, present: dict[Any, None], origin: str) -> Any:
    """Each value must match by itself: a misspelt one would otherwise leave runs out without a word."""
    try:
        value = text if key in ("group", "run_id", "measures") else typed(key, text)
    except ValueError:
        value = text
    if value not in present and (key in OFFERED or key == "measures"):  # a run knows a plugin without its folder
        value = text.rpartition(":" if key == "measures" else "/")[2]
    if value not in present:
        raise InputError(f"{origin}: no run has {quoted(text)} for {key}; choose from {_listed(present)}.")
    return value


def _wanted_lists(key: str, texts: str, present: dict[Any, None], origin: str) -> set[Any]:
    """Where values are lists, [16,8] is one of them, and both [16],[16,8] and [[16],[16,8]] are two."""
    values = read_value(key, parse(os.fsencode(f"[{texts}]"), origin, numbered=False))
    if len(values) == 1 and isinstance(inner := values[0], tuple) and inner not in present:
        values = inner if inner and present.keys() >= set(inner) else values
    for value in values or [""]:
        if value not in present:
            raise InputError(f"{origin}: no run has {_listed([value])} for {key}; choose from {_listed(present)}.")
    return set(values)


def _values(run: Run, key: str) -> Sequence[Any]:
    if key in ("group", "run_id"):
        return [getattr(run, key)]
    if key == "data_seed":
        return [run.config.effective_data_seed]
    if key == "order_seed":
        return [run.config.effective_order_seed]
    if key in RUN_SETTINGS:
        # What takes effect, so that the choice never depends on which of several equal grid points came first.
        return [run.config.settings().get(key, RUN_SETTINGS[key].default)]
    if (slot := key.partition(".")[0]) in OFFERED and run.config.arguments(slot):
        return [value for name, value in run.config.own if name == key]
    return _measured_with(run.measures, key)


@lru_cache(maxsize=16)
def _measured_with(measures: tuple[MeasureRequest, ...], key: str) -> list[Any]:
    if key == "measures":
        return [request.name for request in measures]
    measure, _, name = key.rpartition(".")
    each = [json.loads(request.settings) for request in measures if measure in ("", request.name)]
    return [as_tuples(settings[name]) for settings in each if name in settings]


def _all_values(runs: Iterable[Run], key: str) -> dict[Any, None]:
    return {value: None for run in runs for value in _values(run, key)}


def _listed(values: Iterable[Any]) -> str:
    words = [value if isinstance(value, str) else json.dumps(value) for value in values]
    more = len(words) - _MOST_LISTED
    return ", ".join(words[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
