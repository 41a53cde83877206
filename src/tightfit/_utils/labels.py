"""How rows and users' words appear in messages."""

import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tightfit._utils.checks import MOST_LISTED, listed
from tightfit.errors import TightfitError


def labelled(labels: Any, rows: Iterable[Any]) -> list[Hashable]:
    """The labels of some rows, as plain values."""
    return [_plain(labels[int(row)]) for row in rows]


def _plain(label: Any) -> Hashable:
    if isinstance(label, tuple):
        return tuple(map(_plain, label))
    return label.item() if isinstance(label, np.generic) else label


def phrase(labels: Any, rows: Iterable[Any], *, total: int | None = None) -> str:
    """Some rows as a message names them: by their lines, if they came from a file. They may be the first of `total`."""
    rows = list(rows)
    names = [printable(str(label)) for label in labelled(labels, rows[:MOST_LISTED])]
    noun = "line" if getattr(labels, "names", [None])[-1] == "line" else "row"
    plural = "s" if len(rows) > 1 else ""
    return f"{noun}{plural} {listed(names, total=total or len(rows))}"


@contextmanager
def naming(output: str) -> Iterator[None]:
    """An error that is raised within begins with the name of the output that it is about."""
    try:
        yield
    except TightfitError as error:
        error.args = (f"{printable(output)}: {error}", *error.args[1:])
        raise


def folded(label: str) -> str:
    """A label without its letter case and blanks. Two labels that differ only in those are nearly always a typo."""
    return "".join(unicodedata.normalize("NFC", label).casefold().split())


def printable(text: str) -> str:
    """The text with control characters written out, so that a terminal shows them and does not obey them."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
