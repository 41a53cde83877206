"""The questions that any posterior answers, and the linear model that is the usual way to one.

The methods here check their arguments and hand over to `estimation`, where the work is done.
"""

from collections.abc import Hashable
from functools import partial
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Seed, safe_lengths
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation import pipeline, point_fits, sweep
from tightfit.estimation.estimate import Estimate, PointFit
from tightfit.estimation.job import Job
from tightfit.estimation.methods.base import Method
from tightfit.estimation.question import Question, checked_radius
from tightfit.estimation.tradeoff import USUAL_RISK, Tradeoff
from tightfit.noise import DEFAULT_NOISE, Noise
from tightfit.observations.gathering import extended, gathered
from tightfit.observations.reduction import Part
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.posteriors.feasible.curve import CurveSet
from tightfit.posteriors.measurement import Measurement
from tightfit.posteriors.planner import posterior_of
from tightfit.posteriors.posterior import Posterior


class Inference:
    """The questions that any posterior can answer. `Problem` is the one for a linear model.

    Attributes:
        posterior: the set of parameters that the readings allow, and the density on it.
    """

    def __init__(self, posterior: Posterior, names: tuple[str, ...]) -> None:
        self.posterior = posterior
        self._names = names

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the parameters."""
        return self._names

    @property
    def set(self) -> ParameterSet:
        """The parameters that agree with every reading: `contains`, `support` and `halfspaces`."""
        return self.posterior.set

    @one_blas_thread
    def worst_case(
        self, *, target: Any = None, norm: float = np.inf, scale: Any = None, subspace: Any = None
    ) -> Estimate:
        """The smallest ball that is guaranteed to hold the target, and guaranteed limits on each coordinate.

        Args:
            target, norm, scale, subspace: as for `estimate`.

        Returns:
            An `Estimate` at risk 0. Its radius is infinite if the errors have no bound.

        >>> import tightfit as tf
        >>> box = tf.Problem([1, 1], [0.2, 0.8], noise=tf.Bounded(bound=0.5)).worst_case()
        >>> box.lower.round(6), box.upper.round(6)
        (array([0.3]), array([0.7]))
        """
        question = Question.checked(self.names, target, norm, scale, subspace)
        return pipeline.guaranteed(self.posterior, question)

    def estimate(
        self,
        risk: float = 0.05,
        *,
        target: Any = None,
        norm: float = np.inf,
        scale: Any = None,
        subspace: Any = None,
        method: str | Method = "auto",
        confidence: float = 0.99,
        rng: Seed = 0,
    ) -> Estimate:
        """The smallest ball that holds the target with probability 1 − risk.

        Args:
            risk: the probability that may lie outside the ball, from 1e-12 to just under 1.
            target: a matrix S, to ask about S @ x instead of x. A vector is one row.
            norm: the shape of the ball: 1, 2, or `inf` for a cube.
            scale: what each coordinate is divided by before the norm is taken. None is 1, and "auto" is each
                coordinate's own spread, which makes the answer independent of units.
            subspace: `(origin, M)`, to confine the centre to origin + M @ t.
            method: "auto", "sampling", "volume", "spsa", "ellipsoid" or "scenario", or settings such as
                `SPSA(steps=900)`.
            confidence: the chance that random draws do not understate the risk.
            rng: a seed or a NumPy Generator. The same seed gives the same answer on any number of threads.

        Returns:
            An `Estimate`, with its certificate and its worst case.

        >>> import tightfit as tf
        >>> box = tf.Problem([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5)).estimate(0.25)
        >>> round(box.radius, 2), round(box.worst_case.radius, 2)
        (0.15, 0.2)
        """
        question = Question.checked(self.names, target, norm, scale, subspace)
        return self.solve(question, risk, confidence, rng, method)[0]

    @one_blas_thread
    def solve(
        self, question: Question, risk: float, confidence: float, rng: Seed, method: str | Method = "auto"
    ) -> tuple[Estimate, Floats]:
        """For front ends: the estimate for a checked question, and parameters that agree with every reading."""
        risk = checks.probability(risk, "risk")
        confidence = checks.probability(confidence, "confidence")
        is_box = question.norm == np.inf and np.count_nonzero(question.target, axis=1).max() == 1
        job = Job(self.posterior.for_risk(risk, box=is_box), question, risk, confidence, checks.generator(rng))
        return self._probable(job, method)

    def _probable(self, job: Job, method: str | Method) -> tuple[Estimate, Floats]:
        return pipeline.probable(job, method)

    def tradeoff(
        self,
        risks: Any = None,
        *,
        target: Any = None,
        norm: float = np.inf,
        scale: Any = None,
        subspace: Any = None,
        method: str | Method = "auto",
        confidence: float = 0.99,
        rng: Seed = 0,
    ) -> Tradeoff:
        """The smallest radius against the risk.

        Args:
            risks: those to plot; by default from 0.99 to 0.001.
            target, norm, scale, subspace, method, confidence, rng: as for `estimate`.

        Returns:
            A `Tradeoff`, which works out each point of the curve when it is first needed.

        >>> import tightfit as tf
        >>> curve = tf.Problem([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5)).tradeoff([0.5, 0.25])
        >>> curve.radii.round(2)
        array([0.1 , 0.15])
        """
        question = Question.checked(self.names, target, norm, scale, subspace)
        seed = checks.seed(rng)
        first = self._point(question, method, confidence, seed, USUAL_RISK)
        # The first point settles an automatic scale, so that all the radii are in the same units.
        point_at = partial(self._point, question.scaled(first.scale), method, confidence, seed)
        return Tradeoff(point_at, first.worst_case, self.posterior.density.is_log_concave, risks)

    def _point(self, question: Question, method: str | Method, confidence: float, seed: int, risk: float) -> Estimate:
        return self.solve(question, risk, confidence, seed, method)[0]

    @one_blas_thread
    def risk_of(
        self,
        center: Any,
        radius: float,
        *,
        target: Any = None,
        norm: float = np.inf,
        scale: Any = None,
        rng: Seed = 0,
    ) -> float:
        """The probability that the target lies outside a given ball.

        Args:
            center, radius: the ball. To check an `Estimate`, also pass its `scale`.
            target, norm, scale, rng: as for `estimate`.

        Returns:
            An estimate of that probability, and not an upper limit on it.

        >>> import tightfit as tf
        >>> problem = tf.Problem([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5))
        >>> round(problem.risk_of([0.5], 0.1), 1)
        0.5
        """
        question = Question.checked(self.names, target, norm, scale)
        center = checks.vector(center, "center", len(question.target), "coordinate")
        return pipeline.mass_outside(self.posterior, question, center, checked_radius(radius), checks.generator(rng))

    @one_blas_thread
    def sample(self, count: int, *, rng: Seed = 0) -> Floats:
        """Draws of the parameters given the readings. They are close to independent.

        Args:
            count: how many.
            rng: a seed or a NumPy Generator.

        Returns:
            An array with one draw a row.

        >>> import tightfit as tf
        >>> tf.Problem([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5)).sample(100).shape
        (100, 1)
        """
        count = checks.whole(count, "count")
        generator = checks.generator(rng)
        if count * len(self.names) > checks.MAX_NUMBERS:
            raise InputError(f"{count:,} draws are past the limit of {checks.MAX_NUMBERS:,} numbers. Draw in batches.")
        return pipeline.sample(self.posterior, len(self.names), count, generator)

    @one_blas_thread
    def notes(self) -> list[str]:
        """What was assumed or learned about the errors, their tests, and how any guarantee depends on their limits.

        Returns:
            The sentences that a fit's summary would have.

        >>> import tightfit as tf
        >>> tf.Problem([1, 1], [0.2, 0.8], noise=tf.Bounded(bound=0.5)).notes()[-1][:48]
        'The limits on the errors could be 40 % narrower '
        """
        return self.posterior.notes()


class Problem(Inference):
    """The model y = X x + q.

    Args:
        X: one row for each reading and one column for each parameter. A DataFrame lends its names and index.
        y: the readings.
        noise: what is known about q, such as `Uniform(bound=0.5)`.
        bounds: prior limits `(lower, upper)` on x, each a number or one a parameter and possibly
            infinite; or a mapping from names to `(lower, upper)`.
        constraints: prior limits `(G, h)`, for G @ x <= h.
        outliers: how many rows may be wrong by any amount.
        names: one for each parameter; "x0", "x1", ... by default.
        labels: one for each row, for messages; its position by default.

    >>> import tightfit as tf
    >>> problem = tf.Problem([[1, 0], [1, 1], [1, 2]], [1.0, 3.1, 4.9], noise=tf.Uniform(bound=0.2))
    >>> problem.set.contains([1, 2])
    True
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        noise: Noise = DEFAULT_NOISE,
        bounds: Any = None,
        constraints: Any = None,
        outliers: int = 0,
        names: Any = None,
        labels: Any = None,
    ) -> None:
        outliers = checks.whole(outliers, "outliers")
        part = gathered(X, y, noise, outliers, (bounds, constraints), names, labels, copy=True)
        self._adopt(Measurement.of(part.readings, part.noise, outliers, noise), part.noise, noise)

    @classmethod
    def from_measurement(cls, measurement: Measurement, noise: Noise, stated: Noise) -> Self:
        """For front ends: the problem of rows that are checked already.

        `noise` is that of the readings with numbers for its sizes, and `stated` the same as the user gave it.
        """
        problem = cls.__new__(cls)
        cls._adopt(problem, measurement, noise, stated)
        return problem

    @classmethod
    def from_part(cls, part: Part, stated: Noise, outliers: int) -> Self:
        """For front ends: the same for a linear model whose inputs are exact."""
        return cls.from_measurement(Measurement.of(part.readings, part.noise, outliers, stated), part.noise, stated)

    def _adopt(self, measurement: Measurement, noise: Noise, stated: Noise) -> None:
        self.measurement = measurement
        self.readings = measurement.readings
        self._noise = noise
        self._stated = stated
        super().__init__(posterior_of(measurement), measurement.readings.names)

    def _require_exact_inputs(self, question: str) -> None:
        if self.measurement.inputs is not None:
            raise InputError(f"{question} cannot allow for these errors in the inputs. Fit again without input_noise.")
        if self.readings.sides is not None:
            raise InputError(f"{question} cannot use censored readings.")

    @property
    def noise(self) -> Noise:
        """The noise model."""
        return self._noise

    @property
    def suspects(self) -> list[Hashable]:
        """The labels of the rows that are probably outliers. Empty unless `outliers` was given."""
        return self.readings.labelled(self.posterior.suspects())

    def extended(self, X: Any, y: Any, *, noise: Noise | None = None, labels: Any = None) -> Self:
        """The same problem with further rows.

        With `Bounded`, `Uniform`, `Rounded` or `Gaussian` and no outliers, rows that cannot matter are dropped,
        so time and memory do not grow with the record. Other models keep every row.

        Args:
            X, y: the new rows. A plain vector is one row, unless there is one parameter.
            noise: the sizes of the new rows' errors, if they differ from row to row.
            labels: one for each new row, for messages.

        Returns:
            A new `Problem`. This one stays as it is.

        >>> import tightfit as tf
        >>> problem = tf.Problem([1], [0.2], noise=tf.Bounded(bound=0.5))
        >>> problem.extended([1], [0.8]).worst_case().lower.round(6)
        array([0.3])
        """
        self._require_exact_inputs("extended")
        if not self.readings.is_linear:
            raise InputError("Only a linear model can be extended. Fit a curve again, with all its rows.")
        old = Part(self.readings, self._noise)
        part = extended(old, self._stated, self.measurement.outliers, X, y, noise, labels)
        return self.from_part(part, noise or self._stated, self.measurement.outliers)

    @one_blas_thread
    def least_squares(self) -> PointFit:
        """Least squares, with each error centred and weighted by its size. Prior limits play no part.

        With errors in the inputs, it is York's estimate. A curve's is the best fit within its bounds.

        Returns:
            A `PointFit`, with the usual standard errors.

        >>> import tightfit as tf
        >>> tf.Problem([1, 1, 1], [0, 0, 3]).least_squares().params.round(6)
        array([1.])
        """
        readings = self.readings
        if readings.is_linear and self.measurement.inputs is None:
            return point_fits.least_squares(readings, self._noise)
        if not self.posterior.has_distribution:
            self._require_exact_inputs("least_squares")
        if readings.count - self.measurement.outliers > len(readings.parameters.free):
            params, root, _ = self.posterior.classical()
            errors = safe_lengths(root)
        else:
            params = self.posterior.best_fit.params
            errors = np.full(len(params), np.inf)
        return PointFit(params, readings.y - readings.model.values(params), errors)

    @one_blas_thread
    def minimax(self) -> PointFit:
        """The parameters, within the prior limits, whose largest residual is the smallest.

        Each error is centred and weighted by its size. This fit exists even if the set is empty. A curve's is the
        best that a search can find.

        Returns:
            A `PointFit`.

        >>> import tightfit as tf
        >>> tf.Problem([1, 1, 1], [0, 0, 3]).minimax().params.round(6)
        array([1.5])
        """
        self._require_exact_inputs("minimax")
        if isinstance(self.set, CurveSet):
            params = self.set.minimax()
            return PointFit(params, self.readings.y - self.readings.model.values(params))
        return point_fits.minimax(self.readings, self._noise)

    @one_blas_thread
    def sweep_bound(self, bounds: Any = None, *, target: Any = None) -> sweep.BoundSweep:
        """The guaranteed limits for each of several bounds on the errors.

        Of the noise model, only where each row's error is centred and its size beside the others' are kept. A
        curve needs finite bounds on its parameters.

        Args:
            bounds: those to try; by default from the smallest that fits up to three times it.
            target: as for `estimate`.

        Returns:
            A `BoundSweep`.

        >>> import tightfit as tf
        >>> tf.Problem([1, 1], [0.2, 0.8]).sweep_bound([0.5, 1]).widths.round(6)
        array([[0.4],
               [1.4]])
        """
        question = Question.checked(self.names, target, np.inf, None)
        self._require_exact_inputs("sweep_bound")
        return sweep.swept(self.measurement, self.minimax(), question, bounds)

    def __repr__(self) -> str:
        readings = checks.counted(self.readings.count, "reading")
        parameters = checks.counted(len(self.names), "parameter")
        return f"Problem({readings}, {parameters}, {self._noise})"


