"""The likelihood of the default noise."""

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.base import Likelihood, Linearisation, OverDraws
from tightfit.likelihoods.learned.shape import Shape
from tightfit.solvers.squares import require_spare_rows

#: Residuals are cut to this many times the largest of the fit, so that their powers stay in range.
FARTHEST = 1e9


class LearnedLikelihood(Likelihood):
    """Errors about zero, whose size and shape come from the residuals of a fit."""

    is_stated = False
    learns_shape = True

    def learned(self, fit: Linearisation) -> "ShapeLikelihood":
        require_spare_rows(fit.count, fit.squares.rank)
        return ShapeLikelihood(self, Shape.learned(fit.basis, fit.residuals, fit.fitted, fit.floor))


class ShapeLikelihood(Likelihood):
    """The same, once they have been learned."""

    is_stated = False
    learns_shape = True

    def __init__(self, stated: LearnedLikelihood, shape: Shape) -> None:
        super().__init__(stated.name, stated.count, limits=(stated.low, stated.high))
        self.shape = shape

    def log_density(self, standardised: Floats) -> Floats:
        return self.shape.likelihood((standardised / self.shape.unit).clip(-FARTHEST, FARTHEST))

    def new_errors(self, count: int, rng: np.random.Generator, over_draws: OverDraws) -> Floats:
        return self.shape.new_errors(count, rng)

    def notes(self) -> list[str]:
        if not self.is_bounded:
            return [self.shape.words]
        return [
            f"{self.shape.words} That size is in units of the bound.",
            "The guaranteed limits rest on the stated bound alone.",
        ]
