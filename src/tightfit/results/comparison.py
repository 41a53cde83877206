"""`tf.compare`: which of several models the same readings call for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from tightfit._utils.arrays import EPS, Floats
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.likelihoods.covariance import Covariance
from tightfit.likelihoods.serial import serial_correlation
from tightfit.noise import Gaussian
from tightfit.problem import Problem
from tightfit.results.linearised import Linearised, jacobian
from tightfit.results.table_fit import TableFit
from tightfit.solvers.squares import orthonormal

#: A model with more parameters is needed if chance alone would improve the fit so much less often than this.
SIGNIFICANCE = 0.01
#: Residuals within this many rounding errors of the readings are those of an exact fit, and show nothing more.
EXACT_FIT = 100 * EPS
#: The band's width is averaged over at most so many evenly chosen rows.
BAND_ROWS = 200
#: Steps towards the minimax fit of a nonlinear model.
MINIMAX_STEPS = 3


@dataclass(frozen=True)
class _Candidate:
    """A fit, and its residuals and Jacobian in the rows that are `kept`: those that no fit takes for outliers."""

    fit: TableFit
    linearised: Linearised
    residuals: Floats
    kept: np.ndarray

    @classmethod
    def of(cls, fit: TableFit, kept: np.ndarray) -> Self:
        linearised = Linearised.of(fit.model, fit.solution)
        centers = sum(source.likelihood.center for source in linearised.sources)
        return cls(fit, linearised, fit.model.y - centers - linearised.fitted.at(fit.solution.params), kept)

    @property
    def is_stated(self) -> bool:
        """Whether the errors have a stated variance."""
        return all(source.is_stated and source.error.has_distribution for source in self.linearised.sources)

    def least_squares(self, covariance: Covariance | None) -> tuple[float, int]:
        """The least sum of squared, whitened residuals, and its degrees of freedom."""
        left, readings, freedom = self._whitened_fit(covariance)
        return float(left @ left + np.sum((EXACT_FIT * readings) ** 2)), freedom

    def _whitened_fit(self, covariance: Covariance | None) -> tuple[Floats, Floats, int]:
        """The whitened residuals of least squares, the whitened readings, and the degrees of freedom."""
        # A parameter of its own takes a row out of the fit, and leaves the covariance of the others as it is.
        outliers = np.arange(len(self.kept))[:, None] == np.flatnonzero(~self.kept)
        columns = np.column_stack([self.linearised.rows, outliers, self.fit.model.y, self.residuals])
        if covariance is not None:
            columns = covariance.whitened(columns)
        _, basis = orthonormal(columns[:, :-2])
        left = columns[:, -1] - basis @ (columns[:, -1] @ basis)
        return left, columns[:, -2], len(basis) - basis.shape[1]

    def patterned_input(self) -> str | None:
        """An input along which neighbouring residuals are alike, once the shared errors have been taken off them."""
        covariance = self.linearised.covariance
        left, readings, _ = self._whitened_fit(covariance)
        if np.linalg.norm(left) <= EXACT_FIT * np.linalg.norm(readings):
            return None
        own = pd.Series(covariance.weights(left) * covariance.own_sd)[self.kept]
        for name in self.fit.model.ranges:
            inputs = self.fit.model.data.frame[name].to_numpy()[self.kept]
            if serial_correlation(own.groupby(inputs).mean().to_numpy()):
                return name
        return None

    def smallest_bound(self) -> float:
        """The largest residual of the minimax fit. Of a nonlinear model it is the least that was found."""
        fitted = self.linearised.fitted
        params = self.fit.solution.params
        readings = self.residuals + fitted.at(params)
        root, basis = orthonormal(jacobian(fitted, self.fit.solution)[self.kept])
        bounds = [np.abs(self.residuals[self.kept]).max()]
        for _ in range(MINIMAX_STEPS if fitted.target is None else 1):
            residuals = (readings - fitted.at(params))[self.kept]
            if not np.isfinite(residuals).all():
                break
            params = params + root @ Problem(basis, residuals, noise=Gaussian()).minimax().params
            bounds.append(np.abs(readings - fitted.at(params))[self.kept].max())
        return float(np.nanmin(bounds))

    def band_width(self) -> float:
        """The mean width of the band over the fitted rows."""
        model = self.fit.model
        frame = model.data.frame
        if model.is_pointwise and len(frame) > BAND_ROWS:
            frame = frame.iloc[np.linspace(0, len(frame) - 1, BAND_ROWS).round().astype(int)]
        band = self.fit.solution.together(model.at(frame, self.fit.solution.params), None)
        return float((band["upper"] - band["lower"]).mean())

    def row(self) -> dict[str, object]:
        """Its line in the table, but for the verdict."""
        plain, freedom = self.least_squares(None)
        chi_square = self.least_squares(self.linearised.covariance)[0] if self.is_stated and freedom else np.nan
        return {
            "model": self.fit.model.title,
            "parameters": int(self.kept.sum()) - freedom,
            "residual_sd": np.sqrt(plain / freedom) if freedom else np.nan,
            "chi_square": chi_square,
            "p_value": float(special.chdtrc(freedom, chi_square)),
            "smallest_bound": self.smallest_bound(),
            "band_width": self.band_width(),
        }


@one_blas_thread
def compare(fits: Iterable[TableFit]) -> pd.DataFrame:
    """Compare models that were fitted to the same readings, to choose a degree or a form.

    The preferred one has the fewest parameters among those that no larger model improves on at the 1 % level: by the
    χ² test if the errors have stated sizes, and otherwise by the F test.

    Args:
        fits: results of `fit` or `curve_fit`.

    Returns:
        A row for each fit, in order, with its `model` and number of `parameters`; the `residual_sd`; if the errors have
        stated sizes, the `chi_square` and its `p_value`; the `smallest_bound` on the errors that the model could meet;
        the mean `band_width`; whether it is `preferred`; and the `reason`.

    Example:
        >>> import tightfit as tf
        >>> data = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.9, 4.1, 9.0, 15.9, 25.1]}
        >>> fits = [tf.fit(f"y ~ poly(x, {n}, raw=True)", data, noise=tf.Gaussian()) for n in (1, 2, 3)]
        >>> tf.compare(fits)["preferred"].tolist()
        [False, True, False]
    """
    fits = _checked(fits)
    kept = np.ones(len(fits[0].model.y), bool)
    for fit in fits:
        kept[fit.problem.posterior.suspects()] = False
    candidates = [_Candidate.of(fit, kept) for fit in fits]
    table = pd.DataFrame([candidate.row() for candidate in candidates])
    preferred, reasons = _verdict(candidates, table)
    return table.assign(preferred=np.arange(len(table)) == preferred, reason=reasons)


def _checked(given: Iterable[TableFit]) -> list[TableFit]:
    fits = list(given) if isinstance(given, Iterable) else []
    if not fits or not all(isinstance(fit, TableFit) for fit in fits):
        raise InputError("compare takes a list of results of fit or curve_fit.")
    first = fits[0].model
    for fit in fits:
        model = fit.model
        if model.reading_count(model.points(None, fit.solution.params)) > len(model.y):
            raise InputError(
                f"The fit of {model.title} kept only some of its rows. Compare fits to a part of the data."
            )
        if not np.array_equal(model.y, first.y):
            raise InputError(
                f"{first.title} and {model.title} were not fitted to the same readings, so they cannot be compared. "
                "They need the same rows and the same left side."
            )
    return fits


def _verdict(candidates: Sequence[_Candidate], table: pd.DataFrame) -> tuple[int, list[str]]:
    """The position of the preferred fit, and a reason for each."""
    # The closest fit has learned the errors with the least of a wrong model among them.
    closest = candidates[int(table["residual_sd"].fillna(np.inf).argmin())]
    fitted = [candidate.least_squares(closest.linearised.covariance) for candidate in candidates]
    chances = np.array([[_chance(small, large, closest.is_stated) for large in fitted] for small in fitted])
    adequate = [k for k in range(len(fitted)) if chances[k].min() >= SIGNIFICANCE]
    best = min(adequate, key=lambda k: (-fitted[k][1], fitted[k][0]))

    reasons = []
    for k, (_, freedom) in enumerate(fitted):
        if k not in adequate:
            better = best if chances[k, best] < SIGNIFICANCE else int(chances[k].argmin())
            reasons.append(f"{table['model'][better]} fits significantly better (p = {chances[k, better]:.2g}).")
        elif freedom < fitted[best][1]:
            reasons.append(f"Its further parameters are not needed (p = {chances[best, k]:.2g}).")
        elif k != best:
            reasons.append("It has as many parameters as the preferred one, and fits no better.")
        elif table["p_value"][k] < SIGNIFICANCE:
            reasons.append("It is the best of these, but its residuals are too large for the stated errors.")
        elif not closest.is_stated and (name := candidates[k].patterned_input()):
            reasons.append(
                f"It is the best of these, but its residuals have a pattern in {name}: a term may be missing."
            )
        elif freedom == min(freedom for _, freedom in fitted):
            reasons.append("It fits best. No larger model was tried.")
        else:
            reasons.append("It is the simplest that no larger model improves on significantly.")
    return best, reasons


def _chance(small: tuple[float, int], large: tuple[float, int], is_stated: bool) -> float:
    """How often further parameters would lower the sum of squares so much by chance; 1 if there are none."""
    gain = small[0] - large[0]
    further = small[1] - large[1]
    if further <= 0 or gain <= 0:
        return 1.0
    if is_stated:
        return float(special.chdtrc(further, gain))
    return float(special.fdtrc(further, large[1], gain / further / (large[0] / large[1]))) if large[1] else 1.0
