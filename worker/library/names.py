"""The measures that the caller names, each with its settings."""

import difflib
import inspect
import math
import numbers
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple, get_args, get_origin

import numpy as np

from gensweep.errors import InputError
from gensweep.worker.config import MeasureRequest
from gensweep.worker.measures.choosing import SETTINGS, MeasureConfig, matching, requests

BOUNDS = {"gt": "over", "ge": "at least", "lt": "under", "le": "at most"}


class Chosen(NamedTuple):
    request: MeasureRequest
    function: Callable[..., Any] | None = None  # the caller's own, with its settings


def choose(names: Any, settings: Mapping[str, Any]) -> list[Chosen]:
    """In the order in which they are named, and each once."""
    names = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    own_keys = {key for name in names if callable(name) for key in _keywords(name)}
    _refuse_unknown(settings, [*SETTINGS, *own_keys, "batch_size"])
    chosen: dict[str, Chosen] = {}
    makers: dict[str, Any] = {}
    for name in names:
        for each in [_own(name, settings)] if callable(name) else _built_in(name, settings):
            if makers.setdefault(each.request.name, each.function and name) != (each.function and name):
                raise InputError(f"Two measures are called {each.request.name}; define each with a name of its own.")
            chosen[each.request.name] = each
    if not chosen:
        raise InputError("No measure is named; `gensweep measures` lists them.")
    return list(chosen.values())


def _built_in(name: Any, settings: Mapping[str, Any]) -> list[Chosen]:
    if not isinstance(name, str):
        raise InputError(f"`names` holds a {type(name).__name__}; give measures' names, or functions of your own.")
    found = matching(name, own_form="give one of your own as the function itself")
    checked = {key: _checked(key, value) for key, value in settings.items() if key in SETTINGS}
    return [Chosen(request) for request in requests(MeasureConfig(tuple(found), **checked))]


def _own(function: Callable[..., Any], settings: Mapping[str, Any]) -> Chosen:
    inner = function.func if isinstance(function, partial) else function
    name = getattr(function, "__name__", getattr(inner, "__name__", type(inner).__name__))
    given = {key: value for key, value in settings.items() if key in _keywords(function)}
    try:
        inspect.signature(function).bind("the run", **given)
    except TypeError as error:
        raise InputError(f"{name} cannot be called as a measure ({error}); it gets the run, then settings.") from error
    return Chosen(MeasureRequest(name), partial(function, **given))


def _keywords(function: Callable[..., Any]) -> list[str]:
    arguments = list(inspect.signature(function).parameters.values())[1:]  # after the run
    return [each.name for each in arguments if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]


def _refuse_unknown(settings: Iterable[str], known: list[str]) -> None:
    for key in settings:
        if key not in known:
            nearest = difflib.get_close_matches(
                key, [*known, "test", "loss", "initial", "losses", "seed", "retrain"], n=1
            )
            remedy = f"did you mean {nearest[0]}?" if nearest else f"there are {', '.join(known)}."
            raise InputError(f"No measure has a setting {key!r}; {remedy}")


def _checked(key: str, value: Any) -> Any:
    """A built-in measure's setting, held to the type and the range that it declares."""
    kind, setting = SETTINGS[key]
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise InputError(f"{key} is {value!r}; it must be {' or '.join(map(repr, get_args(kind)))}.")
        return value
    if kind is bool:
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"{key} is {value!r}; it must be True or False.")
        return bool(value)
    if value is None and type(None) in get_args(kind):
        return None
    is_whole = float not in (kind, *get_args(kind))
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    is_in_range = is_number and all(getattr(operator, name)(value, bound) for name, bound in setting.bounds.items())
    if not is_in_range or (is_whole and value != int(value)):
        limits = " and ".join(f"{BOUNDS[name]} {bound:,}" for name, bound in setting.bounds.items())
        raise InputError(f"{key} is {value!r}; it must be a {'whole number' if is_whole else 'number'} {limits}.")
    return int(value) if is_whole else float(value)
