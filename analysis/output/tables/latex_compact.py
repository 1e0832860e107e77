"""The compact table in LaTeX, with its key, set to fit one column of a two-column page."""

import re

from gensweep.analysis.output.tables.latex import escaped, preamble, typeset
from gensweep.analysis.output.tables.scores import HEADINGS
from gensweep.analysis.output.tables.table import Cell, Table

_SHORTER = {HEADINGS["granulated_tau"]: "gran. τ"}
_PIECE = re.compile(r"(?:[^\W_]|\.(?=\d))+|.", re.DOTALL)  # a word, a number or any other character
_LONGEST_PIECE = 10  # in small letters: what the names' column still holds


def to_compact_latex(table: Table) -> str:
    above, below = (" & ".join(map(_centred, line)) for line in zip(*map(_two_lines, table.header[1:]), strict=True))
    longest = [max(column, key=_length) for column in list(zip(*table.rows, *table.foot, strict=True))[1:]]
    widest = [" & ".join(_number(cell._replace(bold=bold)) for cell in longest) for bold in (False, True)]
    numbers = "r" * (len(table.header) - 1)
    # A rule under each heading, or those of two lines would be read across.
    trims = ["r{4pt}", "r{2pt}", *["l{2pt}r{2pt}"] * (len(table.header) - 2)]
    trims[-1] = trims[-1].replace("r{2pt}", "")
    rules = "".join(rf"\cmidrule({trim}){{{column}-{column}}}" for column, trim in enumerate(trims, 1))
    shortened = [f"“{_SHORTER[name]}” is {name}." for name in table.header if name in _SHORTER]
    lines = [
        preamble(table.title),
        r"\begingroup\ifdim\linewidth<3.2in\fontsize{7}{8.6}\else\fontsize{8}{9.6}\fi\selectfont",
        r"\setlength{\tabcolsep}{4pt}% room for a dagger, which hangs",
        r"\def\textbf#1{{\fontseries{b}\selectfont#1}}% not the extended bold, which takes more room",
        "% The table fills the line, up to 4 inches. The names get what the widest numbers leave.",
        r"\edef\fullwidth{\the\dimexpr\ifdim\linewidth>4in 4in\else\linewidth\fi\relax}%",
        rf"\sbox0{{\begin{{tabular}}{{{numbers}}}" + r" \\ ".join([above, below, *widest]) + r"\end{tabular}}%",
        r"\edef\namewidth{\the\dimexpr\fullwidth-\wd0\relax}%",
        r"\def\name{\raggedright\hangindent0.6em\relax}%",
        rf"\noindent\begin{{tabular}}{{@{{}}p{{\namewidth}}@{{\hspace{{\tabcolsep}}}}{numbers}}}",
        r"\toprule",
        rf" & {above} \\",
        rf"{escaped(table.header[0])} & {below} \\",
        rules,
        *map(_row, table.rows),
        *([r"\midrule", *map(_row, table.foot)] if table.foot else []),
        r"\bottomrule\addlinespace[2pt]",
        rf"\multicolumn{{{len(table.header)}}}{{@{{}}p{{\dimexpr\fullwidth-1pt}}@{{}}}}{{\raggedright",
        _note(" ".join([table.sentence, *shortened])) + "}",
        r"\end{tabular}\endgroup",
    ]
    return "\n".join(lines) + "\n"


def _two_lines(heading: str) -> tuple[str, str]:
    above, _, below = _SHORTER.get(heading, heading).rpartition(" ")
    return above, below


def _centred(heading: str) -> str:
    return rf"\multicolumn{{1}}{{c}}{{{escaped(heading)}}}"


def _length(cell: Cell) -> tuple[bool, int]:
    return cell.is_number, len(cell.unmarked)


def _number(cell: Cell) -> str:
    """With a minus sign as wide as a digit, and a thin space in an interval."""
    return typeset(cell).replace("$-$", "--").replace(", ", r",\,")


def _row(row: list[Cell]) -> str:
    name = _breakable(row[0].text)
    cells = [rf"\name \textbf{{{name}}}" if row[0].bold else rf"\name {name}", *map(_number, row[1:])]
    return " & ".join(cells) + r" \\"


def _note(sentence: str) -> str:
    return " ".join(_breakable(word) if len(word) > 2 * _LONGEST_PIECE else escaped(word) for word in sentence.split())


def _breakable(name: str) -> str:
    """The name, free to go on in the next line after an underscore or the like, and within a long word if it must."""
    parts = []
    for piece in _PIECE.findall(name):
        if len(piece) + sum(letter.isupper() for letter in piece) > _LONGEST_PIECE or not piece.isascii():
            parts += [escaped(letter) + r"\penalty5000{}" for letter in piece]
        elif piece == "=":  # rather before the bracket
            parts.append(r"=\penalty500{}")
        elif piece in "[(":
            parts.append(r"\allowbreak{}" + escaped(piece))
        elif piece[-1].isalnum() or piece in " ])":
            parts.append(escaped(piece))
        else:
            parts.append(escaped(piece) + r"\allowbreak{}")
    return "".join(parts)
