"""How a user's optimiser wants its closure: by keyword, by position, or not at all."""

import inspect
import traceback
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor, nn

from gensweep.worker.debugger import is_quit
from gensweep.worker.training.closure import Closure

Call = Callable[[Any, Closure], object]  # of an optimiser's `step`
Build = Callable[[list[Tensor]], torch.optim.Optimizer]


def by_keyword(optimizer: Any, closure: Closure) -> object:
    return optimizer.step(closure=closure)


def by_position(optimizer: Any, closure: Closure) -> object:
    return optimizer.step(closure)


def without_closure(optimizer: Any, closure: Closure) -> object:
    return optimizer.step()


def choose_call(optimizer: torch.optim.Optimizer, build: Build, weights: list[Tensor]) -> Call:
    """Decorators and `*args` hide what `step` takes. It is then tried, on a spare optimiser with spare weights."""
    arguments = inspect.signature(optimizer.step).parameters
    if "closure" in arguments and _takes_closure_by_keyword(optimizer.step):
        return by_keyword
    keyword = _try(by_keyword, build, weights)
    if keyword == "called":
        return by_keyword
    position = _try(by_position, build, weights)
    if position == "called":
        return by_position
    # It may yet call the closure in a later step. But an optional argument of another name may mean anything.
    if keyword == "accepted":
        return by_keyword
    first = next(iter(arguments.values()), None)
    if position == "accepted" and first and (first.default is first.empty or first.name == "closure"):
        return by_position
    return without_closure


def _takes_closure_by_keyword(function: Any) -> bool:
    """Whether it does, and all that it wraps."""
    try:
        inspect.signature(function, follow_wrapped=False).bind_partial(closure=None)
    except TypeError:
        return False
    return not hasattr(function, "__wrapped__") or _takes_closure_by_keyword(function.__wrapped__)


class _Called(BaseException):
    """Ends a trial step. It is no Exception, so that the optimiser does not catch it."""


def _try(call: Call, build: Build, weights: list[Tensor]) -> Literal["called", "accepted", "refused"]:
    def closure() -> Tensor:
        raise _Called

    spare = build([_spare(weight) for weight in weights])
    try:
        call(spare, closure)
    except _Called:
        return "called"
    except Exception as error:  # any other fault is left for a real step to show, and must not cost it its closure
        if is_quit(error):
            raise
        if isinstance(error, TypeError) and _arose_in_passing_arguments_on(error):
            return "refused"
    return "accepted"


def _spare(weight: Tensor) -> Tensor:
    spare = nn.Parameter(weight.detach().clone())
    spare.grad = torch.ones_like(spare)
    vars(spare).update(vars(weight) | vars(spare))  # a network may tag its weights for the optimiser
    return spare


def _arose_in_passing_arguments_on(error: TypeError) -> bool:
    """Arguments that do not fit raise in the caller: this file, or a wrapper that takes `*args` or `**kwargs`."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    takes_any = frame.f_code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return frame.f_globals is globals() or bool(takes_any)
