"""What all the pictures share."""

from collections.abc import Callable
from typing import Any

from tightfit._utils.labels import printable

#: Draws a figure on the matplotlib axes that it is given.
Draw = Callable[[Any], Any]

PROBABLE = "#1f6fb2"
GUARANTEED = "#d9822b"
VALUE = "#0d3556"
DATA = "#444444"
PALE = {PROBABLE: "#9cc3e4", GUARANTEED: "#f5d3ae"}
MARKED = "#c0262d"


def axes(ax: Any) -> Any:
    """The given axes, or new ones."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def plain(text: object) -> str:
    """A user's words, which matplotlib must take neither for mathematics nor for a label to hide."""
    words = printable(str(text)).replace("$", r"\$")
    return " " + words if words.startswith("_") else words


def legend(ax: Any) -> None:
    """Above the axes, where it hides no data, and away from the corner where a power of ten may stand."""
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, fontsize="small", borderaxespad=0.2)
