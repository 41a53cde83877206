"""What the methods may ask of a posterior: a set of parameters and a density on it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints, column_means
from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.sampling.draws import Sampler
from tightfit.sampling.spherical import Elliptical
from tightfit.sets.ellipsoid import Ellipsoid
from tightfit.sets.polytope import Polytope

#: How many of the draws nearest to the mean are tried, in search of one that is in the set.
NEAREST_DRAWS = 100


class Posterior(ABC):
    """All that the readings say about the parameters. `target` is a matrix with one quantity a row."""

    #: Whether the density is log-concave. Then the set is convex, and the mean lies in it.
    convex = False
    #: Whether the errors have a distribution. Without one there is only the worst case.
    has_distribution = True
    #: What users see as `problem.set`.
    set: ParameterSet
    #: Whether the density is uniform on the set.
    uniform = False
    #: Whether the set is also a polytope.
    flat_sided = False
    #: Whether hundreds of guaranteed limits can be afforded.
    cheap_limits = True

    def for_risk(self, risk: float) -> "Posterior":
        """The posterior to find limits from at this risk: itself, or a simpler one whose limits are no tighter."""
        return self

    @property
    def elliptical(self) -> Elliptical | None:
        """The distribution, if it has a closed form. Raises NoiseModelError as `sampler` does."""
        return None

    @property
    def polytope(self) -> Polytope | None:
        """The set, if it is a polytope."""
        return None

    @property
    def ellipsoid(self) -> Ellipsoid | None:
        """An ellipsoid that holds the set, if the set is one or part of one."""
        return None

    @abstractmethod
    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        """Guaranteed lower and upper limits, infinite where the errors have no bound.

        Raises InconsistentDataError if the set is empty, and UnboundedError if the readings do not
        determine the target.
        """

    @abstractmethod
    def sampler(self, rng: np.random.Generator) -> Sampler:
        """A source of draws, past its burn-in. Raises NoiseModelError if the residuals refute the noise model."""

    def require_determined(self, target: Floats) -> None:
        """Raise as `limits` would. A posterior whose limits are costly can check more cheaply."""
        self.limits(target)

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats] | None:
        """If `limits` may be well outside the set: limits that the set is known to reach."""
        return None

    def inner_point(self) -> Floats:
        """Parameters well inside the set, for errors that have no distribution."""
        raise NotImplementedError

    def new_errors(self, params: Floats, rng: np.random.Generator) -> Floats:
        """For each posterior draw (a row of `params`), the standardised error of a further reading."""
        raise InputError("This noise model does not say what the error of a further reading would be.")

    def source_errors(self, source: Likelihood, params: Floats, rng: np.random.Generator) -> Floats:
        """The same for one source of a further reading's error. What it does not state comes from this fit."""
        if source.is_stated:
            return source.new_errors(len(params), rng, _no_residuals)
        return self.new_errors(params, rng)

    @property
    def repeats_are_independent(self) -> bool:
        """Whether a mean of repeated readings reduces the errors that this fit learned."""
        return False

    def shared_draws(
        self, wanted: Mapping[str, Sequence[str]], sampler: Sampler, points: Floats, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """The standardised values of some shared errors at a sampler's points, by name.

        Each has a column for each of its `wanted` groups, which is NaN for a group that the fit did not have.
        """
        raise InputError("New readings cannot share errors with a fit of this kind.")

    def relative_sizes(self, values: Floats, inputs: Floats | None) -> Floats:
        """The factor on `new_errors` at rows where the model has these values, and these inputs if they are known."""
        return np.ones(len(values))

    def without(self, names: Sequence[str]) -> "Posterior | None":
        """The posterior that there would be without these shared errors, if it is cheap to make."""
        return None

    def exact_draws(self, sampler: Sampler, points: Floats) -> Floats:
        """The parameters at `points`, without the rare ones that single precision put outside the set."""
        return sampler.parameters(points)

    def tightened(self, target: Floats, lower: Floats, upper: Floats, reached: Bools) -> tuple[Floats, Floats]:
        """Limits of the part of the set that lies in a box, which hold the same mass as the box.

        `reached` marks the faces (lower in row 0, upper in row 1) that the set is known to touch.
        """
        return lower, upper

    def far_fits(self, sampler: Sampler, points: Floats, risk: float) -> Floats:
        """Parameters, one a row, that limits at this risk must hold though the draws at `points` may not show them."""
        return sampler.origin[None][:0]

    def rounding_bound(self, target: Floats) -> Floats:
        """How far each quantity may lie from the draws, where those leave out a thickness of rounding size."""
        return np.zeros(len(target))

    def within_set(self, params: Floats) -> Floats:
        """The parameters, or each row of them, moved into the set if the density reaches beyond it."""
        return params

    def representative(self, sampler: Sampler, points: Floats) -> Floats:
        """Parameters that agree with every reading: the mean of the draws, or else the draw nearest to it."""
        middle = np.zeros(points.shape[1]) if sampler.is_standardised else column_means(points)
        mean = self.within_set(sampler.parameters(middle))
        if self.convex or self.set.contains(mean):
            return mean
        nearest = np.argsort(((points - middle) ** 2).sum(axis=1))[:NEAREST_DRAWS]
        candidates = sampler.parameters(points[nearest])
        return candidates[np.argmax(self.set.contains(candidates))]

    def classical(self) -> tuple[Floats, Floats, int]:
        """For comparison: the least-squares fit, a root of its usual covariance, and its degrees of freedom."""
        raise InputError("This model has no least-squares fit.")

    def deciding(self) -> Ints:
        """The rows that the guaranteed limits of the parameters rest on, as far as that is known."""
        return np.empty(0, int)

    def suspects(self) -> Ints:
        """The rows that are probably outliers."""
        return np.empty(0, int)

    def notes(self) -> list[str]:
        """Sentences for a summary: what was assumed, checked or learned."""
        return []


def _no_residuals(function: object) -> Floats:
    raise AssertionError("an error that is stated in full needs no residuals")


def nothing_to_draw() -> InputError:
    """The error for a density that no parameter enters."""
    return InputError("The readings do not depend on the parameters, so there is nothing to draw.")
