"""Text -> a setting's value, held to the type and range that worker.config declares."""

import dataclasses
import re
from functools import cache
from typing import Annotated, Any, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from orchestrator.sweep.document import Node, quoted
from worker.config import MeasureConfig, RunConfig
from worker.errors import InputError
from worker.measures import requests

RUN_SETTINGS = {field.name: field for field in dataclasses.fields(RunConfig)}
SETTINGS = RUN_SETTINGS | {field.name: field for field in dataclasses.fields(MeasureConfig)}

_TYPES = get_type_hints(RunConfig) | get_type_hints(MeasureConfig)
_WORDS = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("null", "none", "~"), None),
}


def read_value(key: str, node: Node) -> Any:
    """The one value of a setting that `node` holds."""
    if key == "measures":
        return _read_measures(node)
    text = node.text()
    try:
        return typed(key, text)
    except ValueError as error:
        raise node.error(str(error)) from None


def read_axis(key: str, node: Node) -> tuple[Any, ...]:
    """The values, at least one and all different, that `node` lists for a setting."""
    values: dict[Any, None] = {}
    for item in node.items():
        value = read_value(key, item)
        if value in values:
            raise item.error(f"the value {value} is on this axis twice; list it once.")
        values[value] = None
    if not values:
        raise node.error("this axis is empty, which leaves no runs; give it a value or remove it.")
    return tuple(values)


def typed(key: str, text: str) -> Any:
    """What `text` means for a setting. Raises ValueError, with the cause and the remedy."""
    if not text.strip():
        raise ValueError("the value is missing; give one, or remove the key.")
    try:
        return _checked(key, _meaning(text), text)
    except ValueError as error:
        # A word such as `none` may be one of the setting's choices.
        try:
            return _checked(key, text, text)
        except ValueError:
            raise error from None


def _read_measures(node: Node) -> tuple[str, ...]:
    names: list[str] = []
    for item in node.items() if node.is_list else [node]:
        name = item.text()
        if "," in name:
            raise item.error("several measures go in brackets, as in [sotl, tse_ema].")
        try:
            requests(MeasureConfig(measures=(name,)))
        except InputError as error:
            message = str(error)
            raise item.error(message[:1].lower() + message[1:]) from None
        if name in names:
            raise item.error(f"{quoted(name)} is in this list twice; list it once.")
        names.append(name)
    return tuple(names)


def _meaning(text: str) -> Any:
    """A scalar as a person means it: 1e-3 is a number, and 3e3 a whole one."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"[-+]?0[0-9_]+", text):
        # Octal to YAML, and what a comma leaves of 0,005 or 3,000 in a list.
        raise ValueError(f"{quoted(text)} has a leading zero; write numbers as 8, 0.005 or 3000, with no comma.")
    try:
        return int(text)
    except ValueError:
        pass
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _checked(key: str, value: Any, text: str) -> Any:
    try:
        return _adapter(key).validate_python(value)
    except ValidationError as error:
        remedy = error.errors()[0]["msg"].replace("Input should", "it should")
        remedy = remedy.replace("a valid boolean", "true or false").replace("a valid", "a plain")
        if "," in text:
            remedy += ", and several values go in brackets, as in [0.1, 0.2]"
        raise ValueError(f"{quoted(text)} is not a value of {key}; {remedy}.") from None


@cache
def _adapter(key: str) -> TypeAdapter[Any]:
    bounds = {name: bound for name, bound in SETTINGS[key].metadata.items() if name in ("gt", "ge", "lt", "le")}
    bounded: Any = Annotated[_TYPES[key], Field(**bounds)]
    return TypeAdapter(bounded, config=ConfigDict(strict=True, allow_inf_nan=False))
