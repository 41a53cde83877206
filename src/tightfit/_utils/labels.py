"""How rows and users' words appear in messages."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from tightfit._utils.checks import listed


def labelled(labels: Any, rows: Iterable[Any]) -> list[Hashable]:
    """The labels of some rows, as plain values."""
    chosen = [labels[int(row)] for row in rows]
    return [label.item() if isinstance(label, np.generic) else label for label in chosen]


def phrase(labels: Any, rows: Iterable[Any]) -> str:
    """Some rows as a message names them: by their lines, if they came from a file."""
    chosen, noun = labelled(labels, rows), "line" if getattr(labels, "name", None) == "line" else "row"
    return f"{noun}{'s' if len(chosen) > 1 else ''} {listed([printable(str(label)) for label in chosen])}"


def printable(text: str) -> str:
    """The text with control characters written out, so that a terminal shows them and does not obey them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
