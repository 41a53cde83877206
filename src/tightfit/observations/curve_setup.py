"""The checked input of a nonlinear fit, and its least-squares solution."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import labelled, phrase
from tightfit.errors import InconsistentDataError, InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.noise import Noise
from tightfit.observations.curve_models import Model
from tightfit.reporting import digits
from tightfit.solvers.fits import minimax_fit
from tightfit.solvers.strips import Strips
from tightfit.solvers.trimming import standing_out


def _finite(values: Floats) -> Floats:
    return np.nan_to_num(values, nan=1e100).clip(-1e100, 1e100)


@dataclass(frozen=True)
class Setup:
    """y = model + q. Searches and chains use the `free` parameters, as shares v of their prior ranges."""

    model: Model
    y: Floats
    noise: Noise
    prior: Floats
    names: tuple[str, ...]
    labels: Any
    outliers: int
    budget: float
    #: How far each reading may be from the number that it stands for, as `Readings` has it.
    y_rounding: Floats | None = None

    @cached_property
    def likelihood(self) -> Likelihood:
        """What the noise says about the errors of these rows."""
        return self.noise.likelihood(len(self.y))

    @cached_property
    def basis(self) -> Floats:
        """The parameters are prior[0] + basis @ v."""
        widths = self.prior[1] - self.prior[0]
        return np.diag(widths)[:, widths > 0]

    def parameters(self, v: Floats) -> Floats:
        """For v, or for each row of them."""
        return (self.prior[0] + v @ self.basis.T).clip(*self.prior)

    def shares(self, params: Floats) -> Floats:
        """The inverse of `parameters`."""
        return (params - self.prior[0]) @ (self.basis / self.basis.sum(axis=0) ** 2)

    def standardised(self, values: Floats) -> Floats:
        """The residuals for each row of the model's values, centred and alike in size. Huge where it is undefined."""
        with np.errstate(all="ignore"):
            fitted, y = self.likelihood.standardised(_finite(values).T, self.y)
        return y - fitted.T

    def residuals(self, v: Floats) -> Floats:
        """The standardised residuals for each row of v."""
        return self.model.reduced(self.parameters(v), self.standardised)

    def jacobian(self, v: Floats) -> Floats:
        """Of the standardised model by v, from central differences that stay within the prior limits."""
        params = self.parameters(v)
        steps = np.diag(6e-6 * np.minimum(np.abs(params @ self.basis) / self.basis.sum(axis=0) ** 2 + 1e-4, 1.0))
        ahead, behind = (v + steps).clip(0, 1), (v - steps).clip(0, 1)
        return ((self.residuals(behind) - self.residuals(ahead)) / (ahead - behind).diagonal()[:, None]).T

    @cached_property
    def scattered(self) -> Floats:
        """Points all over the prior, best fit first. Raises InputError if the model is undefined at all of them."""
        v = np.random.default_rng(0).random((512 if self.model.dear else 4096, self.basis.shape[1]))
        misfit = np.sort(self.residuals(v) ** 2, axis=1)[:, : len(self.y) - self.outliers].sum(axis=1)
        if misfit.min() > 1e150:
            rows = np.flatnonzero(~np.isfinite(self.model.values(self.parameters(v[:64]))).any(axis=0))
            where = f" in {phrase(self.labels, rows)}" if len(rows) else ""
            raise InputError(
                f"The model is undefined or infinite{where} for all {len(v):,} parameters tried within the bounds."
            )
        return v[np.argsort(misfit)]

    def best_fit(self, starts: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """The best of the local least-squares fits to some rows."""
        from scipy import optimize

        options = {"bounds": (0, 1), "x_scale": "jac", "ftol": 1e-15, "xtol": 1e-15, "gtol": None, "max_nfev": 60}
        with np.errstate(all="ignore"):
            fits = [
                optimize.least_squares(
                    lambda v: self.residuals(v[None])[0, rows].clip(-1e60, 1e60),
                    start.clip(1e-12, 1 - 1e-12),
                    lambda v: -self.jacobian(v)[rows].clip(-1e60, 1e60),
                    **options,
                )
                for start in starts
            ]
        return min(fits, key=lambda fit: fit.cost).x

    def closest_fit(self) -> tuple[float, Ints]:
        """The least factor on the error limits for which a local search finds a fit, and the rows that decide it."""
        v = self.best_fit(self.scattered[:8])
        likelihood = self.likelihood
        residuals = self.residuals(v[None])[0]
        kept = np.delete(np.arange(len(self.y)), standing_out(self.jacobian(v), residuals, self.outliers))
        if self.outliers:
            v = self.best_fit(v[None], kept)
            residuals = self.residuals(v[None])[0]
        if likelihood.radius is not None:
            factor = float(np.linalg.norm(residuals)) / likelihood.radius
            return factor, np.sort(np.argsort(-np.abs(residuals))[: len(v) + 1])
        if likelihood.is_bounded:
            low = likelihood.standardise(likelihood.low)[kept]
            high = likelihood.standardise(likelihood.high)[kept]
            shares = self._minimax(v, kept, (low + high) / 2, np.maximum((high - low) / 2, 1e-8))
        else:
            shares = self._minimax(v, kept, np.zeros(len(kept)), np.ones(len(kept)))
        factor = float(shares.max()) if likelihood.is_bounded else np.inf
        return factor, np.sort(kept[np.argsort(-shares)[: len(v) + 1]])

    def _minimax(self, v: Floats, rows: Ints, middle: Floats, half_width: Floats) -> Floats:
        """|standardised residual − middle| / half_width in some rows, after a few steps that lower the largest."""

        def shares(at: Floats) -> Floats:
            return np.abs(self.residuals(at[None])[0, rows] - middle) / half_width

        for _ in range(5):
            strips = Strips(self.jacobian(v)[rows], self.residuals(v[None])[0, rows], middle, middle)
            if np.abs(strips.rows).max() > 1e50:
                break
            step = minimax_fit(strips + Strips.between(np.eye(len(v)), -v, 1 - v), np.r_[half_width, np.zeros(len(v))])
            if step is None or shares(v + step.point).max() >= shares(v).max():
                break
            v = v + step.point
        return shares(v)

    def conflict(self) -> InconsistentDataError:
        """The error for a set that is proved empty, with the closest fit that a local search finds."""
        factor, rows = self.closest_fit()
        enough = f" Error limits {digits.at_least(factor)} times as wide would do." if np.isfinite(factor) else ""
        return InconsistentDataError(
            f"No parameters fit the readings within their error limits and the bounds: that is proved.{enough} "
            f"The closest fit found is worst in {phrase(self.labels, rows)}. Check those, the bounds and the model.",
            labelled(self.labels, rows),
            factor,
        )
