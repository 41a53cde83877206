"""A result at a glance: a heading, the table of limits, and notes. For a terminal or a notebook."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit._utils.labels import printable
from tightfit.reporting import digits

#: A table as text: its header, and then its rows.
Rows = list[list[str]]
LINE_WIDTH = 100


def limit_rows(
    names: Sequence[str],
    values: Sequence[str] | Floats,
    risk: float,
    probable: tuple[Floats, Floats],
    guaranteed: tuple[Floats, Floats],
) -> Rows:
    """The table of joint limits, rounded outward. A box that says nothing is left out.

    Args:
        names: one for each row.
        values: numbers, or text that is printed as it is.
        risk: that of the probable box; 0 if there is none.
        probable, guaranteed: the lower and the upper limits of each box.
    """
    boxes = {}
    if risk:
        boxes[f"joint {digits.percent(risk)}"] = probable
    if np.isfinite(guaranteed).any():
        boxes["guaranteed"] = guaranteed
    return digits.limit_rows(names, values, boxes)


@dataclass(frozen=True)
class Summary:
    """The lines of a heading, a table, and sentences to go under it."""

    heading: Sequence[str]
    rows: Rows
    sentences: Sequence[str] = ()

    def text(self) -> str:
        """For a terminal. Control characters in the user's words are written out."""
        heading = [printable(line) for part in self.heading for line in part.split("\n")]
        table = digits.aligned([[printable(cell) for cell in row] for row in self.rows])
        paragraphs = [textwrap.fill(printable(sentence), LINE_WIDTH) for sentence in self.sentences]
        return "\n".join([*heading, "", *table, "", *paragraphs]).rstrip("\n")

    def html(self) -> str:
        """For a notebook."""
        from tightfit.reporting.templates import rendered

        return rendered("fragment.html", heading="\n".join(self.heading), rows=self.rows, sentences=self.sentences)
