"""The options of a linear model that `Problem` takes as they are."""

import copy
from dataclasses import dataclass
from typing import Any, Self

from tightfit._utils import checks
from tightfit._utils.fields import Fields


def _pair_to_plain(pair: Any, name: str) -> list[Any]:
    parts = checks.pair(pair, name, "of numbers or arrays")
    return [None if part is None else checks.numeric(part, name)[()] for part in parts]


@dataclass(frozen=True)
class Options:
    """Prior limits and the number of outliers, as the user stated them."""

    bounds: Any = None
    constraints: Any = None
    outliers: int = 0

    @classmethod
    def checked(cls, bounds: Any, constraints: Any, outliers: int) -> Self:
        """With copies of the limits. They are checked when they meet the parameters' names."""
        return cls(copy.deepcopy(bounds), copy.deepcopy(constraints), checks.whole(outliers, "outliers"))

    def to_plain(self) -> dict[str, Any]:
        """For a saved file: pairs become lists."""
        bounds = self.bounds
        if hasattr(bounds, "items"):
            bounds = {str(name): _pair_to_plain(pair, "bounds") for name, pair in bounds.items()}
        elif bounds is not None:
            bounds = _pair_to_plain(bounds, "bounds")
        constraints = None if self.constraints is None else _pair_to_plain(self.constraints, "constraints")
        return {"bounds": bounds, "constraints": constraints, "outliers": self.outliers}

    @classmethod
    def from_plain(cls, fields: Fields) -> Self:
        """The options that `to_plain` described."""
        return cls(fields["bounds"], fields["constraints"], fields.whole("outliers"))
