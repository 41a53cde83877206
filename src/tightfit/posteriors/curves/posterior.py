"""What the readings say about the parameters of a nonlinear model."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import ConvergenceError, InputError
from tightfit.likelihoods.base import ALL_ROWS, Likelihood, Linearisation, Rows
from tightfit.observations.curve_setup import Setup
from tightfit.observations.magnitudes import reading_decades
from tightfit.observations.repeats import require_repeatable
from tightfit.posteriors.curves import laplace, profiles, sampling
from tightfit.posteriors.curves.centring import mean_curve
from tightfit.posteriors.curves.density import Density, log_likelihood
from tightfit.posteriors.curves.local_fits import LocalFits
from tightfit.posteriors.curves.search import NEGLIGIBLE, shortfalls
from tightfit.posteriors.curves.solution import Solution
from tightfit.posteriors.feasible.curve import CurveSet
from tightfit.posteriors.feasible.shared_curve import curve_set
from tightfit.posteriors.joined import JoinedPosterior, require_spare_outliers
from tightfit.posteriors.retraction import retract
from tightfit.sampling.draws import Sampler

#: So many draws are enough to check the sampler against the modes, and to find a typical curve.
CHECKED_DRAWS = 512
#: The limits are widened to hold any part of the posterior that the draws understate by this share of the risk.
UNDERSTATED_SHARE = 0.1
#: The profiles for predictions start from a box that leaves out this share of the draws on each side.
BOX_TAIL = 0.01
#: With fewer degrees of freedom than this, the draws' own means and variances are erratic.
HEAVY_TAILS = 8
#: Fits are equally likely if their log likelihoods differ by less than this.
EQUALLY_LIKELY = 0.1


class NoPointFound(ConvergenceError):
    """No search reached the set, which was not proved empty either."""

    def __init__(self) -> None:
        super().__init__(
            "No parameters that fit every reading were found, though some may exist. Check the error limits and the "
            "model, or give a start or tighter bounds around where the answer should be."
        )


class CurvePosterior(JoinedPosterior):
    """For every noise model."""

    cheap_limits = False
    set: CurveSet

    def __init__(self, setup: Setup) -> None:
        require_spare_outliers(setup.outliers, len(setup.y) - 1)
        super().__init__(setup.noise, setup.labels, setup.outliers)
        reading_decades(setup.y, self.likelihood)
        require_repeatable(setup.model.inputs, setup.y, setup.y_rounding, self.likelihood, setup.labels)
        self.setup = setup
        self.parameters = setup.parameters
        self.set = curve_set(setup)

    @property
    def solution(self) -> Solution:
        """The best fit and its rivals."""
        return self.set.solution

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        lower, upper = self.set.limits(target)
        return lower, upper

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats]:
        return self.set.inner_limits(target)

    def residuals(self, params: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return self.setup.residuals(params)[:, rows]

    @property
    def fitted_rows(self) -> Rows:
        if self.outliers and not self.likelihood.is_stated:
            return self.solution.kept
        return ALL_ROWS

    @cached_property
    def learned(self) -> Likelihood:
        if self.likelihood.is_stated:
            return self.likelihood
        linearisation = self.linearisation()
        kept = self.solution.kept
        return self.noise.of_rows(kept, len(self.setup.y)).likelihood(len(kept)).learned(linearisation)

    def linearisation(self) -> Linearisation:
        self._require_spare_rows()
        return self.solution.linearisation()

    def _require_spare_rows(self) -> None:
        solution = self.solution
        count = solution.fits.count
        if count > solution.fits.size:
            return
        exact = ""
        if count == solution.fits.size:
            quality = "exact" if solution.modes.misfits[0] <= solution.modes.floor else "closest"
            exact = f"The {quality} solution is {self.parameters.described(solution.point, digits=10)}. "
        raise InputError(
            f"{checks.counted(count, 'reading')} and {checks.counted(solution.fits.size, 'parameter')} "
            f"leave nothing to show the size of the errors. "
            f"{exact}For limits, add readings, or state the size, as in Gaussian(sd=...) or Uniform(bound=...) "
            "(--noise gaussian:SD or uniform:BOUND)."
        )

    def chi_square(self, params: Floats) -> tuple[float, int]:
        point = self.solution.point
        jacobian, residuals = self.setup.linearised(point)
        # A parameter that is held at a bound spends no degree of freedom.
        is_free = (point > self.parameters.limits[0]) & (point < self.parameters.limits[1]) & jacobian.any(axis=0)
        columns = jacobian[:, is_free]
        rank = np.linalg.matrix_rank(columns / np.abs(columns).max(axis=0)) if is_free.any() else 0
        return float(residuals @ residuals), len(residuals) - int(rank)

    def classical(self) -> tuple[Floats, Floats, int]:
        squares, sizes = self.solution.squares()
        _, root, freedom = replace(squares, residuals=squares.y).classical(len(self.solution.kept))
        full = np.zeros((len(self.parameters.names), root.shape[1]))
        full[self.parameters.free] = root / sizes[:, None]
        return self.parameters.filled(self.solution.point), full, freedom

    def log_likelihood(self, params: Floats) -> Floats:
        """At each row of parameters."""
        return self._over_draws(params, lambda residuals: log_likelihood(self.learned, residuals))

    @cached_property
    def from_modes(self) -> sampling.FromModes:
        """The proposal, and the samplers that it gives."""
        density = Density(self.solution, self.learned)
        return sampling.FromModes(density, laplace.approximation(density, self.solution))

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return self.tested(self._checked_sampler(rng), rng)

    def _checked_sampler(self, rng: np.random.Generator, *, may_search_again: bool = True) -> Sampler:
        """A sampler whose draws agree with the modes: they reach the best fit, and find none that is far better."""
        sampler = self._sampler(rng)
        solution = self.solution
        draws = sampler.pilot[:: max(1, len(sampler.pilot) // CHECKED_DRAWS)]
        if self.likelihood.is_stated and not self.set.holds(self.parameters.filled(draws)).any():
            raise NoPointFound

        misfits = solution.fits.misfits(draws)
        best = solution.modes.misfits[0]
        if may_search_again and shortfalls(solution.fits, np.array([best]), misfits.min(), solution.error_size)[0] > 1:
            self.set.search_again(draws[np.argsort(misfits)[: CHECKED_DRAWS // 16]])
            vars(self).pop("learned", None)
            vars(self).pop("from_modes", None)
            return self._checked_sampler(rng, may_search_again=False)

        logs = self.log_likelihood(self.parameters.filled(np.vstack([solution.point, draws])))
        if logs[0] - logs[1:].max() > NEGLIGIBLE + solution.fits.size:
            raise self._left_out()
        freedom = solution.fits.count - solution.fits.size
        has_heavy_tails = self.likelihood.learns_shape or (not self.likelihood.is_stated and freedom < HEAVY_TAILS)
        sampler.is_standardised = (has_heavy_tails or sampler.has_heavy_tails) and sampler.is_whitened
        return sampler

    def _sampler(self, rng: np.random.Generator) -> sampling.CurveSampler:
        paving = self.set.paving
        is_uniform = self.parameters.is_uniform and self.likelihood.is_flat and not self.outliers
        sampler = None
        if is_uniform and paving is not None:
            sampler = sampling.from_boxes(paving.refined, self.set.holds, self.parameters, rng)
        try:
            return sampler or self.from_modes.sampler(rng)
        except ConvergenceError:
            if self.likelihood.is_stated and self.set.inner_point is None:
                raise NoPointFound from None
            raise

    def unseen(self, params: Floats, risk: float) -> Floats:
        """Points that limits must hold, though draws may not show them. `params` are those that stand for the draws.

        They are the parts of the density that the draws understate, `params` themselves, and any mode that is at least
        as likely.
        """
        modes = self.parameters.filled(self.solution.modes.points)
        logs = self.log_likelihood(np.vstack([params, modes]))
        rivals = np.vstack([params, modes[(logs[1:] >= logs[0] - EQUALLY_LIKELY) & self.set.holds(modes)]])
        return np.concatenate([rivals[:, self.parameters.free], self.from_modes.understated(UNDERSTATED_SHARE * risk)])

    def far_fits(self, sampler: Sampler, points: Floats, risk: float) -> Floats:
        if self.parameters.is_uniform:
            return super().far_fits(sampler, points, risk)
        draws = sampler.parameters(points[:: max(1, len(points) // CHECKED_DRAWS)])[:, self.parameters.free]
        box = np.quantile(draws, [BOX_TAIL, 1 - BOX_TAIL], axis=0)
        understated = self.from_modes.understated(UNDERSTATED_SHARE * risk)
        return self.parameters.filled(np.concatenate([profiles.far_fits(self.solution, box, risk), understated]))

    def _left_out(self) -> ConvergenceError:
        cause = "Give tighter bounds around it."
        if self.parameters.is_uniform:
            cause = "A uniform prior can outweigh the readings. Use the default prior, or give tighter bounds."
        best = self.parameters.described(self.solution.point)
        return ConvergenceError(f"The draws leave out a far better fit, {best}, so no probability is stated. {cause}")

    def inner_point(self) -> Floats:
        point = self.set.inner_point
        return self.parameters.filled(self.set.closest.point) if point is None else point

    def typical(self, params: Floats) -> Floats:
        """Parameters that stand for some draws, and fit as well as most of them do.

        They are those whose curve is nearest to the draws' mean curve, so they do not depend on how the model is
        written. If those do not fit, they are the draw whose curve is nearest.
        """
        params = params[:: max(1, len(params) // CHECKED_DRAWS)]
        logs = self.log_likelihood(params)
        params = params[logs >= np.median(logs)]
        curves = self.setup.model.values(params)
        mean = mean_curve(np.nan_to_num(curves), self.solution, self.likelihood)
        fits = self.solution.fits
        to_mean = LocalFits(replace(self.setup, y=mean + self.likelihood.center), fits.rows, fits.linear)
        points = params[:, self.parameters.free]
        nearest = points[to_mean.misfits(points).argmin()]
        candidates = self.parameters.filled(np.vstack([to_mean.fitted(nearest[None])[0], nearest]))
        fits_well = self.log_likelihood(candidates[:1])[0] >= np.median(logs)
        return candidates[0 if fits_well else 1]

    def representative(self, sampler: Sampler, points: Floats) -> Floats:
        if self.likelihood.is_normal and not self.outliers:
            return self.parameters.filled(self.solution.point)
        return self.within_set(self.typical(sampler.parameters(points)))

    def within_set(self, params: Floats) -> Floats:
        """A learned density takes no notice of a bound on the errors, so its draws may lie outside the set."""
        points = np.atleast_2d(params).clip(*self.parameters.bounds)
        if self.likelihood.learns_shape and self.likelihood.is_bounded:
            retract(points, self.set.holds, self.inner_point)
        return points.reshape(params.shape)

    def exact_draws(self, sampler: Sampler, points: Floats) -> Floats:
        return self.within_set(sampler.parameters(points))

    @cached_property
    def _suspects(self) -> Ints:
        if not self.has_distribution:
            return self.likelihood.suspects(self.residuals(self.inner_point()[None]))
        if not self.likelihood.is_stated:
            return np.setdiff1d(np.arange(len(self.setup.y)), self.solution.kept)
        pilot = self._sampler(np.random.default_rng(0)).pilot
        return self.likelihood.suspects(self.residuals(self.parameters.filled(pilot[:CHECKED_DRAWS])))

    def suspects(self) -> Ints:
        return self._suspects if self.outliers else super().suspects()

    def notes(self) -> list[str]:
        return [*super().notes(), *self.set.notes()]
