"""A figure's files. The same figure gives the same bytes."""

import io
import re
import warnings
from xml.etree import ElementTree

import matplotlib as mpl
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from gensweep.analysis.output.figures.plot import Plot
from gensweep.analysis.output.figures.style import report_style
from gensweep.analysis.wording import printable

_ZOOM = 1.35  # type that suits a paper is too small on a screen
_IMAGE_DPI = 160  # of clouds of points
_SVG, _XLINK = "http://www.w3.org/2000/svg", "http://www.w3.org/1999/xlink"


def save(plot: Plot) -> tuple[bytes, list[str]]:
    """A PDF with a page for each colouring, and an SVG for each. Off the page, only the first has an SVG."""
    file, svgs = io.BytesIO(), list[str]()
    with warnings.catch_warnings(), report_style(), PdfPages(file, metadata={"CreationDate": None}) as pdf:
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # it is drawn as a box
        figure = plot.draw()
        for number, name in enumerate(plot.colourings):
            plot.colour(figure, name)
            pdf.savefig(figure, dpi=_IMAGE_DPI)
            if plot.on_page or number == 0:
                svgs.append(_to_svg(figure, plot.title, salt=f"{plot.name} {number}"))
    return file.getvalue(), svgs


def _to_svg(figure: Figure, title: str, salt: str) -> str:
    """To stand alone or among others in a page. A text's `label` shows under the pointer."""
    hints: dict[str | None, str] = {}
    for text in (text for axes in figure.axes for text in axes.texts if text.get_label()):
        text.set_gid(f"hint-{len(hints)}")
        hints[text.get_gid()] = printable(str(text.get_label()))
    file = io.BytesIO()
    with mpl.rc_context({"svg.hashsalt": salt}):  # the ids that are referred to are hashes
        figure.savefig(
            file, format="svg", dpi=_IMAGE_DPI, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    root = ElementTree.fromstring(file.getvalue())
    for element in list(root.iter()):
        _tidy(element)
        if element.tag in ("g", "image") and (hint := hints.get(element.attrib.pop("id", ""))):
            ElementTree.SubElement(element, "title").text = hint
    root.remove(root[0])  # a style sheet, which would apply to the whole page
    width, height = 72 * _ZOOM * figure.get_size_inches()
    root.attrib |= {"xmlns": _SVG, "xmlns:xlink": _XLINK, "width": f"{width:.0f}pt", "height": f"{height:.0f}pt"}
    root.attrib |= {"role": "img", "aria-label": printable(title), "stroke-linejoin": "round"}
    root.set("font-family", "DejaVu Sans, Verdana, sans-serif")  # a browser may lack the first
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _tidy(element: ElementTree.Element) -> None:
    """Spell its names as HTML needs them, and drop the indentation and the digits that no one can see."""
    element.tag, element.tail = element.tag.removeprefix(f"{{{_SVG}}}"), None
    if len(element):
        element.text = None
    if target := element.attrib.pop(f"{{{_XLINK}}}href", None):
        element.set("xlink:href", target)
    if element.tag == "text":
        element.set("style", element.get("style", "").replace(" font-family: 'DejaVu Sans';", ""))
    if element.get("transform", "").startswith("rotate(-0 "):
        del element.attrib["transform"]
    for name in element.attrib.keys() & {"d", "x", "y"}:
        element.set(name, " ".join(re.sub(r"(\.\d\d)\d+", r"\1", element.attrib[name]).split()))
