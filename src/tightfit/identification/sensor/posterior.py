"""What the readings say about the parameters when the errors are at the sensor."""

import copy
from dataclasses import replace
from typing import Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.identification.sensor.distribution import Distribution
from tightfit.noise import Noise
from tightfit.observations.readings import Readings
from tightfit.posteriors.base import Posterior
from tightfit.posteriors.feasible.polytope import ConsistencySet
from tightfit.problem import Inference
from tightfit.sampling.draws import Draws, Sampler
from tightfit.sampling.spherical import Elliptical
from tightfit.sets.polytope import Polytope
from tightfit.solvers.strips import Strips

#: The parameters that stand for a curved posterior are chosen among about this many draws.
TYPICAL_DRAWS = 200


class _Parameters(Sampler):
    """Draws of the unknowns as draws of the parameters, which are `placing` @ (`origin` + a draw)."""

    def __init__(self, whole: Sampler, origin: Floats, placing: Floats) -> None:
        self.whole = whole
        self.origin = placing @ (origin + whole.origin)
        self.basis = placing @ whole.basis
        self.is_standardised = whole.is_standardised
        self.chains = whole.chains
        self.independent = whole.independent
        self.confinable = whole.confinable
        self.effort = whole.effort

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        return self.whole.draw(count, thinned=thinned)

    def beyond(self, normal: Floats, level: float, starts: Floats) -> Sampler:
        return self.whole.beyond(normal, level, starts)


class SensorPosterior(Posterior):
    """An outer polytope for the guarantee, and a distribution in which the initial states are integrated out.

    Args:
        prior: the prior limits and the names.
        outer: strips that hold every possible plant; None if nothing but the prior limits is known to.
        best: parameters that agree with every reading, if any are known.
        distribution: None if the errors have none.
        placing: the matrix that takes the distribution's own parameters to these, if some of these are fixed at zero.
    """

    def __init__(
        self,
        prior: Readings,
        outer: Strips | None,
        best: Floats | None,
        distribution: Distribution | None = None,
        placing: Floats | None = None,
    ) -> None:
        self._placing = np.eye(prior.size) if placing is None else placing
        self._is_bounded = outer is not None
        strips = Strips.none(prior.size) if outer is None else outer
        self._set = ConsistencySet(replace(prior, X=strips.rows, y=strips.y, labels=range(len(strips))), strips)
        self._prior = prior
        self._best = best
        self.set = self._set
        self.distribution = distribution
        self.has_distribution = distribution is not None
        self.convex = distribution is not None and distribution.is_convex

    def for_risk(self, risk: float) -> Self:
        same = copy.copy(self)
        same.distribution = self.distribution and self.distribution.for_risk(risk)
        return same

    @property
    def polytope(self) -> Polytope | None:
        return self._set.polytope if self._is_bounded else None

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        return self._set.limits(target) if self._is_bounded else self._set.open_limits(target)

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats]:
        """The polytope is an outer one, so the set is known to reach no farther than a point."""
        return np.zeros(len(target)), np.zeros(len(target))

    def inner_point(self) -> Floats:
        if self._best is not None:
            return self.within_set(self._best)
        return self._set.polytope.body.origin.clip(self._prior.lower, self._prior.upper)

    def within_set(self, params: Floats) -> Floats:
        if self.polytope is not None:
            inside = self._set.holds(np.atleast_2d(params)).reshape(*params.shape[:-1], 1)
            params = np.where(inside, params, self.polytope.retracted(params))
        return params.clip(self._prior.lower, self._prior.upper)

    def exact_draws(self, sampler: Sampler, points: Floats) -> Floats:
        return self.within_set(sampler.parameters(points))

    def representative(self, sampler: Sampler, points: Floats) -> Floats:
        assert self.distribution is not None
        if self.distribution.is_straight:
            return super().representative(sampler, points)
        assert isinstance(sampler, _Parameters)
        typical = self.distribution.typical(sampler.whole.parameters(points[:: 1 + len(points) // TYPICAL_DRAWS]))
        return self.within_set(self._from_unknowns() @ (self.distribution.origin + typical))

    def _from_unknowns(self) -> Floats:
        """The matrix that takes the distribution's unknowns to the parameters."""
        assert self.distribution is not None
        return np.pad(self._placing, ((0, 0), (0, len(self.distribution.origin) - self._placing.shape[1])))

    @property
    def elliptical(self) -> Elliptical | None:
        if self.distribution is None or (whole := self.distribution.elliptical) is None:
            return None
        placing = self._from_unknowns()
        return replace(whole, center=placing @ (self.distribution.origin + whole.center), root=placing @ whole.root)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        assert self.distribution is not None
        return _Parameters(self.distribution.sampler(rng), self.distribution.origin, self._from_unknowns())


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
