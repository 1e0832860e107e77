"""The values that a setting can have, and their spellings in Python, in JSON and in a run's id."""

from typing import Any

Scalar = bool | int | float | str | None
Value = Scalar | tuple[Any, ...]  # a list is kept as a tuple, which can be hashed
_SEQUENCES = (list, tuple)


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, _SEQUENCES) else value


def as_lists(value: Any) -> Any:
    return list(map(as_lists, value)) if isinstance(value, _SEQUENCES) else value


def canonical(value: Any) -> Any:
    """The one spelling of equal values: 1.0 is 1."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    return list(map(canonical, value)) if isinstance(value, _SEQUENCES) else value
