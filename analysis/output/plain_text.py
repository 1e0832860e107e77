"""Sentences and tables for a terminal of some width, in which no name is broken and no number is cut."""

from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from gensweep.analysis.output.tables.table import MARK, Cell, Table
from gensweep.analysis.wording import printable

_GLUE = "\N{NO-BREAK SPACE}"  # `printable` leaves none in a text
_GAP = 2  # between columns; a number's mark hangs in it


def wrapped(sentence: str, width: int, names: Iterable[str] = (), indent: str = "") -> list[str]:
    """Lines that end at spaces, but not at those within `names`. A word that fits no line gets one of its own."""
    text = printable(sentence)
    for name in sorted(map(printable, names), key=len, reverse=True):
        text = text.replace(name, name.replace(" ", _GLUE))
    first, *words = text.split(" ")
    lines = [first]
    for word in words:
        if cell_len(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(indent + word)
    return [line.replace(_GLUE, " ") for line in lines]


def laid_out(table: Table, width: int) -> Iterator[Text]:
    """The table's lines. Its first column holds names. Columns that find no room follow as a table of their own."""
    rows = table.rows + table.foot
    sizes = {
        column: max(*map(cell_len, _two_lines(heading)), *(cell_len(_tight(row[column])) for row in rows))
        for column, heading in enumerate(table.header)
        if column
    }
    block: dict[int, int] = {}
    for column, size in sizes.items():
        if block and _room(table, block | {column: size}) > width:
            yield from _block(table, block, width)
            block = {}
        block[column] = size
    yield from _block(table, block, width)


def _room(table: Table, sizes: dict[int, int]) -> int:
    """What these columns take, with the mark that may hang after the last."""
    has_mark = any(row[max(sizes)].is_marked for row in table.rows)
    return sum(size + _GAP for size in sizes.values()) + has_mark


def _block(table: Table, sizes: dict[int, int], width: int) -> Iterator[Text]:
    numbers = _room(table, sizes)
    names = [cell_len(table.header[0]), *(cell_len(row[0].text) for row in table.rows + table.foot)]
    fitting = [size for size in names if size + numbers <= width]
    name_width = max(fitting) if 2 * len(fitting) > len(names) else 0  # if most must stand alone, all do
    rule = Text("─" * (name_width + numbers), "dim")

    def lines(row: Sequence[Cell]) -> Iterator[Text]:
        line = Text.assemble((row[0].text, _style(row[0])))
        if line.cell_len > name_width:  # it stands alone, with its numbers below
            yield line
            line = Text()
        end = name_width
        for column, size in sizes.items():
            end += _GAP + size
            text = _tight(row[column])
            line.append(" " * (end - cell_len(text) - line.cell_len))
            line.append(text + MARK if row[column].is_marked else text, _style(row[column]))
        line.rstrip()
        yield line

    above, below = zip(("", table.header[0]), *map(_two_lines, table.header[1:]), strict=True)
    if cell_len(below[0]) > name_width:
        yield Text(below[0])
        below = ("", *below[1:])
    for heading in (above, below):
        if any(heading[column] for column in sizes):
            yield from lines([Cell(words) for words in heading])
    for part in filter(None, (table.rows, table.foot)):
        yield rule
        for row in part:
            yield from lines(row)


def _two_lines(heading: str) -> tuple[str, str]:
    above, _, below = heading.rpartition(" ")
    return above, below


def _tight(cell: Cell) -> str:
    return cell.unmarked.replace(", ", ",")


def _style(cell: Cell) -> str:
    return "bold" if cell.bold else "dim" if cell.muted else ""
