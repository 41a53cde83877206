"""`tf.compare`: which of several models the same readings call for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy import special

from tightfit._utils.arrays import EPS, Bools, Floats
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.likelihoods.serial import serial_correlation
from tightfit.noise import Gaussian
from tightfit.noise.source import Source, sources_of
from tightfit.posteriors.best_fit import Influence
from tightfit.posteriors.measurement import Measurement
from tightfit.problem import Problem
from tightfit.results.fit import Fit
from tightfit.results.linearised import LinearisedFit
from tightfit.results.table_model import TableModel
from tightfit.solvers.squares import orthonormal

#: A model with more parameters is needed if chance alone would improve the fit so much less often than this.
SIGNIFICANCE = 0.01
#: Residuals within this many rounding errors of the readings are those of an exact fit, and show nothing more.
EXACT_FIT = 100 * EPS
#: The band's width is averaged over at most so many evenly chosen rows.
BAND_ROWS = 200


def _whitened(output: LinearisedFit, weighting: Sequence[Source]) -> tuple[Floats, Floats, Influence]:
    """The whitened residuals of least squares, the whitened readings, and what took the model out of them."""
    influence = Influence(output.jacobian, weighting, output.wild_rows)
    residuals, readings = influence.covariance.whitened(np.column_stack([output.residuals, output.y])).T
    if output.excess is None:
        return residuals - influence.basis @ (residuals @ influence.basis), readings, influence
    # Least squares would bring back the bias that the fit has allowed for.
    return residuals * _is_kept(output), readings, influence


def _is_kept(output: LinearisedFit) -> Bools:
    return ~np.isin(output.positions, output.wild)


def _unweighted(output: LinearisedFit) -> list[Source]:
    return sources_of(Gaussian(sd=1.0), len(output.y))


def _smallest_bound(output: LinearisedFit, params: Floats) -> float:
    """The largest residual of the minimax fit. Of a nonlinear model it is the least that was found."""
    kept = np.flatnonzero(_is_kept(output))
    residuals = output.residuals[kept]
    if output.curve is None:
        problem = Problem(orthonormal(output.jacobian[kept])[1], residuals, noise=Gaussian())
    else:
        curve = output.curve.with_parameters(start=params, guesses=params[None]).of_rows(kept)
        centred = replace(curve.readings, y=curve.model.values(params) + residuals)
        problem = Problem.from_measurement(Measurement.of(centred, Gaussian()), Gaussian(), Gaussian())
    return float(np.fmin(np.abs(residuals).max(), np.abs(problem.minimax().residuals).max()))


@dataclass(frozen=True)
class _Contender:
    """A fit, and each of its outputs in the rows that all the fits use."""

    fit: Fit
    outputs: Sequence[LinearisedFit]

    @property
    def is_stated(self) -> bool:
        """Whether the errors have a known variance."""
        sources = [source for output in self.outputs for source in output.sources]
        return all(source.is_stated and source.error.has_distribution for source in sources)

    @property
    def weightings(self) -> list[Sequence[Source]]:
        return [output.sources for output in self.outputs]

    def least_squares(self, weightings: Sequence[Sequence[Source]], *, net: bool = False) -> tuple[float, int]:
        """The least sum of squared, whitened residuals and its degrees of freedom; if `net`, less any `excess`."""
        total = 0.0
        freedom = 0
        for output, weighting in zip(self.outputs, weightings, strict=True):
            left, readings, influence = _whitened(output, weighting)
            total += left @ left + np.sum((EXACT_FIT * readings) ** 2)
            if net and output.excess is not None:
                total -= np.sum((output.excess / influence.covariance.own_sd**2)[_is_kept(output)])
            freedom += len(left) - influence.basis.shape[1]
        return float(total), freedom

    def patterned_input(self) -> str | None:
        """An input along which neighbouring residuals are alike, once the shared errors have been taken off them."""
        for output in self.outputs:
            left, readings, influence = _whitened(output, output.sources)
            if np.linalg.norm(left) <= EXACT_FIT * np.linalg.norm(readings):
                continue
            kept = _is_kept(output)
            own = pd.Series(influence.covariance.weights(left) * influence.covariance.own_sd)[kept]
            for name, inputs in output.inputs.items():
                if serial_correlation(own.groupby(inputs[kept]).mean().to_numpy()):
                    return name
        return None

    def band_width(self) -> float:
        """The mean width of the band over the fitted rows."""
        model = self.fit.model
        points = model.points(None, self.fit.solution.params)
        count = len(points.index)
        rows = np.linspace(0, count - 1, min(count, BAND_ROWS)).round().astype(int)
        band = self.fit.solution.together(model.at_rows(points, rows) if count > BAND_ROWS else points.quantities, None)
        return float((band["upper"] - band["lower"]).mean())

    def row(self) -> dict[str, object]:
        """Its line in the table, but for the verdict."""
        params = self.fit.solution.params
        plain, freedom = self.least_squares([_unweighted(output) for output in self.outputs])
        is_tested = self.is_stated and freedom and all(output.excess is None for output in self.outputs)
        chi_square = self.least_squares(self.weightings)[0] if is_tested else np.nan
        return {
            "model": self.fit.model.title,
            "parameters": sum(orthonormal(output.jacobian[:, : len(params)])[1].shape[1] for output in self.outputs),
            "residual_sd": np.sqrt(plain / freedom) if freedom else np.nan,
            "chi_square": chi_square,
            "p_value": float(special.chdtrc(freedom, chi_square)),
            "smallest_bound": max(_smallest_bound(output, params) for output in self.outputs),
            "band_width": self.band_width(),
        }


@one_blas_thread
def compare(fits: Iterable[Fit]) -> pd.DataFrame:
    """Compare models that were fitted to the same readings, to choose a degree or a form.

    The preferred one has the fewest parameters among those that no larger model improves on at the 1 % level: by the
    χ² test if the errors have stated sizes, and otherwise by the F test.

    Args:
        fits: results of `fit` or `curve_fit`; or systems that were fitted to one record, which are compared on the
            steps that all of them use.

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
    by_output = zip(*(fit.model.linearised(fit.solution) for fit in fits), strict=True)
    by_fit = zip(*map(_on_common_rows, by_output), strict=True)
    candidates = [_Contender(fit, outputs) for fit, outputs in zip(fits, by_fit, strict=True)]
    table = pd.DataFrame([candidate.row() for candidate in candidates])
    preferred, reasons = _verdict(candidates, table)
    return table.assign(preferred=np.arange(len(table)) == preferred, reason=reasons)


