"""Names as a figure's labels: whole if two lines hold them, and never two alike."""

import re
from collections import Counter
from collections.abc import Iterable

from gensweep.analysis.output.figures.style import TEXT_SIZE, cut, literal, text_width
from gensweep.analysis.wording import printable

TWO_LINES = 17  # points, for a row whose label has two
_BREAK = re.compile(r"(?<=[_ ,/])|(?=\[)")
_KEPT_START = 6  # characters


def labels(names: Iterable[str], width: float, size: float = TEXT_SIZE, may_wrap: bool = True) -> list[str]:
    """Literal text for each name. Names that a cut in the middle would make alike lose their common start instead."""
    whole = list(map(printable, names))

    def fitted(name: str, room: float = width) -> str:
        return _wrapped(name, room, size) if may_wrap else cut(name, room, size)

    # They are compared in less room, since a letter or two beside the cut do not tell names apart.
    first = [fitted(name, 0.8 * width) if "…" in fitted(name) else name for name in whole]
    second = [
        fitted(_from_difference(name, [other for other, theirs in zip(whole, first, strict=True) if theirs == text]))
        for name, text in zip(whole, first, strict=True)
    ]
    counts = Counter(second)
    last = [
        fitted(f"{place}: {whole[place - 1]}") if counts[text] > 1 else text for place, text in enumerate(second, 1)
    ]
    return ["\n".join(map(literal, text.split("\n"))) for text in last]


def _wrapped(name: str, width: float, size: float) -> str:
    """On one line or two, broken before a bracket or between words if that loses nothing."""
    if text_width(name, size) <= width:
        return name
    for pattern in (r"\[", _BREAK, "."):
        for found in reversed(list(re.finditer(pattern, name))):
            lines = name[: found.start()].rstrip(), name[found.start() :]
            if all(text_width(line, size) <= width for line in lines):
                return "\n".join(lines)
    most = range(int(width / size / 0.42), 0, -1)
    start = next((name[:keep] for keep in most if text_width(f"{name[:keep]}…", size) <= width), "")
    end = next((name[-keep:] for keep in most if text_width(name[-keep:], size) <= width), "")
    return f"{start}…\n{end}"


def _from_difference(name: str, alike: list[str]) -> str:
    """The name's first letters, and then all from the word in which those alike begin to differ."""
    if len(alike) == 1:
        return name
    shared = next((place for place, each in enumerate(zip(*alike, strict=False)) if len(set(each)) > 1), 0)
    word = [found.start() for found in _BREAK.finditer(name[:shared]) if shared - found.start() <= _KEPT_START]
    start = word[-1] if word else shared
    return f"{name[:_KEPT_START]}…{name[start:]}" if start > _KEPT_START else name
