"""The model y = x + e with A x = B u: its simulation from an unknown initial state, and its least-squares fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tightfit._kernels.recursions import recur
from tightfit._utils.arrays import EPS, SCALE_FLOOR, Bools, Floats, Ints
from tightfit.identification.records import Record, has_no_gap
from tightfit.identification.recursion import Recursion, for_each_output, impulse_response, with_poles_within
from tightfit.identification.segments import Segments, most_segments
from tightfit.identification.structure import Structure
from tightfit.likelihoods.outputs import readings_as_one
from tightfit.solvers.levenberg import LevenbergMarquardt, damped_steps, triangles
from tightfit.solvers.proof import sum_error

#: The search starts from low-pass prefilters with all their poles here, for slow to very fast sampling.
STARTING_POLES = (0.0, 0.7, 0.92, 0.98)
PREFILTER_PASSES = 4
MOST_STEPS = 60
#: The search ends when a step would gain less than this share of one reading's mean square, far under a standard error.
SMALLEST_GAIN = 1e-4
#: The starts are close, and slow poles make a thin valley, along which any more damping would creep.
FIRST_DAMPING = 1e-12
#: Two starts whose sums of squares agree to this share are in the same valley.
SAME_VALLEY = 1e-3
#: The rounding of a simulation is allowed for up to this share of the largest output.
MOST_ROUNDING = 1e-4


@dataclass(frozen=True)
class OutputError:
    """A structure run along a record. Its unknowns are the parameters, and then the first outputs of each segment.

    Attributes:
        sizes: by step and output, what each error is divided by in the sum of squares.
        lower, upper: prior limits on the parameters.
        all_segments: whether to keep every segment, however many there are.
    """

    structure: Structure
    record: Record
    sizes: Floats
    lower: Floats
    upper: Floats
    all_segments: bool = False

    @cached_property
    def _input_regressors(self) -> Floats:
        return self.structure.regressors(self.record.with_outputs(np.zeros(self.record.y.shape)))

    @cached_property
    def segments(self) -> Segments:
        """A gap in the input ends a segment. A gap in the outputs does not, but a segment begins with a reading."""
        memory = self.structure.memory
        runs = Segments.of(has_no_gap(self._input_regressors), memory)
        is_read = has_no_gap(self.record.y[runs.steps])
        complete = np.zeros(len(self.record.y), bool)
        for positions in np.split(np.arange(len(runs)), np.flatnonzero(runs.ages == 0)[1:]):
            read = runs.steps[positions[is_read[positions]]]
            if len(read) > memory:
                complete[read[0] + memory : runs.steps[positions[-1]] + 1] = True
        return Segments.of(complete, memory, None if self.all_segments else most_segments(self.structure))

    @cached_property
    def observed(self) -> Bools:
        """By position and output, where there is a reading. One that two segments share counts in the first."""
        steps = self.segments.steps
        is_new = steps > np.maximum.accumulate(np.r_[-1, steps[:-1]])
        return ~np.isnan(self.record.y[steps]) & is_new[:, None]

    @cached_property
    def places(self) -> tuple[Ints, Ints]:
        """The step and the output of each reading that is used."""
        positions, outputs = np.nonzero(self.observed)
        return self.segments.steps[positions], outputs

    @cached_property
    def _readings(self) -> Floats:
        return self.at_readings(self.record.y)

    @cached_property
    def regressors_along(self) -> Floats:
        """By position, with zero for the past outputs."""
        return self.segments.at_equations(self._input_regressors)

    @cached_property
    def bounds(self) -> Floats:
        """The lower limits of all the unknowns, and under them the upper."""
        endless = np.full(self.segments.leading.sum() * len(self.structure.outputs), np.inf)
        return np.array([np.r_[self.lower, -endless], np.r_[self.upper, endless]])

    @cached_property
    def _weights(self) -> Floats:
        return 1 / self.at_readings(self.sizes)

    def at_readings(self, values: Floats) -> Floats:
        """Values by step and output, as one for each reading that is used."""
        return values[self.places]

    def params(self, unknowns: Floats) -> Floats:
        """The parameters among the unknowns."""
        return unknowns[: len(self.lower)]

    def _recursion(self, P: Floats) -> Recursion:
        return Recursion(P, np.where(self.segments.leading, 0, self.structure.memory))

    def simulated(self, unknowns: Floats) -> Floats:
        """x by position and output."""
        params = self.params(unknowns)
        forcing = self.regressors_along @ self.structure.by_output(params)
        forcing[self.segments.leading] = unknowns[len(params) :].reshape(-1, forcing.shape[1])
        return self._recursion(self.structure.recursion(params))(forcing)

    def residuals(self, unknowns: Floats) -> Floats:
        """y − x for each reading."""
        return self._readings - self.simulated(unknowns)[self.observed]

    def readings_as_one(self, unknowns: Floats) -> float:
        """How many are worth one independent reading, by the correlation of each residual with the next."""
        residuals = self.residuals(unknowns)
        by_output = [residuals[self.places[1] == output] for output in range(len(self.structure.outputs))]
        return max(1.0, *(float(readings_as_one(one)) for one in by_output))

    def linearised(self, unknowns: Floats) -> tuple[Floats, Floats]:
        """x for each reading, and its derivatives, a row for each."""
        x = self.simulated(unknowns)
        recursion = self._recursion(self.structure.recursion(self.params(unknowns)))
        return x[self.observed], self._filtered(recursion, self.regressors_with(x))

    def regressors_with(self, x: Floats) -> Floats:
        """By position, with x as the past outputs."""
        regressors = self.regressors_along.copy()
        for j in self.structure.feedback:
            term = self.structure.terms[j]
            regressors[:, j] = self.structure.sign * np.roll(x[:, term.column], term.lag)
        regressors[self.segments.leading] = 0.0
        return regressors

    def _filtered(self, recursion: Recursion, regressors: Floats) -> Floats:
        """The response to each regressor and to each initial value, a row for each reading."""
        outputs = len(self.structure.outputs)
        forced = recursion(for_each_output(regressors, outputs))
        free = self.segments.separated(recursion(self.segments.leading_impulses(outputs)))
        return np.concatenate([forced, free], axis=2)[self.observed]

    def cost(self, unknowns: Floats) -> float:
        """The weighted sum of squares; infinite if the simulation overflows."""
        total = float(np.square(self.residuals(unknowns) * self._weights).sum())
        return total if np.isfinite(total) else np.inf

    def many_values(self, unknowns: Floats) -> Floats:
        """x at each reading (across), for each row of unknowns."""
        structure = self.structure
        outputs = len(structure.outputs)
        params = unknowns[:, : len(self.lower)]
        weights = params.reshape(len(params), outputs, structure.size).transpose(2, 1, 0).reshape(structure.size, -1)
        x = (self.regressors_along @ weights).reshape(len(self.segments), outputs, len(params))
        x[self.segments.leading] = unknowns[:, len(self.lower) :].T.reshape(-1, outputs, len(params))
        recur(x, np.ascontiguousarray(np.moveaxis(structure.recursion(params), 0, -1)), self.segments.leading)
        return x[self.observed].T

    @np.errstate(all="ignore")
    def free_runs(self, params: Floats, disturbance: Floats) -> tuple[Floats, Floats]:
        """x for each reading, from the initial states that fit best, and its derivatives by the parameters.

        `disturbance`, by step and output, is added to each equation.
        """
        segments = self.segments
        outputs = len(self.structure.outputs)
        recursion = self._recursion(self.structure.recursion(params))
        free = recursion(segments.leading_impulses(outputs))
        weights = self.observed / self.sizes[segments.steps]

        def fitted_freely(signals: Floats) -> Floats:
            """The free responses that come nearest to each column of the signals, segment by segment."""
            nearest = np.full(signals.shape, np.nan)
            for part in np.split(np.arange(len(segments)), np.flatnonzero(segments.ages == 0)[1:]):
                X, y = ((one[part] * weights[part, :, None]).reshape(-1, one.shape[2]) for one in (free, signals))
                if np.isfinite(X).all() and np.isfinite(y).all():
                    nearest[part] = free[part] @ np.linalg.lstsq(X, y)[0]
            return nearest

        x = recursion(self.regressors_along @ self.structure.by_output(params) + segments.at_equations(disturbance))
        x += fitted_freely(np.nan_to_num(self.record.y[segments.steps] - x)[:, :, None])[:, :, 0]
        sensitivities = recursion(for_each_output(self.regressors_with(x), outputs))
        return x[self.observed], (sensitivities - fitted_freely(sensitivities))[self.observed]

    def with_first_readings(self, params: Floats) -> Floats:
        """Unknowns whose initial state is as it was read."""
        return np.r_[params, interpolated(self.record.y[self.segments.steps])[self.segments.leading].ravel()]

    @np.errstate(all="ignore")
    def rounding(self, unknowns: Floats) -> Floats:
        """For each reading, how far the rounding of the signals and of the simulation can move its residual."""
        structure = self.structure
        params = self.params(unknowns)
        weights = np.abs(structure.by_output(params))
        inputs = self.segments.at_equations(structure.regressor_radii(self.record, np.zeros(self.record.y.shape)))
        terms = np.abs(self.regressors_with(self.simulated(unknowns))) @ weights
        forcing = np.maximum.accumulate(inputs @ weights + sum_error(structure.size) * terms)
        steps = int(self.segments.ages.max()) + 1
        gains = np.abs(impulse_response(structure.recursion(params), steps)).cumsum(axis=0)
        carried = np.einsum("kij,kj->ki", gains[self.segments.ages], forcing)[self.observed]
        # A poor fit can magnify without end, and must not pass for one that fits to within rounding.
        carried = np.fmin(carried, MOST_ROUNDING * np.abs(self._readings).max())
        return carried + self.at_readings(self.record.y_rounding) + EPS * np.abs(self._readings) + SCALE_FLOOR

    @np.errstate(all="ignore")
    def least_squares(self) -> Floats:
        """The unknowns with the smallest sum of squares that a search from several starts finds."""
        starts = sorted((self._prefiltered_fit(pole) for pole in STARTING_POLES), key=self.cost)
        apart = [start for start in starts if self.cost(start) > self.cost(starts[0]) * (1 + SAME_VALLEY)]
        return min((self.refined(start) for start in [starts[0], *apart[:1]]), key=self.cost)

    def _prefiltered_fit(self, pole: float) -> Floats:
        """Least squares on the equations filtered by 1 / A of the last pass (Steiglitz and McBride, 1965)."""
        structure = self.structure
        y = interpolated(self.record.y[self.segments.steps])
        regressors = self.regressors_with(y)
        P = -np.poly([pole] * structure.memory)[:, None, None] * np.eye(len(structure.outputs))
        start = self.with_first_readings(np.zeros(len(self.lower)).clip(self.lower, self.upper))
        fits = [start]
        for _ in range(PREFILTER_PASSES):
            recursion = self._recursion(P)
            X = self._filtered(recursion, regressors)
            # On the leading steps the "equation" is y = initial value, whose residual enters the filter like any other.
            misfit = recursion(y)[self.observed] - X @ start
            if not np.isfinite(misfit).all():
                break
            step = next(damped_steps(X * self._weights[:, None], misfit * self._weights, self.bounds - start))
            fits.append((start + step).clip(*self.bounds))
            P = with_poles_within(structure.recursion(self.params(fits[-1])), 1.0)
        return min(fits, key=self.cost)

    @np.errstate(all="ignore")
    def refined(self, unknowns: Floats) -> Floats:
        """The nearest minimum of the sum of squares."""
        tolerance = SMALLEST_GAIN / len(self._readings)
        any_step = np.full(len(unknowns), np.inf)
        search = LevenbergMarquardt(
            self._triangles, self.bounds, any_step, tolerance, MOST_STEPS, first_damping=FIRST_DAMPING
        )
        return search.run(unknowns[None])[0][0]

    def _triangles(self, points: Floats) -> Floats:
        values, jacobian = self.linearised(points[0])
        columns = np.vstack([jacobian.T, self._readings - values]) * self._weights
        return triangles(columns[:, None])


def interpolated(y: Floats) -> Floats:
    """With straight lines across the gaps of each column."""
    positions = np.arange(len(y))
    return np.column_stack([np.interp(positions, positions[~np.isnan(one)], one[~np.isnan(one)]) for one in y.T])
