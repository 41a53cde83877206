"""An expression that has been read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from tightfit.expressions.graph import Node, Schedule
from tightfit.expressions.reader import Reader
from tightfit.expressions.syntax import parsed, shortened


@dataclass(frozen=True, eq=False)
class Expression:
    """The text that a user wrote, and its graph.

    >>> from tightfit.expressions.expression import Expression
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
    def schedule(self) -> Schedule:
        """The steps that compute it."""
        return Schedule([self.root])

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns and parameters, in the order of their first use."""
        return tuple(str(step.leaf) for step in self.schedule.steps if step.operation == "name")

    @property
    def has_text(self) -> bool:
        """Whether it compares something with quoted text."""
        return any(step.operation == "text" for step in self.schedule.steps)

    @property
    def worded(self) -> set[str]:
        """The names that it tests for being equal to quoted text."""
        steps = self.schedule.steps
        names = set()
        for step in steps:
            sides = {steps[k].operation: str(steps[k].leaf) for k in step.operands}
            if step.operation == "equal" and sides.keys() == {"name", "text"}:
                names.add(sides["name"])
        return names

    def __str__(self) -> str:
        return shortened(self.text)
