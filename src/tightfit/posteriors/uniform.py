"""Errors within limits: the set is a polytope, and the density on it is uniform."""

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.goodness import mismatch, require_law
from tightfit.noise import Bounded, Noise, Uniform
from tightfit.observations.readings import Readings, rows_to_test
from tightfit.posteriors.base import nothing_to_draw
from tightfit.posteriors.linear import LinearPosterior
from tightfit.sampling.draws import Sampler
from tightfit.sampling.walk import Walk, uniform_on


class UniformPosterior(LinearPosterior):
    """For `Bounded`, `Uniform` and `Rounded`."""

    convex = uniform = flat_sided = closed = True

    def __init__(self, readings: Readings, noise: Noise) -> None:
        super().__init__(readings, noise)
        self.has_distribution = not isinstance(noise, Bounded)

    def new_errors(self, params: Floats, rng: np.random.Generator) -> Floats:
        return rng.uniform(-1, 1, len(params))

    def sampler(self, rng: np.random.Generator) -> Sampler:
        if self.set._polytope.region is None:
            raise nothing_to_draw()
        sampler = uniform_on(self.set._polytope.body, rng)
        # Rounding needs no test: its likelihood is flat on the set whatever the residuals look like.
        if isinstance(self.noise, Uniform):
            self._test_law(sampler, rng)
        return sampler

    def _test_law(self, sampler: Sampler, rng: np.random.Generator) -> None:
        x = sampler.parameters(sampler.draw(1, thinned=True).points[0])
        rows = self.record[rows_to_test(self.readings, rng)]
        # Where the limits are no wider than the data's own rounding, the residual says nothing of the law.
        rows = rows[rows.high - rows.low > 200 * rows.around(x).rounding]
        require_law(
            mismatch((rows.y - rows.rows @ x - rows.low) / (rows.high - rows.low)),
            f"{self.noise}",
            "Learned(bound=...) keeps the guaranteed limits and takes the shape from the data; "
            "Bounded, or worst_case(), needs no law.",
        )

    def exact_draws(self, sampler: Sampler, points: Floats) -> Floats:
        if isinstance(sampler, Walk):
            points = points[sampler.well_inside(points)]
        return super().exact_draws(sampler, points)

    def notes(self) -> list[str]:
        if isinstance(self.noise, Bounded):
            return ["The errors have limits but no law, so all the limits are the guaranteed ones."]
        if isinstance(self.noise, Uniform):
            return ["The errors are taken to be independent and uniform; the residuals do not refute that."]
        return ["The only error is taken to be the rounding of each reading."]
