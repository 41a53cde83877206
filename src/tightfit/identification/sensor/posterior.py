"""What the readings say about the parameters when the errors are at the sensor."""

from dataclasses import replace

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Ints
from tightfit.noise import Noise
from tightfit.observations.forward import Matrix
from tightfit.observations.readings import Readings
from tightfit.posteriors.feasible.polytope import ConsistencySet, OpenSet
from tightfit.posteriors.posterior import Posterior
from tightfit.problem import Inference
from tightfit.solvers.strips import Strips


class _OuterSet(ConsistencySet):
    """Strips that hold every possible plant. `best` agrees with every reading, if any such parameters are known."""

    def __init__(self, prior: Readings, strips: Strips, best: Floats | None) -> None:
        super().__init__(replace(prior, model=Matrix(strips.rows), y=strips.y, labels=range(len(strips))), strips)
        self._best = best

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats]:
        """The polytope is an outer one, so the set is known to reach no farther than a point."""
        return np.zeros(len(target)), np.zeros(len(target))

    def inner_point(self) -> Floats:
        return super().inner_point() if self._best is None else self.retracted(self._best)

    def deciding(self) -> Ints:
        return np.empty(0, int)

    def with_wider_errors(self, factor: float) -> None:  # type: ignore[override]
        """Its strips are not the readings', so they say nothing of wider errors."""


class _PriorSet(_OuterSet, OpenSet):
    """The same where nothing but the prior limits is known to hold them."""

    def require_determined(self, target: Floats) -> None:
        """The model has seen to that."""


def outer_set(prior: Readings, outer: Strips | None, best: Floats | None) -> ConsistencySet:
    """The set that gives the guarantee.

    Args:
        prior: the prior limits and the names.
        outer: strips that hold every possible plant; None if nothing but the prior limits is known to.
        best: parameters that agree with every reading, if any are known.
    """
    return _PriorSet(prior, Strips.none(prior.size), best) if outer is None else _OuterSet(prior, outer, best)


class SystemProblem(Inference):
    """The problem of a system whose parameters are not those of one linear regression.

    Attributes:
        noise: as it was stated; a tuple for several outputs.
    """

    def __init__(
        self, posterior: Posterior, names: tuple[str, ...], noise: Noise | tuple[Noise, ...], count: int
    ) -> None:
        super().__init__(posterior, names)
        self.noise = noise
        self._count = count

    def __repr__(self) -> str:
        readings = checks.counted(self._count, "reading")
        parameters = checks.counted(len(self.names), "parameter")
        return f"Problem({readings}, {parameters}, {self.noise})"
