"""Work that several measures need. It is done once for a run, and freed when no later measure can ask for it."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial, wraps
from types import CodeType
from typing import Any, Concatenate, ParamSpec, TypeVar

from gensweep.worker.measures.trained_run import TrainedRun

P = ParamSpec("P")
T = TypeVar("T")


def shared(work: Callable[Concatenate[TrainedRun, P], T]) -> Callable[Concatenate[TrainedRun, P], T]:
    """Do `work` once for a run and its other arguments, whichever measure asks first."""

    @wraps(work)
    def remembered(run: TrainedRun, /, *arguments: P.args, **named: P.kwargs) -> T:
        if (key := (work, arguments, *named.items())) not in run.shared:
            run.shared[key] = work(run, *arguments, **named)
        return run.shared[key]

    return remembered


def free_unless_needed(run: TrainedRun, later_measures: Iterable[Callable[..., Any]]) -> None:
    needed = {work for function in later_measures for work in _reachable(function)}
    for key in [key for key in run.shared if inspect.unwrap(key[0]) not in needed]:
        del run.shared[key]


@cache
def _reachable(measure: Callable[..., Any]) -> set[Any]:
    """The functions of this package that a measure names, directly or through others. So it need not list them."""
    found, waiting = set(), [measure.func if isinstance(measure, partial) else measure]
    while waiting:
        function = inspect.unwrap(waiting.pop())
        if function not in found and function.__module__.startswith(f"{__package__}."):
            found.add(function)
            if inspect.isclass(function):
                named = list(vars(function).values())
            else:
                named = [function.__globals__.get(name) for name in _names_in(function.__code__)]
            waiting += [each for each in named if inspect.isfunction(each) or inspect.isclass(each)]
    return found


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
