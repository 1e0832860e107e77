"""Text -> a setting's value, held to the type and range that worker.config declares."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from gensweep.errors import InputError
from gensweep.format.columns import CIRCUMSTANCES, OUTCOMES
from gensweep.format.settings import LATER_SETTINGS
from gensweep.orchestrator.plugins import name_plugin
from gensweep.orchestrator.sweep.document import Node, quoted
from gensweep.orchestrator.sweep.ranges import check_number
from gensweep.worker.config import OFFERED, RunConfig
from gensweep.worker.measures import MEASURES, MeasureConfig
from gensweep.worker.measures.choosing import matching
from gensweep.worker.measures.registry import FIRST_FAMILIES
from gensweep.worker.plugins import Plugin
from gensweep.worker.values import Scalar, as_lists

RUN_SETTINGS = {field.name: field for field in dataclasses.fields(RunConfig) if field.name != "own"}
SETTINGS = RUN_SETTINGS | {field.name: field for field in dataclasses.fields(MeasureConfig)}

# A user's measure may have the name of a later setting or measure, as it could before there was one. The report tells
# them apart.
_FIRST = {key for name, m in MEASURES.items() if m.family in FIRST_FAMILIES for key in (name, *m.settings)}
_LATER = {*LATER_SETTINGS, "data_seed", "order_seed"}
_COLUMNS = {*_FIRST, *RUN_SETTINGS, *OUTCOMES, *CIRCUMSTANCES, "measures", "run_id", "group", "error"} - _LATER
_TYPES = get_type_hints(RunConfig) | get_type_hints(MeasureConfig)
_WORDS = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("null", "none", "~"), None),
}


class Keys(list[str]):
    """Built-in keys, and any of the form PLUGIN.NAME, which only the user's plugins can judge."""

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(key) or is_own(key)


def is_own(key: str) -> bool:
    return bool(re.fullmatch(r"\w+\.\w+", key))


def shapes_weights(key: str, measures: Iterable[str | Plugin] = ()) -> bool:
    """Among `measures` may be a user's that is named `loss`, say. Keys such as `loss.NAME` are then its own."""
    prefix = key.partition(".")[0]
    is_of_measure = any(isinstance(measure, Plugin) and measure.function == prefix for measure in measures)
    return key in RUN_SETTINGS or (prefix in OFFERED and not is_of_measure)


def read_value(key: str, node: Node) -> Any:
    """The one value of a setting that `node` holds."""
    if key == "measures":
        return _read_measures(node)
    if is_own(key) and node.is_list:
        return tuple(_read_item(key, item) for item in node.items())
    text = node.text()
    with placed(node):
        return name_plugin(text, node.folder, key) if key in OFFERED and ":" in text else typed(key, text)


@contextmanager
def placed(node: Node) -> Iterator[None]:
    """Give an error its place."""
    try:
        yield
    except (ValueError, InputError) as error:
        message = re.sub("^(There|Cannot|With|The)", lambda word: word[0].lower(), str(error))
        raise node.error(message) from error  # the cause tells a debugger that was quit from a fault


def read_axis(key: str, node: Node) -> tuple[Any, ...]:
    """The values, at least one and all different, that `node` lists for a setting."""
    values: dict[Any, None] = {}
    for item in node.items():
        value = read_value(key, item)
        if value in values:
            raise item.error(
                f"the value {as_lists(value) if is_own(key) else value} is on this axis twice; list it once."
            )
        values[value] = None
    if not values:
        raise node.error("this axis is empty, which leaves no runs; give it a value or remove it.")
    return tuple(values)


def typed(key: str, text: str) -> Any:
    """What `text` means for a setting. Raises ValueError, with the cause and the remedy."""
    if not text.strip():
        raise ValueError("the value is missing; give one, or remove the key.")
    try:
        value = _checked(key, meaning(text), text)
    except ValueError as error:
        # A word such as `none` may be one of the setting's choices.
        try:
            return _checked(key, text, text)
        except ValueError:
            raise error from None
    if type(value) in (int, float):
        check_number(value, text, SETTINGS.get(key))
    return value


def read_measure(name: str, folder: Path) -> str | Plugin:
    """A name, glob or family of built-in measures as it is, or the user's own measure."""
    if ":" not in name:
        matching(name)
        return name
    plugin = name_plugin(name, folder)
    if plugin.function in _COLUMNS:
        raise InputError(f"The name {plugin.function} is taken by a built-in measure or column; rename the function.")
    return plugin


def _read_item(key: str, node: Node) -> Any:
    """One item of an own setting's list. Here 1.0 stays a float, as it would in Python."""
    value = read_value(key, node)
    if isinstance(value, str) and value.count("(") != value.count(")"):
        raise node.error("a list goes in square brackets, as in [0.9, 0.98], also where Python has a tuple.")
    return float(value) if type(value) is int and "." in node.text() else value


def _read_measures(node: Node) -> tuple[str | Plugin, ...]:
    names: list[str | Plugin] = []
    for item in node.items() if node.is_list else [node]:
        if "," in (text := item.text()):
            raise item.error("several measures go in brackets, as in [sotl, tse_ema].")
        with placed(item):
            name = read_measure(text, item.folder)
        if name in names:
            raise item.error(f"{quoted(text)} is in this list twice; list it once.")
        names.append(name)
    return tuple(names)


def meaning(text: str) -> Any:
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
        if key in OFFERED:
            remedy = remedy.replace("be None", "be null") + ", or your own as file.py:function"
        if "," in text:
            remedy += ", and several values go in brackets, as in [0.1, 0.2]"
        raise ValueError(f"{quoted(text)} is not a value of {key}; {remedy}.") from None


@cache
def _adapter(key: str) -> TypeAdapter[Any]:
    metadata = SETTINGS[key].metadata if key in SETTINGS else {}
    kind = Literal[metadata["built_in"]] if key in OFFERED else _TYPES.get(key, Scalar)
    bounded: Any = Annotated[
        kind, Field(**{name: metadata[name] for name in ("gt", "ge", "lt", "le") if name in metadata})
    ]
    return TypeAdapter(bounded, config=ConfigDict(strict=True, allow_inf_nan=False))
