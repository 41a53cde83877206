"""The density of a nonlinear model, for every likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import ConvergenceError, InputError
from tightfit.likelihoods.base import ALL_ROWS, Likelihood, Linearisation, Rows
from tightfit.posteriors.curves import laplace, profiles, sampling
from tightfit.posteriors.curves.density import PositionDensity, log_likelihood
from tightfit.posteriors.curves.local_fits import LocalFits, without_poles
from tightfit.posteriors.curves.search import NEGLIGIBLE, shortfalls
from tightfit.posteriors.curves.solution import LeastSquaresSolution
from tightfit.posteriors.curves.surrogate import with_surrogate
from tightfit.posteriors.density import FittedDensity
from tightfit.posteriors.feasible.curve import CurveSet
from tightfit.posteriors.measurement import Measurement
from tightfit.sampling.draws import Sampler
from tightfit.solvers.levenberg import solved, triangles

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


@dataclass(frozen=True)
class _LearnedAtModes:
    """What follows from one search for the modes."""

    solution: LeastSquaresSolution
    stated: Likelihood
    region: CurveSet

    @cached_property
    def learned(self) -> Likelihood:
        if self.stated.is_stated:
            return self.stated
        _require_spare_rows(self.solution)
        return self.stated.learned(self.solution.linearisation())

    @cached_property
    def proposal(self) -> sampling.BoxProposal | sampling.AdaptedProposal:
        density = PositionDensity(self.solution, self.learned)
        if self.stated.is_flat and not self.stated.outliers and (paving := self.region.paving) is not None:
            # Finer boxes take longer to find than they save, except for the many draws that are made if independent.
            boxes = paving.refined if density.parameters.is_uniform else paving
            if (from_boxes := sampling.BoxProposal(density, boxes, self.region.holds)).serves:
                return from_boxes
        return sampling.AdaptedProposal(density, laplace.approximation(density, self.solution))


def _require_spare_rows(solution: LeastSquaresSolution) -> None:
    count = solution.fits.count
    if count > solution.fits.size:
        return
    exact = ""
    if count == solution.fits.size:
        quality = "exact" if solution.modes.misfits[0] <= solution.modes.floor else "closest"
        exact = (
            f"The {quality} solution is {solution.fits.measurement.parameters.described(solution.point, digits=10)}. "
        )
    raise InputError(
        f"{checks.counted(count, 'reading')} and {checks.counted(solution.fits.size, 'parameter')} "
        f"leave nothing to show the size of the errors. "
        f"{exact}For limits, add readings, or state the size, as in Gaussian(sd=...) or Uniform(bound=...) "
        "(--noise gaussian:SD or uniform:BOUND)."
    )


class CurveDensity(FittedDensity):
    """It is drawn from by proposals that are fitted to its modes."""

    def __init__(self, measurement: Measurement, region: CurveSet) -> None:
        solution = with_surrogate(region.solution)
        super().__init__(measurement if solution is region.solution else solution.fits.measurement)
        self.parameters = measurement.parameters
        self.set = region
        self._at_modes = _LearnedAtModes(solution, self.likelihood, region)

    @property
    def solution(self) -> LeastSquaresSolution:
        """The best fit and its rivals."""
        return self._at_modes.solution

    @property
    def learned(self) -> Likelihood:  # type: ignore[override]
        return self._at_modes.learned

    @property
    def proposal(self) -> sampling.BoxProposal | sampling.AdaptedProposal:
        """The proposal, and the samplers that it gives."""
        return self._at_modes.proposal

    def residuals(self, params: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return self.measurement.residuals(params)[:, rows]

    def linearisation(self) -> Linearisation:
        return self.solution.linearisation()

    def chi_square(self, params: Floats) -> tuple[float, int]:
        point = self.solution.point
        jacobian, residuals = self.measurement.linearised(point)
        # A parameter that is held at a bound spends no degree of freedom.
        is_free = (point > self.parameters.limits[0]) & (point < self.parameters.limits[1]) & jacobian.any(axis=0)
        columns = jacobian[:, is_free]
        rank = np.linalg.matrix_rank(columns / np.abs(columns).max(axis=0)) if is_free.any() else 0
        return float(residuals @ residuals), len(residuals) - int(rank)

    def classical(self) -> tuple[Floats, Floats, int]:
        return self.solution.classical()

    def log_likelihood(self, params: Floats) -> Floats:
        """At each row of parameters."""
        measurement = self.measurement
        return measurement.model.reduced(
            params, lambda values: log_likelihood(self.learned, measurement.standardised(values))
        )

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return self.tested(self._checked_sampler(rng), rng)

    def _checked_sampler(self, rng: np.random.Generator, *, may_search_again: bool = True) -> Sampler:
        """A sampler whose draws agree with the modes: they reach the best fit, and find none that is far better."""
        sampler = self._sampler(rng)
        solution = self.solution
        draws = sampler.pilot[:: max(1, len(sampler.pilot) // CHECKED_DRAWS)]
        if self.stays_in_set and not self.set.holds(self.parameters.filled(draws)).any():
            raise NoPointFound

        misfits = solution.fits.misfits(draws)
        best = solution.modes.misfits[0]
        if may_search_again and shortfalls(solution.fits, np.array([best]), misfits.min(), solution.error_size)[0] > 1:
            better = draws[np.argsort(misfits)[: CHECKED_DRAWS // 16]]
            hints = np.concatenate([better, self.set.guesses()[:, self.parameters.free]])
            self._at_modes = replace(self._at_modes, solution=LeastSquaresSolution.searched(self.measurement, hints))
            return self._checked_sampler(rng, may_search_again=False)

        logs = self.log_likelihood(self.parameters.filled(np.vstack([solution.point, draws])))
        if logs[0] - logs[1:].max() > NEGLIGIBLE + solution.fits.size:
            raise self._left_out()
        freedom = solution.fits.count - solution.fits.size
        has_heavy_tails = self.likelihood.learns_shape or (not self.likelihood.is_stated and freedom < HEAVY_TAILS)
        sampler.is_standardised = (has_heavy_tails or sampler.has_heavy_tails) and sampler.is_whitened
        return sampler

    def _sampler(self, rng: np.random.Generator) -> sampling.CurveSampler:
        try:
            return self.proposal.sampler(rng)
        except ConvergenceError:
            if self.likelihood.is_stated and self.set.fitting_point is None:
                raise NoPointFound from None
            raise

    def widened(self, box: Floats, params: Floats, risk: float) -> Floats:
        """It holds the open ends of the profiles, what the draws understate, `params`, and any mode as likely."""
        if self.parameters.flat_share:
            return box
        free = self.parameters.free
        modes = self.parameters.filled(self.solution.modes.points)
        logs = self.log_likelihood(np.vstack([params, modes]))
        rivals = np.vstack([params, modes[(logs[1:] >= logs[0] - EQUALLY_LIKELY) & self.set.holds(modes)]])
        unseen = np.concatenate([rivals[:, free], self.proposal.understated(UNDERSTATED_SHARE * risk)])
        widened = box.copy()
        widened[:, free] = profiles.holding(profiles.reach(self.solution, box[:, free], risk), unseen)
        return widened

    def far_fits(self, sampler: Sampler, points: Floats, risk: float) -> Floats:
        if self.parameters.flat_share:
            return super().far_fits(sampler, points, risk)
        draws = sampler.parameters(points[:: max(1, len(points) // CHECKED_DRAWS)])[:, self.parameters.free]
        box = np.quantile(draws, [BOX_TAIL, 1 - BOX_TAIL], axis=0)
        understated = self.proposal.understated(UNDERSTATED_SHARE * risk)
        return self.parameters.filled(np.concatenate([profiles.far_fits(self.solution, box, risk), understated]))

    def _left_out(self) -> ConvergenceError:
        cause = "Give tighter bounds around it."
        if self.parameters.is_uniform:
            cause = "A uniform prior can outweigh the readings. Use the default prior, or give tighter bounds."
        best = self.parameters.described(self.solution.point)
        return ConvergenceError(f"The draws leave out a far better fit, {best}, so no probability is stated. {cause}")

    def typical_of(self, params: Floats) -> Floats:
        """Parameters that stand for some draws, and fit as well as most of them do.

        They are those whose curve is nearest to the draws' mean curve, so they do not depend on how the model is
        written. If those do not fit, they are the draw whose curve is nearest. Least squares is taken if it is
        likelier, as it is where the draws also visit mirror images, whose mean curve is none of theirs.
        """
        params = params[:: max(1, len(params) // CHECKED_DRAWS)]
        best = self.parameters.filled(self.solution.point)
        # The draws may be of one piece alone, or cut by prior limits that this density does not have.
        is_among_draws = ((params.min(axis=0) <= best) & (best <= params.max(axis=0))).all()
        logs = self.log_likelihood(params)
        params = params[logs >= np.median(logs)]
        mean = np.nan_to_num(self.measurement.model.values(params)).mean(axis=0)
        fits = self.solution.fits
        readings = replace(self.measurement.readings, y=mean + self.likelihood.center)
        to_mean = LocalFits(self.measurement.with_readings(readings), fits.rows, fits.linear)
        points = params[:, self.parameters.free]
        nearest = points[to_mean.misfits(points).argmin()]
        candidates = self.parameters.filled(np.vstack([to_mean.fitted(nearest[None])[0], nearest]))
        fits_well = self.log_likelihood(candidates[:1])[0] >= np.median(logs)
        typical = candidates[0 if fits_well else 1]
        is_likelier = np.diff(self.log_likelihood(np.array([typical, best])))[0] > 0
        return best if is_among_draws and is_likelier and not self.parameters.flat_share else typical

    def typical(self, sampler: Sampler, points: Floats) -> Floats:
        if self.likelihood.is_normal and not self.measurement.outliers:
            return self.parameters.filled(self.solution.point)
        return self.typical_of(sampler.parameters(points))

    @property
    def has_straight_moves(self) -> bool:
        return not len(self.solution.fits.linear) or not len(self.solution.fits.nonlinear)

    def moved(self, params: Floats, steps: Floats) -> Floats:
        """The nonlinear parameters take their steps, and the linear ones then fit the curve that should result."""
        fits = self.solution.fits
        free = self.parameters.free
        moved = params + steps
        if self.has_straight_moves:
            return moved
        params = params.clip(*self.parameters.bounds)
        tangents = self.measurement.linearised(self.solution.point)[0]
        for block in self.measurement.model.blocks(len(params)):
            points = fits.bare(moved[block][:, free[fits.nonlinear]]).clip(*self.parameters.limits)
            columns = self.measurement.columns(points, fits.linear)
            with np.errstate(all="ignore"):
                columns[-1] += steps[block][:, free] @ tangents.T - self.measurement.residuals(params[block])
                triangle = triangles(without_poles(columns))
                linear = points[:, fits.linear] + solved(triangle, triangle[:, :-1, -1])
            straight = moved[block, free[fits.linear]]
            moved[block, free[fits.linear]] = np.where(np.isfinite(linear).all(axis=1, keepdims=True), linear, straight)
        return moved

    def pilot(self) -> Floats:
        """Some draws, which are the same every time."""
        return self.parameters.filled(self._sampler(np.random.default_rng(0)).pilot)

    @cached_property
    def _suspects(self) -> Ints:
        return self.likelihood.suspects(self.residuals(self.pilot()[:CHECKED_DRAWS]))

    def suspects(self) -> Ints:
        return self._suspects if self.measurement.outliers else super().suspects()
