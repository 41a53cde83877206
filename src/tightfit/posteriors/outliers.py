"""The density of a linear model of which up to k rows may be wrong by any amount, and the others' errors are stated."""

from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.posteriors.annealing import annealed, around_bulk, facets_in_frame
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.posteriors.feasible.outliers import OutlierSet
from tightfit.posteriors.linear import LinearDensity
from tightfit.posteriors.measurement import Measurement
from tightfit.sampling.draws import Sampler
from tightfit.sampling.staircase import Staircase, StepDensity
from tightfit.sampling.walk import uniform_on
from tightfit.sets.polytope import Polytope
from tightfit.solvers.programmes import finite_sides
from tightfit.solvers.strips import accurate_residuals

#: A standardised residual that stays this far inside ±1 is sure to keep its limits, despite rounding.
SAFELY_INSIDE = 1e-6
#: With more parameters a polytope fills too little of its box for rejection sampling.
MOST_FOR_REJECTION = 6
#: Suspects are judged at this many draws, or at fewer if their residuals would be more numbers than this.
SUSPECT_DRAWS = 500
SUSPECT_NUMBERS = 2**22


class MixtureDensity(LinearDensity):
    """A mixture over every choice of the outliers."""

    def __init__(self, measurement: Measurement, region: ParameterSet) -> None:
        super().__init__(measurement, region)
        self.outliers = measurement.outliers
        #: The set, if the errors' limits close it.
        self.union = region if isinstance(region, OutlierSet) else None

    @property
    def is_log_concave(self) -> bool:
        return False

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return self.tested(self._untested(rng), rng)

    def _untested(self, rng: np.random.Generator) -> Sampler:
        likelihood = self.likelihood
        if likelihood.is_flat and self.set.as_polytope is not None:
            return uniform_on(self.set.as_polytope.body, rng)
        X, y = self.readings.standardised(likelihood)
        prior = self.readings.prior
        if likelihood.is_flat and self.union is not None and self.readings.size <= MOST_FOR_REJECTION:
            exact = self._by_rejection(self.union, X, y, rng)
            if exact is not None:
                return exact
        start = self._start(X, y)
        if likelihood.is_flat:
            near = self._may_break(X, y, *start.limits(np.eye(X.shape[1])))
            X = X[near]
            y = y[near]
        return annealed(
            X, y, likelihood.log_density, prior, start, rng, confined=self.union is not None, multimodal=True
        )

    def _by_rejection(self, union: OutlierSet, X: Floats, y: Floats, rng: np.random.Generator) -> Sampler | None:
        """Independent draws, if they are quick. A flat density falls by a step with each row that is broken."""
        boxes = union.nested_boxes()
        if boxes is None:
            return None
        residuals, _ = accurate_residuals(X, y, boxes.origin)
        rows = X @ boxes.basis
        near = self._may_break(rows, residuals, boxes.lower[-1], boxes.upper[-1])
        normals, offsets, _ = finite_sides(rows[near], residuals[near] - 1, residuals[near] + 1)
        broken = 2 * np.tri(self.outliers + 1, k=-1)  # residuals of which none, one, two and so on are outside ±1
        prior = facets_in_frame(self.readings.prior, boxes.origin, boxes.basis)
        sampler = Staircase(boxes, StepDensity(self.likelihood.log_density(broken), (normals, offsets), prior), rng)
        return sampler if sampler.is_quick else None

    def _start(self, X: Floats, y: Floats) -> Polytope:
        """A polytope that holds the whole set, or if that has no end, the bulk of the posterior."""
        if self.union is not None:
            return self.union.single or self.union.hull()
        return around_bulk(X, y, self.outliers, self.readings.prior)

    def _may_break(self, X: Floats, y: Floats, lower: Floats, upper: Floats) -> Bools:
        """The standardised rows that some point of a box breaks. Of the others only the number matters."""
        farthest = np.abs(y - X @ (lower + upper) / 2) + np.abs(X) @ (upper - lower) / 2
        near = farthest > 1 - SAFELY_INSIDE
        near[: self.outliers + 1] = True
        return near

    @cached_property
    def _suspects(self) -> Ints:
        sampler = self.sampler(np.random.default_rng(0))
        params = sampler.parameters(sampler.draw(SUSPECT_DRAWS, thinned=True).points)
        stride = 1 + len(params) * len(self.readings.y) // SUSPECT_NUMBERS
        return self.likelihood.suspects(self.residuals(params[::stride]))

    def suspects(self) -> Ints:
        return self._suspects
