"""A table as a booktabs tabular, in ASCII, so that pdflatex needs no other package."""

import unicodedata
from functools import cache

from gensweep.analysis.output.tables.table import Cell, Table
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
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def to_latex(table: Table) -> str:
    lines = [
        f"% {_escaped(table.title)}. {_escaped(table.sentence)}",
        r"% Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric) or 'l'}}}",
        r"\toprule",
        " & ".join(map(_escaped, table.header)) + r" \\",
        r"\midrule",
        *(" & ".join(map(_cell, row)) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _cell(cell: Cell) -> str:
    return _escaped(cell.text.replace("-", "−") if cell.is_number and "e" not in cell.text else cell.text)


def _escaped(text: str) -> str:
    return "".join(map(_spelt, unicodedata.normalize("NFC", printable(text))))


@cache
def _spelt(character: str) -> str:
    if character in _SPELT or character.isascii():
        return _SPELT.get(character, character)
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"
