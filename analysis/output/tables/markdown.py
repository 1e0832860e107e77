"""A table as GitHub's Markdown."""

import re

from gensweep.analysis.output.tables.table import Table
from gensweep.analysis.wording import printable

# An underscore within a word is plain. The last three would make links of addresses.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")


def to_markdown(table: Table) -> str:
    rows = [
        map(_escaped, table.header),
        ("---:" if numeric else "---" for numeric in table.numeric),
        *((_escaped(cell.text) for cell in row) for row in table.rows),
    ]
    body = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    # On the title's line, a name at the start of the sentence cannot begin a list.
    return f"**{_escaped(table.title.strip())}.** {_escaped(table.sentence)}\n\n{body}"


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(text))
