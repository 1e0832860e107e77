"""A table as GitHub's Markdown."""

import re

from gensweep.analysis.output.tables.table import Cell, Table
from gensweep.analysis.wording import printable

# An underscore within a word is plain. The last three would make links of addresses.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")


def to_markdown(table: Table) -> str:
    rows = [
        map(_escaped, table.header),
        ("---:" if numeric else "---" for numeric in table.numeric),
        *(map(_cell, row) for row in table.rows),
        *((_cell(cell, "*") for cell in row) for row in table.foot),  # in italics, as Markdown has no rule
    ]
    body = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    # On the title's line, a name at the start of the sentence cannot begin a list.
    return f"**{_escaped(table.title.strip())}.** {_escaped(table.sentence)}\n\n{body}"


def _cell(cell: Cell, emphasis: str = "") -> str:
    text, stars = _escaped(cell.text).strip(), "**" if cell.bold else emphasis
    return f"{stars}{text}{stars}" if text else ""


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(text))
