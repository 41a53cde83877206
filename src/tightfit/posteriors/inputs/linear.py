"""The guaranteed set of a model that is linear in its parameters, when its inputs have bounded errors.

A first, generous set limits the slopes, and those give a polytope, which limits them better. If a straight line may
rise or fall, the set is a polytope for each choice; see Oettli and Prager (1964), Numer. Math. 6, 405–409.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from tightfit._utils.arrays import Floats, Ints, safe_lengths
from tightfit.errors import InconsistentDataError
from tightfit.noise import Gaussian
from tightfit.posteriors.best_fit import BestFit
from tightfit.posteriors.feasible.union import Case
from tightfit.posteriors.inputs.ends import Slopes, allowances, at_ends, conflict, has_sign, intersected, intervals
from tightfit.posteriors.measurement import Measurement, NoGuarantee
from tightfit.solvers.squares import orthonormal

#: Up to so many slopes of unknown sign are tried both ways, which takes 2 ** this polytopes.
MAX_UNKNOWN_SIGNS = 6
#: The slopes are limited anew at most so often, and only while that takes this share off the allowances.
MAX_ROUNDS = 12
LEAST_GAIN = 0.05
#: The first set is made this much larger than its formula says, which dwarfs the rounding of that.
MARGIN = 1.05
#: A bound on the relative rounding error of a sum of products, for up to a few thousand terms.
PRODUCT_ROUNDING = 1e-12


@dataclass(frozen=True)
class TermSlopes:
    """The residual's slope by an input is [left, −X] differentiated, times [1, parameters].

    Attributes:
        middle, radius: an interval for each piece of the inputs' intervals, row, input and term. The left side is
            the first term. Short pieces keep more of the cancellation between a polynomial's terms.
        is_smooth: the rows in which the model is defined and has no jump.
        is_straight: whether the slopes do not depend on the inputs that have errors.
    """

    middle: Floats
    radius: Floats
    is_smooth: np.ndarray
    is_straight: bool

    def over(self, spans: Slopes, sizes: Floats) -> Slopes:
        """Limits on the slopes, from those of `middle[..., 1:] @ parameters` and the parameters' largest sizes."""
        radius = self.radius + PRODUCT_ROUNDING * np.abs(self.middle) * (self.radius > 0)
        spread = _products(radius, np.r_[1.0, sizes])
        lower = np.where(self.is_smooth[:, None], self.middle[..., 0] + spans[0] - spread, -np.inf)
        upper = np.where(self.is_smooth[:, None], self.middle[..., 0] + spans[1] + spread, np.inf)
        return lower.min(axis=0), upper.max(axis=0)


def _products(weights: Floats, sizes: Floats) -> Floats:
    """weights @ sizes, where no weight on an infinite size adds nothing."""
    return np.multiply(weights, sizes, out=np.zeros(weights.shape), where=weights != 0).sum(axis=-1)


def linear_cases(measurement: Measurement, terms: TermSlopes) -> list[Case]:
    """Polytopes that together hold the set."""
    slopes = intersected(_slopes_in_bounds(measurement, terms), _slopes_near_fit(measurement, terms))
    if terms.is_straight and terms.is_smooth.all():
        unknown = ~has_sign(slopes)
        described = np.concatenate([terms.middle[0], terms.radius[0]], axis=2)[unknown]
        distinct, which = np.unique(described, axis=0, return_inverse=True)
        if len(distinct) <= MAX_UNKNOWN_SIGNS:
            signs = product([True, False], repeat=len(distinct))
            return _possible(
                measurement, [_with_signs(slopes, unknown, np.array(rises, bool)[which]) for rises in signs]
            )
    if not np.isfinite(allowances(measurement, slopes)[0]).any():
        raise NoGuarantee(
            f"the errors in {' and '.join(measurement.noisy_inputs.names)} are too large beside their spread to bound "
            "this model's slope, unless every parameter has bounds"
        )
    return [_contracted(measurement, terms, slopes)]


def _with_signs(slopes: Slopes, unknown: np.ndarray, rises: np.ndarray) -> Slopes:
    lower = slopes[0].copy()
    upper = slopes[1].copy()
    lower[unknown] = np.where(rises, 0.0, lower[unknown])
    upper[unknown] = np.where(rises, upper[unknown], 0.0)
    return lower, upper


def _possible(measurement: Measurement, choices: list[Slopes]) -> list[Case]:
    """The polytopes that are not empty."""
    cases = []
    labels = []
    for slopes in choices:
        case = at_ends(measurement, slopes)
        try:
            case.set.require_not_empty()
            cases.append(case)
        except InconsistentDataError as error:
            labels += error.rows
    if not cases:
        raise conflict(measurement, labels)
    return cases


