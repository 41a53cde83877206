"""Errors within limits: the set is a polytope, and the density on it is uniform."""

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.posteriors.base import nothing_to_draw
from tightfit.posteriors.linear import LinearPosterior
from tightfit.sampling.draws import Sampler
from tightfit.sampling.walk import Walk, uniform_on


class UniformPosterior(LinearPosterior):
    """For a likelihood that is flat within its limits."""

    convex = True
    uniform = True
    flat_sided = True
    closed = True

    def sampler(self, rng: np.random.Generator) -> Sampler:
        polytope = self.consistent.polytope
        if polytope.region is None:
            raise nothing_to_draw()
        return self.tested(uniform_on(polytope.body, rng), rng, thinned=True)

    def exact_draws(self, sampler: Sampler, points: Floats) -> Floats:
        if isinstance(sampler, Walk):
            points = points[sampler.well_inside(points)]
        return super().exact_draws(sampler, points)
