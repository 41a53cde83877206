"""All that this package knows of a fit. A plant is A⁻¹ B, for matrices A and B in the delay z⁻¹."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.errors import InputError
from tightfit.estimation.bands.limits import SMALLEST_RISK, Bands
from tightfit.estimation.bands.quantities import Limits
from tightfit.identification.loops.polynomials import Complexes, even_angles, padded, values, values_in_turn
from tightfit.identification.model import SystemModel
from tightfit.identification.model_error.plants import Plants
from tightfit.identification.model_error.system import ModelError
from tightfit.identification.responses import deviations
from tightfit.identification.structure import Structure
from tightfit.posteriors.posterior import Posterior
from tightfit.results.solution import Solution

#: A margin costs a whole frequency response for each draw, so only about this many draws lie outside its limits.
TAIL_DRAWS = 200
FEWEST_DRAWS = 4000
MOST_DRAWS = 50_000


def polynomials_of(structure: Structure, params: Floats) -> tuple[Floats, Floats]:
    """A and B, after any leading axis of `params`."""
    P, B = structure.polynomials(params)
    A = -P
    A[..., 0, :, :] += np.eye(A.shape[-1])
    return A, B


@dataclass(frozen=True)
class PlantBatch:
    """Some plants, a row of `params` for each. Their users ask only for responses, so B may be any stable system."""

    error: ModelError
    params: Floats

    def __len__(self) -> int:
        return len(self.params)

    def __getitem__(self, plants: slice | Ints | Bools) -> Self:
        return replace(self, params=self.params[plants])

    @cached_property
    def _polynomials(self) -> tuple[Floats, Floats]:
        return polynomials_of(self.error.structure, self.error.params(self.params))

    @property
    def angles(self) -> Floats:
        """A grid on which no term of A or B turns by a right angle from one point to the next."""
        angles = even_angles(self._polynomials[0])
        if not len(self.error.filters):
            return angles
        return np.union1d(angles, self.error.filters.resolving_angles().clip(angles[0], angles[-1]))

    def on_grid(self, angles: Floats) -> tuple[Complexes, Complexes]:
        """A and B by plant and angle."""
        A, B = self._polynomials
        return values(A, angles), values(B, angles) + self.error.at_angles(self.params, angles)

    def in_turn(self, angles: Floats) -> tuple[Complexes, Complexes]:
        """A and B of each plant at an angle of its own."""
        A, B = self._polynomials
        return values_in_turn(A, angles), values_in_turn(B, angles) + self.error.in_turn(self.params, angles)

    def by_lag(self, lags: int) -> tuple[Floats, Floats]:
        """A and B as polynomials that are right for so many lags."""
        A, B = self._polynomials
        if not len(self.error.filters):
            return A[:, :lags], B[:, :lags]
        return padded(A, lags)[:, :lags], padded(B, lags)[:, :lags] + self.error.by_lag(self.params, lags)


@dataclass(frozen=True)
class PlantSet:
    """Every plant that agrees with the record.

    An *affine* array has its nominal value first, and then its slope by each parameter.

    Attributes:
        posterior: its set holds the parameters.
        nominal: the fitted parameters.
        radii: how far each may be from those.
        A, B: the affine polynomials.
        model_error: by output and input. The true plant is A⁻¹ B plus a stable system whose impulse response sums to
            at most this in magnitude, and whose frequency response is therefore within a disc of this radius.
    """

    posterior: Posterior
    nominal: Floats
    radii: Floats
    A: Floats
    B: Floats
    model_error: Floats

    @classmethod
    def of(cls, posterior: Posterior, error: ModelError, nominal: Floats) -> Self | None:
        """None if the posterior has no guaranteed limits."""
        units = np.eye(len(nominal))
        if not np.isfinite(posterior.set.limits(units)).all():
            return None
        radii = np.abs(deviations(posterior, units, nominal, 0.0)).max(axis=0)
        A, B = polynomials_of(error.structure, nominal)
        P, Q = error.structure.polynomials(units)
        model_error = np.full(B.shape[1:], error.bound)
        return cls(posterior, nominal, radii, np.r_[A[None], -P], np.r_[B[None], Q], model_error)

    def limits(self, affine: Floats) -> Limits:
        """Guaranteed limits on a real affine array. They hold its nominal value too."""
        slopes = np.moveaxis(affine[1:], 0, -1)
        varies = np.asarray(slopes.any(axis=-1))
        lower, upper = np.zeros((2, *affine.shape[1:]))
        if varies.any():
            lower[varies], upper[varies] = deviations(self.posterior, slopes[varies], self.nominal, 0.0)
        return affine[0] + lower.clip(max=0), affine[0] + upper.clip(min=0)

    def largest(self, affine: np.ndarray) -> Floats:
        """A quick, loose bound on the modulus of an affine array."""
        return np.abs(affine[0]) + np.tensordot(self.radii, np.abs(affine[1:]), 1)

    def term_sizes(self, affine: Floats) -> Floats:
        """A bound on the terms that were added up to give each entry, which its rounding error is relative to."""
        return self.largest(affine) + 2 * np.tensordot(np.abs(self.nominal), np.abs(affine[1:]), 1)


@dataclass(frozen=True)
class UncertainPlant:
    """A fit as a nominal plant, as draws of the plant, and as a set of plants."""

    model: SystemModel
    error: ModelError
    solution: Solution

    @classmethod
    def of(cls, plants: Plants) -> Self:
        """With the fit's model error."""
        return cls(plants.model, plants.error, plants.solution)

    def __post_init__(self) -> None:
        if not self.model.structure.inputs:
            raise InputError("The model has no input, so no controller can act on it.")

    @property
    def dt(self) -> float:
        """The time between steps."""
        return self.model.statement.dt

    @property
    def params(self) -> Floats:
        """The fitted parameters."""
        return self.error.params(self.solution.params)

    @property
    def nominal(self) -> tuple[Floats, Floats]:
        """A and B at the fitted parameters."""
        return polynomials_of(self.model.structure, self.params)

    @property
    def is_drawn(self) -> bool:
        """Whether probable limits come from draws. At a risk too small for that, the guarantee stands for them."""
        return bool(self.solution.risk) and (self.solution.risk >= SMALLEST_RISK or self.set is None)

    @cached_property
    def bands(self) -> Bands:
        """Probable limits on functions of the draws."""
        if self.solution.risk < SMALLEST_RISK:
            raise InputError(f"Without a bound on the errors, a loop's smallest risk is {SMALLEST_RISK:g}.")
        return self.solution.bands.thinned(int(np.clip(TAIL_DRAWS / self.solution.risk, FEWEST_DRAWS, MOST_DRAWS)))

    @property
    def fitted(self) -> PlantBatch:
        """The nominal plant, as a batch of one."""
        return self.at(self.solution.params)

    def at(self, params: Floats) -> PlantBatch:
        """The plant for each row of parameters, as `bands` draws them."""
        return PlantBatch(self.error, np.atleast_2d(params))

    def draws(self, count: int) -> PlantBatch:
        """About so many of the draws."""
        sampler, draws = self.bands.thinned(count).drawn
        return self.at(sampler.parameters(draws.points))

    def redrawn(self) -> Self:
        """The same with other draws, so that those which make a design are not those which certify it."""
        bands = self.solution.bands
        others = Bands(bands.posterior, bands.risk, bands.confidence, bands.seed + 1)
        return replace(self, solution=replace(self.solution, bands=others))

    @cached_property
    def set(self) -> PlantSet | None:
        """None if the fit has no guaranteed limits."""
        return PlantSet.of(self.model.problem.posterior, self.error, self.params)