def _contracted(measurement: Measurement, terms: TermSlopes, slopes: Slopes) -> Case:
    (case,) = _possible(measurement, [slopes])
    for _ in range(MAX_ROUNDS):
        unknown = ~has_sign(slopes) & terms.is_smooth[:, None]
        if not unknown.any():
            break
        spans = np.multiply.outer([-np.inf, np.inf], np.ones(terms.middle.shape[:-1]))
        weights = terms.middle[:, unknown, 1:]
        spans[:, :, unknown] = np.reshape(case.set.limits(np.concatenate(weights)), (2, *weights.shape[:-1]))
        sizes = np.abs(case.set.limits(np.eye(case.set.size))).max(axis=0)
        before = allowances(measurement, slopes)[0][terms.is_smooth].sum()
        slopes = intersected(slopes, terms.over((spans[0], spans[1]), sizes))
        (case,) = _possible(measurement, [slopes])
        if allowances(measurement, slopes)[0][terms.is_smooth].sum() > (1 - LEAST_GAIN) * before:
            break
    return case


def _slopes_in_bounds(measurement: Measurement, terms: TermSlopes) -> Slopes:
    weights = terms.middle[..., 1:]
    lower, upper = measurement.parameters.bounds
    sizes = np.maximum(-lower, upper)
    rounding = PRODUCT_ROUNDING * _products(np.abs(weights), np.where(np.isfinite(sizes), sizes, 0.0))
    least = _products(weights.clip(0), lower) + _products(weights.clip(None, 0), upper)
    most = _products(weights.clip(0), upper) + _products(weights.clip(None, 0), lower)
    return terms.over((least - rounding, most + rounding), sizes)


def _slopes_near_fit(measurement: Measurement, terms: TermSlopes) -> Slopes:
    """From 2k + 1 separate sets of rows. At most k hold an outlier, and only those can give too tight a limit."""
    measurement.readings.require_distinct_terms()
    center = BestFit.of(measurement.with_noise(Gaussian())).params.clip(*measurement.parameters.bounds)
    outliers = measurement.outliers
    count = 2 * outliers + 1
    rows = np.arange(len(measurement.y))
    lower, upper = np.stack([_slopes_in_ball(measurement, terms, center, rows[k::count]) for k in range(count)], axis=1)
    return np.sort(lower, axis=0)[outliers], np.sort(upper, axis=0)[outliers]


def _slopes_in_ball(measurement: Measurement, terms: TermSlopes, center: Floats, rows: Ints) -> Slopes:
    """Over a ball about a fit. Far from it, these rows' residuals grow faster than the inputs' errors could explain."""
    readings = measurement.readings
    inputs = measurement.noisy_inputs.values
    unlimited = np.full(inputs.shape, -np.inf), np.full(inputs.shape, np.inf)
    least, greatest = intervals(measurement)
    reach = np.maximum(greatest - inputs, inputs - least)
    own = np.abs(measurement.likelihood.reach()).max(axis=0)
    steepest = np.abs(terms.middle @ np.r_[1.0, center]) + terms.radius @ np.r_[1.0, np.abs(center)]
    at_center = (
        own + (reach * steepest.max(axis=0)).sum(axis=1) + readings.residual_rounding(center, np.arange(len(own)))
    )
    rows = rows[(terms.is_smooth & np.isfinite(at_center) & (at_center > 0))[rows]]
    if len(rows) < len(center):
        return unlimited
    root, basis = orthonormal(readings.X[rows] / at_center[rows, None])
    if root.shape[1] < len(center):
        return unlimited

    # At center + root @ u, each slope has changed by at most `growth` times the length of u.
    steps = safe_lengths(root)
    growth = np.linalg.norm(terms.middle[..., 1:] @ root, axis=-1)
    term_rounding = PRODUCT_ROUNDING * np.abs(readings.X) + (
        0.0 if readings.X_rounding is None else readings.X_rounding
    )
    row_growth = (reach * (growth + terms.radius[..., 1:] @ steps).max(axis=0)).sum(axis=1) + term_rounding @ steps
    room = np.linalg.svd(basis, compute_uv=False)[-1] - MARGIN * np.linalg.norm((row_growth / at_center)[rows])
    if room <= 0:
        return unlimited
    residuals = (readings.y - readings.X @ center)[rows] / at_center[rows]
    length = MARGIN * (np.sqrt(len(rows)) + np.linalg.norm(residuals @ basis)) / room
    level = terms.middle[..., 1:] @ center
    spread = growth * length + PRODUCT_ROUNDING * np.abs(terms.middle[..., 1:]) @ np.abs(center)
    return terms.over((level - spread, level + spread), np.abs(center) + steps * length)
