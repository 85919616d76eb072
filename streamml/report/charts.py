"""Charts by matplotlib, as inline SVG. Users' text stays out of them, in legends and tables of HTML."""

import io
import re
import threading
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from streamml.report.page import Html, join

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#8a94a3"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "streamml",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#edf0f3",
    "lines.linewidth": 1.4,
}
_drawing = threading.Lock()  # matplotlib's settings are global


def colour(place: int) -> str:
    return _COLOURS[place % len(_COLOURS)]


def legend(names: Iterable[str]) -> Html:
    """Each name beside `colour` of its place."""
    keys = (
        f'<span><i style="background:{colour(at)}"></i>{join(name)}</span>' for at, name in enumerate(names)
    )
    return Html(f'<div class="legend">{"".join(keys)}</div>')


def chart(
    description: str, xlabel: str, ylabel: str, draw: Callable[[Any], object], wide: bool = False
) -> Html:
    """A captioned figure; `draw` is given its Axes. Three fit side by side, or one wide one."""
    with _drawing, matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(10.4, 2.7) if wide else (3.3, 2.9), layout="constrained")
        axes = figure.add_subplot(xlabel=xlabel, ylabel=ylabel)
        draw(axes)
        drawn = io.StringIO()
        FigureCanvasSVG(figure).print_figure(drawn, format="svg", metadata=dict.fromkeys(_METADATA))
    svg = drawn.getvalue().partition("<svg")[2]
    # Ids must be unique in the page, and every chart has its own "figure_1".
    suffix = f"-{zlib.crc32((description + svg).encode()):x}"
    svg = re.sub(r"<[^>]*>", lambda tag: _REFERENCE.sub(rf"\g<0>{suffix}", tag[0]), svg)
    caption = join(description)
    return Html(
        f'<figure><figcaption>{caption}</figcaption><svg role="img" aria-label="{caption}"{svg}</figure>'
    )


def count_rows_along(axes: Any) -> None:
    """Label the x axis as 250k, 1.5M and so on."""
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.set_xlim(left=0)


_METADATA = ("Creator", "Date", "Format", "Type")
_REFERENCE = re.compile(r'(?: id="|href="#|url\(#)[\w.-]+')
