"""YAML of bounded size, read into nodes that know their place.

Scalars stay text until a setting gives them a type: PyYAML would read 1e-3 as a word, 010 as 8 and a group named
`no` as False, and would keep only the last of two equal keys. ruamel.yaml mends some of that, but it too reads the
[0,005] of a decimal comma as [0, 5], and 1e-999 as 0. So PyYAML parses and composes, and pydantic judges each value.
Neither library bounds what aliases stand for, which `_check_limits` does.
"""

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import yaml

from gensweep.errors import InputError

MAX_NESTING = 20
MAX_VALUES = 1_000_000  # with every alias written out

_TOO_DEEP = f"this is nested over {MAX_NESTING} levels deep; a sweep needs few, so flatten it."
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class Node:
    """A part of a document, with the place that an error about it names."""

    content: yaml.Node
    origin: str
    line: int | None = None  # None on the command line
    key: str = ""
    folder: Path = Path()  # where the relative paths in it start

    def error(self, message: str) -> InputError:
        return InputError(f"{_place(self.origin, self.line, self.key)}: {message}")

    @property
    def is_list(self) -> bool:
        return isinstance(self.content, yaml.SequenceNode)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.content, yaml.MappingNode)

    @property
    def is_blank(self) -> bool:
        return isinstance(self.content, yaml.ScalarNode) and self.content.value in ("", "~", "null")

    def text(self) -> str:
        if not isinstance(self.content, yaml.ScalarNode):
            raise self.error(f"this is a {'list' if self.is_list else 'mapping'}; write a single value.")
        return self.content.value

    def items(self) -> list["Node"]:
        if not self.is_list:
            raise self.error("this is not a list; write the values in brackets, as in [1, 2].")
        return [self._child(item, item, self.key) for item in self.content.value]

    def entries(self, allowed: Collection[str] | None = None) -> dict[str, "Node"]:
        """A mapping's values by key, with those that `<<` merges in."""
        if self.is_blank:
            return {}
        if not self.is_mapping:
            raise self.error("this is not a mapping; write `key: value` pairs, with a space after each colon.")
        entries: dict[str, Node] = {}
        for key, value in self.content.value:
            name = self._child(key, key, self.key).text()
            entry = self._child(value, key, f"{self.key}.{name}" if self.key else name)
            if name in entries:
                raise entry.error(f"this key is already on line {entries[name].line}; keep one of the two.")
            if allowed is not None and name not in allowed and name != "<<":
                raise entry.error(unknown_key(name, allowed))
            entries[name] = entry
        if merge := entries.pop("<<", None):
            for source in merge.items() if merge.is_list else [merge]:
                for name, entry in source.entries(allowed).items():
                    entries.setdefault(name, entry)
        return entries

    def _child(self, content: yaml.Node, at: yaml.Node, key: str) -> "Node":
        return Node(content, self.origin, self.line and at.start_mark.line + 1, key, self.folder)


def quoted(text: str) -> str:
    """The user's words, fit for a one-line message."""
    return repr(text if len(text) <= 60 else f"{text[:60]}…")


def unknown_key(key: str, known: Collection[str]) -> str:
    """The cause and remedy for a key that is not one of `known`."""
    lower = key[:100].lower()
    initials = "".join(word[:1] for word in lower.split("_"))  # learning_rate is lr
    nearest = [initials] if initials in known else difflib.get_close_matches(lower, known, n=1, cutoff=0.5)
    remedy = f"did you mean {nearest[0]!r}?" if nearest else f"use one of {', '.join(known)}."
    return f"there is no key {quoted(key)} here; {remedy}"


def parse(data: bytes, origin: str, *, numbered: bool = True, folder: Path = Path()) -> Node:
    """The root of the one document in `data`. `numbered` says whether errors give a line."""
    try:
        _check_limits(data, origin, numbered)
        root = yaml.compose(data, _LOADER) or yaml.ScalarNode("", "")
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data, origin, numbered) from None
    except yaml.YAMLError:
        raise InputError(f"{origin}: this is not plain text in UTF-8; save it again with that encoding.") from None
    return Node(root, origin, 1 if numbered else None, folder=folder)


def _place(origin: str, line: int | None, key: str = "") -> str:
    shown = key if key.isprintable() and len(key) <= 120 else quoted(key)
    return ", ".join(part for part in (origin, line and f"line {line}", shown) if part)


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes, origin: str, numbered: bool) -> InputError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    place = _place(origin, line if numbered else None)
    if "nesting depth" in str(error.problem):  # libyaml reads ahead, and can reach its own limit before we see ours
        return InputError(f"{place}: {_TOO_DEEP}")
    context = error.context
    if context and numbered and error.context_mark:
        context += f" from line {error.context_mark.line + 1}"
    cause = ", ".join(part for part in (context, error.problem) if part)
    tabbed = any(b"\t" in text for text in data.splitlines()[line - 1 : line])
    remedy = "replace the tabs with spaces" if tabbed else "check the indentation, colons, quotes and brackets"
    return InputError(f"{place}: this is not valid YAML ({cause}); {remedy}.")


@dataclass
class _Extent:
    """How large a value is with its aliases written out."""

    anchor: str | None = None
    values: int = 1
    levels: int = 0


def _check_limits(data: bytes, origin: str, numbered: bool) -> None:
    """Walks the parser's events, so that nothing too deep or too large is ever built."""
    unclosed = [_Extent()]
    anchored: dict[str | None, _Extent] = {}

    def refusal(event: yaml.Event, message: str) -> InputError:
        line = event.start_mark.line + 1 if numbered and event.start_mark else None
        return InputError(f"{_place(origin, line)}: {message}")

    for event in yaml.parse(data, _LOADER):
        if tag := getattr(event, "tag", None):
            raise refusal(event, f"tags such as {quoted(tag)} have no meaning in a sweep; remove it.")
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append(_Extent(event.anchor, levels=1))
            ended = _Extent(values=0)
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = unclosed.pop()
        elif isinstance(event, yaml.ScalarEvent):
            ended = _Extent(event.anchor)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise refusal(
                    event, f"*{event.anchor} names nothing that ends before it; define &{event.anchor} above."
                )
            ended = anchored[event.anchor]
        else:
            continue
        anchored[ended.anchor] = ended
        parent = unclosed[-1]
        parent.values += ended.values
        parent.levels = max(parent.levels, ended.levels + 1)
        if len(unclosed) - 1 + ended.levels > MAX_NESTING:
            raise refusal(event, _TOO_DEEP)
        if parent.values > MAX_VALUES:
            raise refusal(event, f"the aliases here stand for over {MAX_VALUES:,} values; use fewer of them.")
