"""A table as GitHub's Markdown."""

import re

from gensweep.analysis.output.tables.sheet import Sheet
from gensweep.analysis.wording import printable

# An underscore within a word is plain. The last three would make links of addresses.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")


def to_markdown(sheet: Sheet) -> str:
    rows = [
        map(_escaped, sheet.header),
        ("---:" if numeric else "---" for numeric in sheet.numeric),
        *((_escaped(cell.text) for cell in row) for row in sheet.rows),
    ]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    # On the title's line, a name at the start of the sentence cannot begin a list.
    return f"**{_escaped(sheet.title.strip())}.** {_escaped(sheet.sentence)}\n\n{table}"


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(text))
