"""What a measure declares about itself, so that nothing has to be read from its name."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from gensweep.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])
Direction = Literal["rises", "falls"]


class Traits(NamedTuple):
    direction: Direction | None = None  # what it is meant to do as the gap grows
    is_logarithm: bool = False
    sees_test_set: bool = False


def declare(
    *, direction: Direction | None = None, is_logarithm: bool = False, sees_test_set: bool = False
) -> Callable[[Function], Function]:
    """A decorator by which a measure of your own tells the report what kind of number it gives.

    Args:
        direction: "rises" if a larger value is meant to go with a larger gap, as a norm does, or "falls", as a margin.
        is_logarithm: whether the value is the logarithm of a quantity, so that differences stand for ratios.
        sees_test_set: whether it reads test examples, and so cannot predict the gap without them.
    """
    if direction not in ("rises", "falls", None):
        raise InputError(f'A measure\'s direction is "rises" or "falls", not {direction!r}.')

    def declared(function: Function) -> Function:
        vars(function)["gensweep_traits"] = Traits(direction, bool(is_logarithm), bool(sees_test_set))
        return function

    return declared


def traits_of(function: Callable[..., Any]) -> Traits | None:
    return getattr(function, "gensweep_traits", None)