@one_blas_thread
def estimate(
    X: Any,
    y: Any,
    *,
    noise: Noise = DEFAULT_NOISE,
    risk: float = 0.05,
    bounds: Any = None,
    constraints: Any = None,
    outliers: int = 0,
    names: Any = None,
    target: Any = None,
    norm: float = np.inf,
    scale: Any = None,
    subspace: Any = None,
    method: str | Method = "auto",
    confidence: float = 0.99,
    rng: Seed = 0,
) -> Estimate:
    """`Problem(X, y, ...).estimate(risk, ...)` in one call. Nothing outlives the call, so X is not copied.

    Args:
        X, y, noise, bounds, constraints, outliers, names: as for `Problem`.
        risk, target, norm, scale, subspace, method, confidence, rng: as for `Problem.estimate`.

    Returns:
        An `Estimate`, with its certificate and its worst case.

    >>> import tightfit as tf
    >>> box = tf.estimate([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5), risk=0.25)
    >>> round(box.radius, 2)
    0.15
    """
    outliers = checks.whole(outliers, "outliers")
    part = gathered(X, y, noise, outliers, (bounds, constraints), names, None, copy=False)
    return Problem.from_part(part, noise, outliers).estimate(
        risk, target=target, norm=norm, scale=scale, subspace=subspace, method=method, confidence=confidence, rng=rng
    )
