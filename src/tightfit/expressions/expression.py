"""An expression that has been read."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import permutations
from typing import Self

from tightfit.expressions.graph import Node, Schedule
from tightfit.expressions.reader import Reader
from tightfit.expressions.syntax import parsed, shortened

#: A whole date, perhaps with a time. "2025-03" and "2025-03-01-B" are labels.
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d?:\d\d.*)?")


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

    def compared_values(self, operations: Collection[str]) -> list[tuple[str, str | Fraction]]:
        """Each name that one of these comparisons sets against quoted text or a written number, with that value."""
        steps = self.schedule.steps
        found = []
        for step in steps:
            if step.operation in operations:
                for name, value in permutations(steps[k] for k in step.operands):
                    if (
                        name.operation == "name"
                        and value.operation != "name"
                        and isinstance(value.leaf, str | Fraction)
                    ):
                        found.append((str(name.leaf), value.leaf))
        return found

    @property
    def worded(self) -> set[str]:
        """The names whose cells must be kept as text, since it tests them for being equal to quoted text.

        A column that is compared with a date, or put in order, is read for its meaning: dates do not sort as text.
        """
        texts = [(name, value) for name, value in self.compared_values(["equal"]) if isinstance(value, str)]
        dated = {name for name, text in texts if _DATE.fullmatch(text)}
        ordered = {name for name, value in self.compared_values(["less", "less_equal"]) if isinstance(value, str)}
        return {name for name, _ in texts} - dated - ordered

    def __str__(self) -> str:
        return shortened(self.text)
