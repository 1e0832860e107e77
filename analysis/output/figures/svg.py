"""A drawing as SVG, to stand alone or in the page."""

from html import escape

import numpy as np

from gensweep.analysis.output.figures.drawing import Area, Box, Dots, Drawing, Lines, Mark
from gensweep.analysis.wording import printable


def to_svg(drawing: Drawing) -> str:
    """Only the first layer shows, until the page's style table chooses another."""
    size = f'width="{drawing.width:.0f}pt" height="{drawing.height:.0f}pt"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {drawing.width:.0f} {drawing.height:.0f}" {size} '
        f'role="img" aria-label="{_text(drawing.title)}" font-family="DejaVu Sans,Verdana,sans-serif" '
        'stroke-linecap="round" stroke-linejoin="round"><rect width="100%" height="100%" fill="#fff"/>',
        *map(_element, drawing.marks),
    ]
    for number, marks in enumerate(drawing.layers.values()):
        parts += [f'<g class="layer-{number}" display="{"none" if number else "inline"}">', *map(_element, marks)]
        parts.append("</g>")
    return "\n".join([*parts, "</svg>\n"])


def _element(mark: Mark) -> str:
    if isinstance(mark, Box):
        place = f'x="{mark.x:.1f}" y="{mark.y:.1f}" width="{mark.width:.1f}" height="{mark.height:.1f}"'
        return f'<rect {place} fill="{mark.colour}">{mark.hint and f"<title>{_text(mark.hint)}</title>"}</rect>'
    if isinstance(mark, Lines):
        return _stroke("".join(f"M{_each('%.1f %.1f ', path)}" for path in mark.paths), mark, mark.width)
    if isinstance(mark, Area):
        return f'<path d="M{_each("%.1f %.1f ", mark.outline)}z" fill="{mark.colour}" opacity="{mark.opacity:g}"/>'
    if isinstance(mark, Dots):  # a line of no length has round ends, and takes a third of the bytes of a circle
        return _stroke(_each("M%.1f %.1fh0", mark.points), mark, mark.diameter)
    style = f'font-size="{mark.size:g}" fill="{mark.colour}" text-anchor="{mark.anchor}"'
    if mark.bold:
        style += ' font-weight="bold"'
    if mark.angle:
        style += f' transform="rotate({-mark.angle:g} {mark.x:.1f} {mark.y:.1f})"'
    return f'<text x="{mark.x:.1f}" y="{mark.y:.1f}" {style}>{_text(mark.text)}</text>'


def _stroke(path: str, mark: Lines | Dots, width: float) -> str:
    return f'<path d="{path}" fill="none" stroke="{mark.colour}" stroke-width="{width:g}" opacity="{mark.opacity:g}"/>'


def _each(form: str, points: np.ndarray) -> str:
    return (form * len(points)) % tuple(points.ravel().tolist())


def _text(words: str) -> str:
    return escape(printable(words))
