"""A linear model with its errors."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Seed, safe_lengths
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation.estimate import Estimate, PointFit
from tightfit.estimation.inference import Inference
from tightfit.estimation.question import Question
from tightfit.estimation.sweep import BoundSweep
from tightfit.noise import DEFAULT_NOISE, Bounded, Noise, checked_noise
from tightfit.observations.chunks import gathered
from tightfit.observations.conflict import require_possible_prior
from tightfit.observations.readings import Readings
from tightfit.observations.reduction import Part, can_reduce, merged
from tightfit.posteriors.dispatch import posterior_for
from tightfit.solvers import fits
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.strips import Strips, accurate_residuals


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
        self._adopt(gathered(X, y, noise, outliers, (bounds, constraints), names, labels, copy=True), noise, outliers)

    def _adopt(self, part: Part, stated: Noise, outliers: int) -> None:
        self.readings, self._noise, self._stated, self._outliers = part.readings, part.noise, stated, outliers
        super().__init__(posterior_for(self.readings, self._noise, outliers), self.readings.names)

    @classmethod
    def from_part(cls, part: Part, stated: Noise, outliers: int) -> Self:
        problem = cls.__new__(cls)
        problem._adopt(part, stated, outliers)
        return problem

    def extended(self, X: Any, y: Any, *, noise: Noise | None = None, labels: Any = None) -> Self:
        """A new problem with further rows. A plain vector is one row, unless there is one parameter.

        With `Bounded`, `Uniform`, `Rounded` or `Gaussian` and no outliers, rows that cannot matter are dropped,
        so time and memory do not grow with the record. Other models keep every row.

        `noise` gives the sizes of the new rows' errors, if they differ from row to row.
        """
        old = self.readings
        if self._noise.template().couples_rows:
            raise InputError(f"{self._noise} describes one whole record, so it cannot be extended.")
        if (
            noise is None
            and self._noise.by_row
            and (self._stated.by_row or self._stated.columns or self._stated.needs_digits)
        ):
            raise InputError("The errors' sizes differ from row to row, so those of the new rows need noise=.")
        columns = [*map(str, getattr(X, "columns", ()))]
        X = X[list(old.names)] if sorted(columns) == sorted(old.names) and columns != list(old.names) else X
        X = (
            checks.matrix(np.reshape(X, (-1, 1)) if old.size == 1 and np.ndim(X) < 2 else X, "X", old.size)
            if not hasattr(X, "columns")
            else X
        )
        new = Readings.checked(X, y, None, None, None, labels)
        if new.size != old.size:
            raise InputError(f"X has {new.size} columns, but there are {old.size} parameters.")
        new = replace(new, labels=range(old.count, old.count + new.count)) if isinstance(new.labels, range) else new
        stated = noise or (self._stated if self._noise.by_row else self._noise)
        part = merged([Part(old, self._noise), Part(new, checked_noise(stated).resolved(new.y), old.count)])
        return self.from_part(
            part.reduced() if can_reduce(self._noise, self._outliers) else part, noise or self._stated, self._outliers
        )

    @property
    def noise(self) -> Noise:
        """The noise model."""
        return self._noise

    @property
    def suspects(self) -> list[Hashable]:
        """The labels of the rows that are probably outliers. Empty unless `outliers` was given."""
        return self.readings.labelled(self.posterior.suspects())

    @one_blas_thread
    def least_squares(self) -> PointFit:
        """Least squares, with each error centred and weighted by its size. Prior limits play no part."""
        readings = self.readings
        try:
            X, y = readings.standardised(self._noise.likelihood(len(readings.y)))
            params, frame = fits.least_squares(X, y)
        except UnboundedSet as endless:
            raise readings.undetermined(endless.directions) from None
        spare = readings.count - readings.size
        sd = np.linalg.norm(accurate_residuals(X, y, params)[0]) / spare**0.5 if spare else np.inf
        return self._point_fit(params, sd * safe_lengths(frame.vectors(np.eye(readings.size))))

    @one_blas_thread
    def minimax(self) -> PointFit:
        """The parameters, within the prior limits, whose largest residual is the smallest.

        Each error is centred and weighted by its size. This fit exists even if the set is empty.
        """
        readings, prior = self.readings, self.readings.prior
        if readings.dropped is not None:
            raise InputError("This needs every row, and this long record has been thinned to those that cut the set.")
        middle, size = self._noise.middle_and_size(len(readings.y))
        strips = Strips(readings.X, readings.y, middle, middle) + prior
        require_possible_prior(readings)
        try:
            fits.require_independent(strips.rows)
        except UnboundedSet as endless:
            raise readings.undetermined(endless.directions) from None
        # If rows of no width conflict, they too must give way.
        for margins in (size, size + (size.max() or 1.0) * 1e-6):
            stretch = fits.minimax_fit(strips, np.concatenate([margins, np.zeros(len(prior))]))
            if stretch is not None:
                return self._point_fit(stretch.point.clip(readings.lower, readings.upper))
        raise InputError("The prior limits leave too little room for a minimax fit. Loosen them.")

    @one_blas_thread
    def sweep_bound(self, bounds: Any = None, *, target: Any = None) -> BoundSweep:
        """The guaranteed limits for each of `bounds`: by default from the smallest that fits up to three times it.

        Of the noise model, only where each row's error is centred and its size beside the others' are kept.
        """
        readings, question = self.readings, Question.checked(self.names, target, np.inf, None)
        middle, size = self._noise.middle_and_size(len(readings.y))
        size = size / size.max() if size.any() else size + 1
        gaps = np.abs(self.minimax().residuals - middle)
        smallest = float(np.divide(gaps, size, out=np.zeros(len(gaps)), where=size > 0).max())
        given = smallest * np.array([1.001, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 3]) if bounds is None else bounds
        given = checks.vector(given, "bounds", np.size(given), "try")
        noises = [Bounded(low=middle - bound * size, high=middle + bound * size) for bound in given]
        limits = [posterior_for(readings, noise, self._outliers).limits(question.target) for noise in noises]
        lower, upper = np.array(limits).reshape(len(given), 2, -1).transpose(1, 0, 2)
        return BoundSweep(smallest, given, lower, upper, question.names)

    def _point_fit(self, params: Floats, standard_errors: Floats | None = None) -> PointFit:
        return PointFit(params, accurate_residuals(self.readings.X, self.readings.y, params)[0], standard_errors)

    def __repr__(self) -> str:
        return f"Problem({self.readings.count} readings, {len(self.names)} parameters, {self._noise})"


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
    method: Any = "auto",
    confidence: float = 0.99,
    rng: Seed = 0,
) -> Estimate:
    """`Problem(X, y, ...).estimate(risk, ...)` in one call. Nothing outlives the call, so X is not copied."""
    outliers = checks.whole(outliers, "outliers")
    part = gathered(X, y, noise, outliers, (bounds, constraints), names, None, copy=False)
    inference = Inference(posterior_for(part.readings, part.noise, outliers), part.readings.names)
    return inference.estimate(
        risk, target=target, norm=norm, scale=scale, subspace=subspace, method=method, confidence=confidence, rng=rng
    )
