"""The checked input of a nonlinear fit, and its least-squares solution."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import labelled, phrase
from tightfit.errors import InconsistentDataError, InputError
from tightfit.noise import Noise, UniformBall
from tightfit.observations.curve_models import Model
from tightfit.reporting import digits
from tightfit.solvers.fits import minimax_fit
from tightfit.solvers.strips import Strips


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

    def errors(self, values: Floats) -> Floats:
        """y less each row of the model's values. Huge where it is undefined."""
        return self.y - _finite(values)

    def standardised(self, values: Floats) -> Floats:
        """The residuals for each row of the model's values, centred and alike in size. Huge where it is undefined."""
        with np.errstate(all="ignore"):
            fitted, y = self.noise.standardised(_finite(values).T, self.y)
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

    def conflict(self) -> InconsistentDataError:
        """The error for a set that is proved empty, with the closest fit that a local search finds."""
        v = self.best_fit(self.scattered[:8])
        none, box, residuals = np.zeros(len(self.y)), np.eye(len(v)), self.residuals(v[None])[0]
        for _ in range(5):
            strips = Strips(self.jacobian(v), residuals, none, none) + Strips.between(box, -v, 1 - v)
            step = minimax_fit(strips, np.r_[none + 1, 0 * v]) if np.abs(strips.rows).max() < 1e50 else None
            trial = None if step is None else self.residuals((v + step.point)[None])[0]
            if step is None or trial is None or np.abs(trial).max() >= np.abs(residuals).max():
                break
            v, residuals = v + step.point, trial
        rows = np.sort(np.argsort(-np.abs(residuals))[: len(v) + 1])
        ball = isinstance(self.noise, UniformBall)
        factor = float(np.linalg.norm(residuals) / self.noise.radius if ball else np.abs(residuals).max())  # type: ignore[attr-defined]
        closed = ball or np.isfinite(self.noise.limits(len(none))).all()
        enough = f" Error limits {digits.at_least(factor)} times as wide would do." if closed else ""
        return InconsistentDataError(
            f"No parameters fit the readings within their error limits and the bounds: that is proved.{enough} "
            f"The closest fit found is worst in {phrase(self.labels, rows)}. Check those, the bounds and the model.",
            labelled(self.labels, rows),
            factor if closed else np.inf,
        )
