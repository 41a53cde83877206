"""The plant's equations after a prefilter: linear in the parameters, but for a remainder that can be bounded.

Let the true outputs be x = c + η, with c the centres of their intervals. For any filter F, and with nothing left out,

    η = F⁻¹ (B u − A c + σ) + F⁻¹ w + F⁻¹ (F − A) η.

σ is what A η comes to on the steps that lead a segment, where no equation holds; it stands for the unknown initial
state. The first term is linear in the parameters and σ. The last is the remainder: it is the product of two small
factors once F is close to every A that is still possible and the intervals have shrunk.
"""

import numpy as np

from tightfit._utils.arrays import SCALE_FLOOR, TINY, Floats
from tightfit.identification.guarantee.evidence import OUTWARD, Evidence, Intervals
from tightfit.identification.guarantee.prefilter import Prefilter, UnusableFilter
from tightfit.identification.guarantee.zonotope import Zonotope
from tightfit.identification.records import has_no_gap
from tightfit.identification.recursion import for_each_output
from tightfit.identification.segments import Segments, most_segments
from tightfit.solvers.proof import sum_error
from tightfit.solvers.strips import DATA_ROUNDING


class FilteredEquations:
    """|η − level − X @ z| <= `fixed` + `mismatch(...)` + `rounding(...)`, for z = (parameters − nominal, σ).

    There is a row for each step and output that is used. With P = 0 these are the plain equations, which need no σ.

    Attributes:
        steps, outputs: the row and the column of the record that each row is about.
        lasting: the part of `fixed` that comes from rounding and the disturbance, which no smaller cell removes.
        radius: the bound on each |η| that is known so far.
    """

    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, evidence: Evidence, known: Intervals, nominal: Floats, P: Floats) -> None:
        self.structure = structure = evidence.structure
        self.nominal = nominal
        self.is_plain = not P.any()
        regressors = evidence.regressors(known)
        complete = has_no_gap(regressors, known.center)
        self._segments = segments = Segments.of(
            complete, structure.memory, None if self.is_plain else most_segments(structure)
        )
        if not len(segments):
            raise UnusableFilter
        self._filter = Prefilter(P, segments)
        self._radii = known.radius[segments.steps]
        self._used = ~segments.leading if self.is_plain else np.ones(len(segments), bool)

        regressors = segments.at_equations(regressors)
        input_radii = segments.at_equations(structure.regressor_radii(evidence.record, np.zeros(known.radius.shape)))
        self.X, self._column_errors = self._columns(regressors, input_radii)
        level, level_error = self._level(regressors, input_radii, evidence.disturbance.center, known.center)
        fixed = level_error + self._filter.carried(segments.at_equations(evidence.disturbance.radius))
        self.lasting = self._rows(fixed)
        fixed = fixed + self._nominal_mismatch()

        self.level = self._rows(level)
        self.fixed = self._rows(fixed) * OUTWARD
        self.radius = self._rows(self._radii)
        self.steps = np.repeat(segments.steps[self._used], len(structure.outputs))
        self.outputs = np.tile(np.arange(len(structure.outputs)), self._used.sum())
        if not np.isfinite(self.X).all() or not np.isfinite(self.level + self.fixed).all():
            raise UnusableFilter

    def _rows(self, values: Floats) -> Floats:
        return values[self._used].reshape(-1, *values.shape[2:])

    def _columns(self, regressors: Floats, input_radii: Floats) -> tuple[Floats, Floats]:
        """X, and by output and column a bound on its errors."""
        outputs = len(self.structure.outputs)
        X, errors = self._filter.filtered(for_each_output(regressors, outputs))
        errors += np.kron(self._filter.gain, input_radii.max(axis=0))
        if self.is_plain:
            return self._rows(X), errors
        free, free_errors = self._filter.filtered(self._segments.leading_impulses(outputs))
        X = np.concatenate([X, self._segments.separated(free)], axis=2)
        return self._rows(X), np.c_[errors, np.tile(free_errors, self._segments.count)]

    def _level(
        self, regressors: Floats, input_radii: Floats, disturbance: Floats, centers: Floats
    ) -> tuple[Floats, Floats]:
        """F⁻¹ (B u − A c) at the nominal parameters, and by position and output a bound on its error."""
        params = self.structure.by_output(self.nominal)
        disturbance = self._segments.at_equations(disturbance)
        centers = self._segments.at_equations(centers)
        level, error = self._filter.filtered((regressors @ params + disturbance - centers)[:, :, None])
        # Twice the rounding of this sum, to cover a record that was itself simulated in floating point.
        terms = np.abs(regressors) @ np.abs(params) + np.abs(disturbance) + np.abs(centers)
        rounding = (2 * sum_error(len(params)) + DATA_ROUNDING) * terms + input_radii @ np.abs(params)
        return level[:, :, 0], error.T + self._filter.carried(rounding)

    def _nominal_mismatch(self) -> Floats:
        difference = self.structure.recursion(self.nominal) - self._filter.P
        difference[0] = 0.0
        return self._through(difference[None], DATA_ROUNDING * np.abs(difference))

    def _through(self, polynomials: Floats, slack: Floats) -> Floats:
        """A bound on F⁻¹ D η, where D is a signed sum of the `polynomials`, to within `slack`."""
        polynomials = polynomials[polynomials.any(axis=(1, 2, 3))]
        rest = self._filter.gain @ slack.sum(axis=0) @ self._radii.max(axis=0)
        return self._filter.carried_through(polynomials, self._radii) + rest

    def mismatch(self, deviations: Zonotope) -> Floats:
        """The part of the remainder that grows with the a's distance from the nominal ones, for each row.

        It holds for deviations that are within the zonotope's generators and slack.
        """
        size = len(self.nominal)
        if self.is_plain:  # each coefficient then counts alone, so only the box matters
            polynomials = np.abs(self.structure.recursion(deviations.extent[:size]))[None]
            return self._rows(self._through(polynomials, np.zeros(polynomials.shape[1:]))) * OUTWARD
        polynomials = self.structure.recursion(deviations.generators[:size].T)
        return (
            self._rows(self._through(polynomials, np.abs(self.structure.recursion(deviations.slack[:size])))) * OUTWARD
        )

    def responses(self, changes: Floats) -> Floats:
        """For each column of changes to the parameters, a row with the impulse response that they add to F⁻¹ A."""
        polynomials = self.structure.recursion(changes[: len(self.nominal)].T)
        # In units of each output's own radius, so that the outputs' units do not matter.
        units = self._radii.max(axis=0) + SCALE_FLOOR
        return np.array([(self._filter.response(one) * units / units[:, None]).ravel() for one in polynomials])

    def rounding(self, extent: Floats) -> Floats:
        """What the errors of X can come to for |z| <= extent, for each row."""
        return (self._column_errors @ extent)[self.outputs] * OUTWARD + TINY

    def extent_with_initial_state(self, extent: Floats) -> Floats:
        """Bounds on |z|, from those on the parameters' deviations and from σ = A η."""
        outputs = len(self.structure.outputs)
        largest = np.abs(self.structure.recursion(np.abs(self.nominal) + extent)).sum(axis=0) + np.eye(outputs)
        each_step = largest @ self._radii.max(axis=0) * OUTWARD
        return np.r_[extent, np.tile(each_step, (self.X.shape[1] - len(extent)) // outputs)]

    @property
    def gain(self) -> Floats:
        """By output and output, the most that the filter can magnify a bounded signal."""
        return self._filter.gain
