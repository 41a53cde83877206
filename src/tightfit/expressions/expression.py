"""An expression that has been read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from tightfit.expressions.graph import Node, in_order
from tightfit.expressions.reader import Reader
from tightfit.expressions.syntax import parsed, shortened


@dataclass(frozen=True, eq=False)
class Expression:
    """The text that a user wrote, and its graph.

    >>> Expression.parse("a * exp(-t / `time constant`) + pi").names
    ('a', 't', 'time constant')
    """

    text: str
    root: Node

    @classmethod
    def parse(cls, text: str, what: str = "The expression") -> Self:
        """Read an expression, or raise an `InputError` that begins with `what`."""
        return cls(text, Reader(what).read(parsed(text, what)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns and parameters, in the order of their first use."""
        return tuple(dict.fromkeys(str(node.leaf) for node in in_order([self.root]) if node.operation == "name"))

    @property
    def has_text(self) -> bool:
        """Whether it compares something with quoted text."""
        return any(node.operation == "text" for node in in_order([self.root]))

    def __str__(self) -> str:
        return shortened(self.text)
