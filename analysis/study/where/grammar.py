"""From the text of --where to comparisons. The text is only ever cut into pieces, and never executed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.columns import find, no_such_column, variants

ORDERS = ("<", "<=", ">", ">=")
_SPELLINGS = {"=": "=", "==": "=", "!=": "!=", "≠": "!=", "≤": "<=", "≥": ">=", **{each: each for each in ORDERS}}
_MIRRORED = str.maketrans("<>", "><")
_NUMBER = r"[-+−]?(\d+\.?\d*|\.\d+)(e[-+−]?\d{1,3})?"
_QUOTED = r"""(?<!\w)(?:"[^"]*"|'[^']*'|`[^`]*`|“[^”]*”|‘[^’]*’)"""
# What these enclose is part of a name or a value: "a and b", sharpness[sigma=0.1], margin@loss=0.1.
_ENCLOSED = re.compile(rf"{_QUOTED}|\[[^\]]*\]|@\s*(?:loss|error)\s*=[\s\d.]", re.IGNORECASE)
_OPERATOR = r"[!~]*[<>=≤≥≠]+"
_HOW = (
    "write a column, one of < <= > >= = != and a value, in quotes for the shell, as in "
    "--where 'train_accuracy>0.95 and lr in (0.1, 0.01)'"
)


@dataclass(frozen=True)
class Value:
    text: str
    number: Decimal | None  # 0.95 for 95%, and 1 for true
    is_percent: bool


@dataclass(frozen=True)
class Comparison:
    column: str
    operator: str  # one of ORDERS, with one value; or else = (any of the values) or != (none of them)
    values: tuple[Value, ...]

    def __str__(self) -> str:
        if len(self.values) == 1:
            return f"{self.column} {self.operator} {self.values[0].text}"
        listed = ", ".join(value.text for value in self.values)
        return f"{self.column} {'in' if self.operator == '=' else 'not in'} ({listed})"


def parse(text: str, columns: Sequence[str]) -> list[Comparison]:
    """The comparisons that must all hold."""
    if not isinstance(text, str) or not text.strip():
        raise AnalysisError(f"--where needs a condition as text; {_HOW}.")
    if len(_cut(text, r"(?<=[\s)])or(?=[\s(])|\|")) > 1:
        raise AnalysisError(
            f"--where {text!r} has an 'or', and conditions can only be joined by 'and'; for several values of one "
            "column write 'lr in (0.1, 0.01)', and put quotes around a name or value that holds the word."
        )
    clauses = _cut(text, r"(?<=[\s)])and(?=[\s(]|$)|&&?")[::2]
    return [each for clause in clauses for each in _comparisons(_unbracketed(clause, "()"), columns, text)]


def _comparisons(clause: str, columns: Sequence[str], whole: str) -> Iterator[Comparison]:
    pieces = _cut(clause, _OPERATOR)
    if len(pieces) == 1:
        yield _membership(clause, columns, whole)
        return
    terms, operators = pieces[::2], [_SPELLINGS.get(each, "") for each in pieces[1::2]]
    if not all(terms) or not all(operators):
        raise _unreadable(whole)
    starts_with_number = _value(terms[0]).number is not None and not find(_unquoted(terms[0]), columns)
    if len(terms) == 2 and not starts_with_number:
        yield Comparison(_column(terms[0], columns), operators[0], (_value(terms[1]),))
    elif starts_with_number and (len(terms) == 2 or _is_range(operators)):  # 0.9 < x, or 0.9 < x < 1
        column = _column(terms[1], columns)
        yield Comparison(column, operators[0].translate(_MIRRORED), (_value(terms[0]),))
        if len(terms) == 3:
            yield Comparison(column, operators[1], (_value(terms[2]),))
    else:
        raise _unreadable(whole)


def _is_range(operators: list[str]) -> bool:
    return len(operators) == 2 and {each[0] for each in operators} in ({"<"}, {">"})


def _membership(clause: str, columns: Sequence[str], whole: str) -> Comparison:
    pieces = _cut(clause, r"\s(?:not\s+)?in\s*(?=[(\[{])")
    if len(pieces) != 3 or (inside := _unbracketed(pieces[2], "()", "[]", "{}")) == pieces[2]:
        raise _unreadable(whole)
    items = _cut(inside.removesuffix(","), ",")[::2]
    if not all(items):
        raise _unreadable(whole)
    operator = "=" if pieces[1].lower() == "in" else "!="
    return Comparison(_column(pieces[0], columns), operator, tuple(map(_value, items)))


def _cut(text: str, separator: str) -> list[str]:
    """The pieces, with the separators between them. None is sought within quotes or within a name's brackets."""
    masked = _ENCLOSED.sub(lambda found: found[0][0] + "_" * (len(found[0]) - 2) + found[0][-1], text)
    places = [0, *(end for found in re.finditer(separator, masked, re.IGNORECASE) for end in found.span()), len(text)]
    return [text[start:end].strip() for start, end in pairwise(places)]


def _unbracketed(text: str, *pairs: str) -> str:
    return text[1:-1].strip() if text[:1] + text[-1:] in pairs else text


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def _column(term: str, columns: Sequence[str]) -> str:
    name = _unquoted(term)
    if column := find(name, columns):
        return column
    if len(found := variants(name, columns)) > 1:
        raise AnalysisError(f"{name!r} in --where may be column {' or '.join(map(repr, found))}; spell it exactly.")
    if not found:
        raise no_such_column("--where", name, columns)
    return found[0]


def _value(term: str) -> Value:
    text = _unquoted(term).strip()
    digits = {"true": "1", "false": "0"}.get(text.lower(), text.removesuffix("%").rstrip())
    if not re.fullmatch(rf"{_NUMBER}|[-+−]?inf", digits, re.IGNORECASE):
        return Value(text, None, False)
    number = Decimal(digits.replace("−", "-"))
    return Value(text, number / 100, True) if text.endswith("%") else Value(text, number, False)


def _unreadable(text: str) -> AnalysisError:
    return AnalysisError(f"Cannot read --where {text!r}; {_HOW}.")
