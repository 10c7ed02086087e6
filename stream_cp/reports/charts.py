"""The look that all charts share, and their way into a page."""

import base64
import io
import warnings
from collections.abc import Callable

from matplotlib import style
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from stream_cp.reports.terminal import printable

INK, MUTED, FAINT = "#1c2430", "#667085", "#e6e9ee"
BLUE, ORANGE, RED, GREEN = "#1763c6", "#e08a1e", "#c8321f", "#17805a"
PALE_ORANGE = "#f2b45f"

_WIDTH = 10.4
_LONGEST_NAME = 26
_STYLE = {
    # Names come from users, so dollar signs are not mathematics.
    "text.parse_math": False,
    # Text stays text, which the browser can draw in any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "stream-cp",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10,
    "text.color": INK,
    "axes.edgecolor": "#b8bfca",
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 6,
    "ytick.major.pad": 6,
    "legend.frameon": False,
    "lines.linewidth": 1.7,
}


def picture(draw: Callable[[Figure], None]) -> str:
    """What `draw` puts on a figure as wide as the page, as a URL that holds the image itself."""
    svg = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure((_WIDTH, 4), layout="constrained")
        draw(figure)
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def short(name: str) -> str:
    """A user's name for something, cut in the middle, since long names often differ only at one end."""
    text, half = printable(name), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"


def in_percent(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
