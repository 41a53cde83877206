"""Probable limits for many quantities: each on its own, all at once, or with a new reading's error.

`Bands` chooses the way: a closed form, one batch of draws, a grid along a curve, or for a small risk an estimate each.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import cast

import numpy as np

from tightfit._utils import progress
from tightfit._utils.arrays import Floats, down, up
from tightfit.errors import InputError
from tightfit.estimation import pipeline
from tightfit.estimation.bands import elliptical
from tightfit.estimation.bands.curves import OnCurve
from tightfit.estimation.bands.drawn import MonteCarloLimits
from tightfit.estimation.bands.new_errors import NewErrors
from tightfit.estimation.bands.probable_grids import ProbableGrids
from tightfit.estimation.bands.quantities import FAR, Limits, Quantities
from tightfit.estimation.job import Job
from tightfit.estimation.question import Question
from tightfit.noise import Noise
from tightfit.posteriors.further import ErrorTerms, FurtherErrors
from tightfit.posteriors.posterior import Posterior, UnseenLimits
from tightfit.posteriors.product import ProductDensity
from tightfit.sampling.draws import Draws

#: Under this risk the draws would not fit in memory.
SMALLEST_RISK = 5e-4
#: The limits of neighbouring quantities differ by chance by up to these shares of their width: from one batch of
#: draws, and from an estimate each.
DRAWN_SCATTER = 0.0025
ESTIMATED_SCATTER = 0.015
#: A curve's bend between two nodes of a grid is judged on this many draws.
PROBES = 8
#: Each scale that differs between rows doubles the grids that a row needs. Past this many, rows are worked out alone.
MOST_VARYING_SCALES = 5
#: A limit beyond this comes from draws that were cut off at `FAR`.
OVERFLOWED = FAR / 10


def within(probable: Limits, guaranteed: Limits) -> Limits:
    """Probable limits cut to the guaranteed ones. Where the two do not meet, the guarantee stands."""
    lower, upper = probable
    least, most = guaranteed
    sides = np.array([-lower, upper])
    overflowed = ((sides > OVERFLOWED) & (sides < np.inf)).any(axis=0)
    usable = (lower <= most) & (upper >= least) & ~overflowed
    return np.where(usable, np.maximum(lower, least), least), np.where(usable, np.minimum(upper, most), most)


def with_errors(limits: Limits, noise: Noise) -> Limits:
    """Limits on some values, widened by the limits of their errors."""
    low, high = noise.limits(len(limits[0]))
    return down(limits[0] + low), up(limits[1] + high)


class Bands:
    """Limits at one risk, before they are cut to the guaranteed ones. The draws are made once, when first needed."""

    def __init__(self, posterior: Posterior, risk: float, confidence: float, seed: int) -> None:
        self.posterior = posterior.for_risk(risk) if risk else posterior
        self.risk = risk
        self.confidence = confidence
        self.seed = seed
        #: The part of a product that new errors come from, if the posterior is one.
        self.part: int | None = None
        self._repeating: dict[tuple[str, ...], Bands] = {}

    def __reduce__(self) -> tuple[type, tuple[Posterior, float, float, int]]:
        return Bands, (self.posterior, self.risk, self.confidence, self.seed)

    def sharing(self, count: int) -> "Bands":
        """For one of `count` bands that must all hold."""
        if count == 1:
            return self
        return Bands(self.posterior, self.risk / count, self.confidence, self.seed)

    def with_errors_of(self, part: int) -> "Bands":
        """For readings whose errors are those of one part of a product."""
        bands = Bands(self.posterior, self.risk, self.confidence, self.seed)
        bands.part = part
        if self.risk:
            bands.drawn = self.drawn
        return bands

    def thinned(self, count: int) -> "Bands":
        """With evenly spaced draws, about so many, for quantities that are costly."""
        sampler, draws = self.drawn
        some = slice(None, None, max(len(draws.chain) // count, 1))
        bands = Bands(self.posterior, self.risk, self.confidence, self.seed)
        bands.drawn = MonteCarloLimits(sampler, Draws(draws.points[some], draws.chain[some]))
        return bands

    def one_of(self, attempts: int) -> "Bands":
        """For one of several attempts on the same draws, of which any that passes is taken."""
        bands = Bands(self.posterior, self.risk, 1 - (1 - self.confidence) / attempts, self.seed)
        bands.drawn = self.drawn
        return bands

    @cached_property
    def drawn(self) -> MonteCarloLimits:
        """A sampler, and enough of its draws for this risk."""
        return MonteCarloLimits.for_risk(self.posterior.density.sampler(np.random.default_rng(self.seed)), self.risk)

    def each(self, quantities: Quantities, noise: Noise | None = None) -> Limits:
        """Central limits for each quantity on its own; with `noise`, for a new reading of it."""
        distribution = self.posterior.density.elliptical
        if noise is None and quantities.target is not None and distribution is not None:
            return elliptical.each(distribution, quantities.target, self.risk)
        if noise is None and quantities.is_function_of_parameters and distribution is not None:
            limits = elliptical.each_where_straight(distribution, quantities, self.risk)
            if np.isnan(limits).any():
                limits = np.where(np.isnan(limits), self._each_without_closed_form(quantities, None), limits)
            return limits[0], limits[1]
        return self._each_without_closed_form(quantities, noise)

    def _each_without_closed_form(self, quantities: Quantities, noise: Noise | None) -> Limits:
        if self.risk < SMALLEST_RISK:
            return self._each_at_small_risk(quantities, noise)
        if noise is None:
            return self._holding_far_fits(quantities, self._each_with(quantities, None))
        return self.repeating(noise.same_draws).each_reading(quantities, noise)

    def repeating(self, names: tuple[str, ...]) -> "Bands":
        """For later readings that have the very draws which these shared errors had in the fit."""
        if not names:
            return self
        if names not in self._repeating:
            self._repeating[names] = Bands(self.posterior.repeating(names), self.risk, self.confidence, self.seed)
        return self._repeating[names]

    def each_reading(self, quantities: Quantities, noise: Noise) -> Limits:
        """`each` for new readings, from the draws of this very posterior."""
        terms = self.error_terms(quantities, noise)
        errors = None
        if terms.scales:
            errors = NewErrors(np.zeros(len(terms.center)), np.column_stack(terms.scales), np.array(terms.draws))
        lower, upper = self._holding_far_fits(quantities, self._each_with(quantities, errors))
        return lower + terms.center + terms.low, upper + terms.center + terms.high

    def error_terms(self, quantities: Quantities, noise: Noise) -> ErrorTerms:
        """The errors of new readings of some quantities, to go with the draws."""
        values = quantities.at(self.drawn.sampler.origin)
        return self.further.terms(noise, len(values), partial(self.further.growth, values, quantities.target))

    def each_alike(self, probes: Quantities, noise: Noise | None) -> Callable[[Quantities], Limits] | None:
        """`each` for any points of a curve, with the errors drawn once. None if they differ among the `probes`."""
        if noise is None or self.risk < SMALLEST_RISK:
            return partial(self.each, noise=noise)
        bands = self.repeating(noise.same_draws)
        terms = bands.error_terms(probes, noise)
        sizes = np.array([terms.center + terms.low, terms.center + terms.high, *terms.scales])
        if (sizes != sizes[:, :1]).any():
            return None
        errors = NewErrors(np.zeros(1), sizes[2:, :1].T, np.array(terms.draws)) if terms.scales else None
        return partial(bands.each_with_same, errors, sizes[0, 0], sizes[1, 0])

    def each_with_same(self, errors: NewErrors | None, low: float, high: float, quantities: Quantities) -> Limits:
        """`each` for readings that all have the error of one row, and then anything from `low` to `high`."""
        if isinstance(quantities, OnCurve):
            limits = self._grids.alike(quantities, errors)
        else:
            count = len(quantities.at(self.drawn.sampler.origin))
            limits = self._each_from_draws(quantities, errors and errors.alike(errors.scales[0], count))
        lower, upper = self._holding_far_fits(quantities, limits)
        return lower + low, upper + high

    def _each_with(self, quantities: Quantities, errors: NewErrors | None) -> Limits:
        if isinstance(quantities, OnCurve) and (errors is None or errors.varying_scales <= MOST_VARYING_SCALES):
            return self._grids.limits(quantities, errors)
        return self._each_from_draws(quantities, errors)

    def together(self, quantities: Quantities) -> Limits:
        """Limits that hold all the quantities at once."""
        if self.risk >= SMALLEST_RISK:
            limits = self.drawn.together(quantities.evaluator(self.drawn.sampler), self.risk, self.confidence)
            return self._holding_far_fits(quantities, limits)
        distribution = self.posterior.density.elliptical
        if distribution is None or quantities.target is None:
            return _finite(quantities.guaranteed())
        return elliptical.together(distribution, quantities.target, self.risk)

    def chance_within(self, quantities: Quantities, lower: Floats, upper: Floats) -> tuple[float, float]:
        """Lower and upper limits, at the confidence, on the probability that all lie within their tolerances."""
        distribution = self.posterior.density.elliptical
        if distribution is not None and quantities.target is not None and len(quantities.target) == 1:
            return elliptical.chance_within(distribution, quantities.target, (lower, upper))
        evaluator = quantities.evaluator(self.drawn.sampler)
        least, most = self.drawn.chance_within(evaluator, (lower, upper), self.confidence)
        far = np.array(list(self._far_values(quantities))).reshape(-1, len(lower))
        if len(far):  # nothing says how probable a fit beyond the draws is
            low, high = self.drawn.each(evaluator, None, max(self.risk, SMALLEST_RISK), self.confidence)
            far = far[((far < low) | (high < far)).any(axis=1)]
        conforms = ((lower <= far) & (far <= upper)).all(axis=1)
        return least if conforms.all() else 0.0, 1.0 if conforms.any() else most

    def moments(self) -> tuple[Floats, Floats]:
        """The mean of the parameters, and a matrix whose product with its transpose is their covariance.

        Raises:
            InputError: they would not agree with the limits.
        """
        self.unseen.require_none()
        return self._moments

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        density = self.posterior.density
        distribution = density.elliptical
        if distribution is None:
            return self.drawn.moments(density.moment_weights(self.drawn.sampler, self.drawn.draws.points))
        return distribution.center, distribution.root * distribution.spherical.variance**0.5

    @cached_property
    def unseen(self) -> UnseenLimits:
        """The parameters' limits that the draws do not show."""
        if self.posterior.density.elliptical is not None:
            return UnseenLimits()
        sampler, draws = self.drawn
        return self.posterior.beyond_draws(sampler, draws.points, self.risk)

    def _holding_far_fits(self, quantities: Quantities, limits: Limits) -> Limits:
        lower, upper = limits
        for values in self._far_values(quantities):
            lower = np.fmin(lower, values)
            upper = np.fmax(upper, values)
        return lower, upper

    def _far_values(self, quantities: Quantities) -> Iterator[Floats]:
        """The quantities at each far fit, and if they are linear, with each parameter at any limit that is unseen."""
        yield from map(quantities.at, self._far_fits)
        if quantities.target is None:
            return
        middle = self.drawn.sampler.origin
        for side, j in np.argwhere(~np.isnan(self.unseen.limits)):
            weights = quantities.target[:, j]
            distance = np.where(weights != 0, self.unseen.limits[side, j] - middle[j], 0.0)
            yield quantities.at(middle) + weights * distance

    @cached_property
    def _far_fits(self) -> Floats:
        sampler, draws = self.drawn
        return self.posterior.density.far_fits(sampler, draws.points, self.risk)

    @cached_property
    def further(self) -> FurtherErrors:
        """The errors of later readings, to go with the draws."""
        sampler, draws = self.drawn
        density = self.posterior.density
        if self.part is not None:
            return FurtherErrors(*cast(ProductDensity, density).part(self.part, sampler, draws.points), self.seed)
        return FurtherErrors(density, sampler, draws.points, self.seed)

    def _each_from_draws(self, quantities: Quantities, errors: NewErrors | None) -> Limits:
        return self.drawn.each(quantities.evaluator(self.drawn.sampler), errors, self.risk, self.confidence)

    def _each_at_small_risk(self, quantities: Quantities, noise: Noise | None) -> Limits:
        """One estimate for each linear quantity, or else the guarantee; and the whole range of any error."""
        if quantities.target is None:
            limits = quantities.guaranteed()
        elif isinstance(quantities, OnCurve):
            limits = self._grids.limits(quantities, None)
        else:
            limits = self._each_estimated(quantities, None)
        return _finite(limits if noise is None else with_errors(limits, noise))

    def _each_estimated(self, quantities: Quantities, errors: NewErrors | None) -> Limits:
        assert quantities.target is not None
        assert errors is None
        limits = np.empty((2, len(quantities.target)))
        with progress.task("Finding limits", len(quantities.target)) as advance:
            for row, weights in enumerate(quantities.target):
                rng = np.random.default_rng(self.seed)  # so that no row's answer depends on the others
                job = Job(self.posterior, Question(weights[None], ("",), np.inf, None), self.risk, self.confidence, rng)
                estimate = pipeline.probable(job).estimate
                limits[:, row] = estimate.lower[0], estimate.upper[0]
                advance()
        return limits[0], limits[1]

    @cached_property
    def _grids(self) -> ProbableGrids:
        sampler, draws = self.drawn
        probes = sampler.parameters(draws.points[:: len(draws.points) // PROBES][:PROBES])
        grids = partial(ProbableGrids, probes=probes, root=self._moments[1])
        if self.risk < SMALLEST_RISK:
            return grids(self._each_estimated, tolerance=ESTIMATED_SCATTER)
        return grids(self._each_from_draws, tolerance=DRAWN_SCATTER)


def _finite(limits: Limits) -> Limits:
    if not np.isfinite(limits).all():
        raise InputError(f"Without a bound on the errors, the smallest risk for this question is {SMALLEST_RISK:g}.")
    return limits
