"""A table as a booktabs tabular, in ASCII, so that pdflatex needs no other package."""

import unicodedata
from functools import cache

from gensweep.analysis.output.tables.table import MARK, Cell, Table
from gensweep.analysis.wording import printable

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_MATHS = {
    **dict(zip("αβγδεζηθικλμνξπρστφχψω", _GREEK.split(), strict=True)),
    **{"Δ": "Delta", "Σ": "Sigma", "×": "times", "±": "pm", "≤": "leq", "≥": "geq", "·": "cdot", "~": "sim"},
    **{"≈": "approx", "√": "surd", "∞": "infty", "→": "rightarrow", "‖": "|", "ℓ": "ell", "µ": "mu"},
}
_SPELT = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*'"},  # or they are arguments of \\, or ligatures
    **{character: f"$\\{name}$" for character, name in _MATHS.items()},
    **{
        "\\": r"\textbackslash{}",
        "^": r"\^{}",
        "<": "$<$",
        ">": "$>$",
        "|": "$|$",
        "`": r"\`{}",
        '"': r"\texttt{\char34}",
    },
    **{"-": "-{}", "−": "$-$", "–": "--", "—": "---", "…": r"\ldots{}", "’": "{'}", "²": "$^2$", "ß": r"\ss{}"},
    **{"“": "``", "”": "''", MARK: r"$^\dagger$"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def to_latex(table: Table) -> str:
    lines = [
        preamble(f"{table.title}. {table.sentence}"),
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric) or 'l'}}}",
        r"\toprule",
        " & ".join(map(escaped, table.header)) + r" \\",
        r"\midrule",
        *map(_row, table.rows),
        *([r"\midrule", *map(_row, table.foot)] if table.foot else []),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def preamble(caption: str) -> str:
    return f"% {escaped(caption)}\n% Needs \\usepackage{{booktabs}}."


def _row(row: list[Cell]) -> str:
    return " & ".join(map(typeset, row)) + r" \\"


def typeset(cell: Cell) -> str:
    text = escaped(cell.unmarked.replace("-", "−") if cell.has_signs else cell.text)
    if cell.is_marked:  # the mark hangs, so that digits align
        text += rf"\rlap{{{escaped(MARK)}}}"
    return rf"\textbf{{{text}}}" if cell.bold else text


def escaped(text: str) -> str:
    return "".join(map(_spelt, unicodedata.normalize("NFC", printable(text))))


@cache
def _spelt(character: str) -> str:
    if character in _SPELT or character.isascii():
        return _SPELT.get(character, character)
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"
