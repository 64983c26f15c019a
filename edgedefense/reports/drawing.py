"""The look that all of matplotlib's drawings share."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#777777", "#F0E442"]
_STYLE: Any = {
    "text.parse_math": False,  # a name with dollar signs stays text
    "axes.prop_cycle": cycler(color=[*COLOURS, "#000000", "#8C564B", "#BBBBBB"]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E4E4E4",
    "font.size": 9,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "svg.hashsalt": "",
}


def drawn_as(kind: str) -> Callable[[Callable[..., Figure]], Callable[..., bytes]]:
    """Turns a function that makes a figure into one that returns an "svg" or a "png" file."""

    def decorate(draw: Callable[..., Figure]) -> Callable[..., bytes]:
        @wraps(draw)
        def encoded(*arguments: Any) -> bytes:
            file = io.BytesIO()
            with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph")  # the page's tables spell such names
                draw(*arguments).savefig(file, format=kind, dpi=110, metadata={"Date": None})
            return file.getvalue()

        return encoded

    return decorate


def label(text: object, most: int = 40) -> str:
    """Printable, short, and not taken for a hidden legend entry."""
    letters = "".join(c if c.isprintable() else "?" for c in str(text))
    letters = letters if len(letters) <= most else f"{letters[: most - 1]}\u2026"
    return f" {letters}" if letters.startswith("_") else letters
