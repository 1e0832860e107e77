"""The built-in measures by name, and how a sweep asks for them."""

import difflib
import fnmatch
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from gensweep.errors import InputError
from gensweep.worker.config import MeasureConfig, MeasureRequest

Function = TypeVar("Function", bound=Callable[..., Any])
FAMILIES = ("thesis", "capacity", "transfer")


@dataclass(frozen=True)
class Measure:
    function: Callable[..., Any]  # of a TrainedRun; its keyword-only arguments name the settings that it reads
    family: str
    formula: str
    source: str
    passes: float  # its rough cost by itself, in forward passes over CIFAR-10's training set

    @property
    def settings(self) -> list[str]:
        return [a.name for a in inspect.signature(self.function).parameters.values() if a.kind is a.KEYWORD_ONLY]


MEASURES: dict[str, Measure] = {}


def measure(family: str, source: str, passes: float = 0, **variant: str) -> Callable[[Function], Function]:
    """Register a function under its `name`, with the `formula` in its docstring's first paragraph."""

    def register(function: Function) -> Function:
        formula = variant.get("formula") or " ".join(str(function.__doc__).split("\n\n")[0].split())
        MEASURES[variant.get("name") or function.__name__] = Measure(function, family, formula, source, passes)
        return function

    return register


def matching(pattern: str) -> list[str]:
    """The measures that a name, a glob, a family or `all` stands for."""
    found = [n for n, m in MEASURES.items() if pattern in ("all", m.family) or fnmatch.fnmatchcase(n, pattern)]
    if not found:
        nearest = difflib.get_close_matches(pattern.lower(), [*MEASURES, *FAMILIES], n=1)
        remedy = f"did you mean {nearest[0]}?" if nearest else f"there are {', '.join(MEASURES)}."
        if "." in pattern:
            remedy = "name one of your own as file.py:function."
        raise InputError(f"There is no measure {pattern!r}; {remedy}")
    return found


@cache
def requests(config: MeasureConfig) -> tuple[MeasureRequest, ...]:
    names = dict.fromkeys(name for pattern in config.measures for name in matching(pattern))
    return tuple(request(name, {key: getattr(config, key) for key in MEASURES[name].settings}) for name in names)


def request(name: str, settings: dict[str, Any]) -> MeasureRequest:
    return MeasureRequest(name, json.dumps(settings, sort_keys=True))
