"""What all the pictures share."""

from typing import Any

PROBABLE = "#1f6fb2"
GUARANTEED = "#d9822b"


def axes(ax: Any) -> Any:
    """The given axes, or new ones."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]