def _on_common_rows(outputs: Sequence[LinearisedFit]) -> list[LinearisedFit]:
    """One output of each fit, in the rows that all of them use. An outlier of one fit is left out of all."""
    common = reduce(np.intersect1d, [output.positions for output in outputs])
    if not len(common):
        raise InputError("The fits have no step in common, so they cannot be compared.")
    wild = np.concatenate([output.wild for output in outputs])
    return [output.at_positions(common, wild) for output in outputs]


def _checked(given: Iterable[Fit]) -> list[Fit]:
    fits = list(given) if isinstance(given, Iterable) else []
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise InputError("compare takes a list of results of fit or curve_fit, or of identified systems.")
    first = fits[0].model
    for fit in fits:
        model = fit.model
        if model.reading_count(model.points(None, fit.solution.params)) > model.y.size:
            raise InputError(
                f"The fit of {model.title} kept only some of its rows. Compare fits to a part of the data."
            )
        if isinstance(model, TableModel) and model.is_censored:
            raise InputError(f"The fit of {model.title} has censored readings, which have no residuals to compare.")
        if not np.array_equal(model.y, first.y, equal_nan=True):
            raise InputError(
                f"{first.title} and {model.title} were not fitted to the same readings, so they cannot be compared. "
                "They need the same rows and the same left side."
            )
    return fits


def _verdict(candidates: Sequence[_Contender], table: pd.DataFrame) -> tuple[int, list[str]]:
    """The position of the preferred fit, and a reason for each."""
    # The closest fit has learned the errors with the least of a wrong model among them.
    closest = candidates[int(table["residual_sd"].fillna(np.inf).argmin())]
    fitted = [candidate.least_squares(closest.weightings, net=True) for candidate in candidates]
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
