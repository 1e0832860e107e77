"""The HTML templates, in which users' text stays text."""

from functools import cache
from html import escape

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from gensweep.analysis.output.tables.table import MARK, Cell
from gensweep.analysis.wording import printable


@cache
def template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("gensweep.analysis.output"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"as_rows": _as_rows, "as_text": _as_text}
    return environment.get_template(name)


def _as_rows(rows: list[list[Cell]], numeric: list[bool]) -> Markup:
    """A loop in the template takes seconds over thousands of runs."""
    tags = [("<td>", '<td class="muted">') if right else ('<td class="text">',) * 2 for right in numeric]
    lines = []
    for row in rows:
        cells = [tag[cell.muted] + _content(cell) for tag, cell in zip(tags, row, strict=True)]
        if cells:  # Where room is short, a long name goes on in the next line.
            cells[0] = cells[0].replace("_", "_<wbr>").replace("[", "<wbr>[")
        lines.append(f"<tr>{''.join(cells)}</tr>\n")
    return Markup("".join(lines))


def _as_text(cell: Cell) -> Markup:
    return Markup(_content(cell))


def _content(cell: Cell) -> str:
    text = escape(cell.unmarked.replace("-", "−") if cell.has_signs else cell.text)
    if cell.is_marked:  # the mark hangs, so that digits align
        text += f'<span style="display: inline-block; width: 0">{MARK}</span>'
    return f"<b>{text}</b>" if cell.bold else text
