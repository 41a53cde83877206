"""A fitted model: its parameters with both boxes, and the questions that its set can answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, frozen
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation.bands.limits import Bands, with_errors, within
from tightfit.estimation.bands.quantities import Limits, Linear, Quantities
from tightfit.estimation.estimate import Estimate
from tightfit.estimation.inference import Inference
from tightfit.likelihoods.learned.patterns import residual_flags
from tightfit.noise import Noise
from tightfit.reporting.columns import json_number
from tightfit.results import pictures
from tightfit.results.answers import Check, Conformity
from tightfit.results.points import Points, limits_table
from tightfit.results.settings import Settings
from tightfit.results.summary import parameter_rows, summary
from tightfit.tables.options import FileKeywords, with_options


class Fit(ABC):
    """What `fit`, `arx`, `fir`, `state_space` and `curve_fit` return.

    `new` is data in any form that the front end takes. Left out, it is the data that were fitted. A table
    may come with the `columns`, `encoding`, `sheet` and `skip_bad_rows` of `fit`.
    """

    #: The name of what the model gives.
    _response = "y"

    def __init__(self, problem: Inference, model: str, settings: Settings) -> None:
        self._problem, self._model, self._settings = problem, model, settings
        self._estimate, params = settings.applied_to(problem)
        self._params = frozen(params)
        self._bands = Bands(problem.posterior, self._estimate.risk, settings.confidence, settings.seed)

    @abstractmethod
    def _points(self, new: Any, *, errors: bool = False, readings: bool = False) -> Points:
        """The model at the rows of `new`; on request with the noise of a reading there, and with the readings."""

    @property
    def problem(self) -> Any:
        """The underlying problem, for further questions."""
        return self._problem

    @property
    def estimate(self) -> Estimate:
        """The joint limits on the parameters, with their certificate."""
        return self._estimate

    @property
    def params(self) -> pd.Series:
        """Parameters that agree with every reading: for a convex set, the posterior mean."""
        return pd.Series(self._params.copy(), list(self._problem.names), name="value")

    @property
    def residuals(self) -> pd.Series:
        """Each reading less the model at `params`."""
        points = self._points(None, readings=True)
        return pd.Series(points.readings - points.model.at(self._params), points.index, name="residual")

    def table(self) -> pd.DataFrame:
        """Each parameter's value, its joint limits and its guaranteed limits."""
        box, worst = self._estimate, self._estimate.worst_case
        return limits_table(
            self._params, (box.lower, box.upper), (worst.lower, worst.upper), pd.Index(box.names, name="name")
        )

    def predict(self, new: Any = None, **file: Unpack[FileKeywords]) -> pd.DataFrame:
        """The model's true value at each row, with limits that hold for each row on its own."""
        points = self._points(with_options(new, **file))
        return self._table(points.model, points.index, self._bands.each)

    def band(self, new: Any = None, **file: Unpack[FileKeywords]) -> pd.DataFrame:
        """As `predict`, with limits that hold for all the rows at once, and along the whole of a curve."""
        points = self._points(with_options(new, **file))

        def together(model: Quantities) -> Limits:
            lower, upper = self._bands.together(self._along_curve(points))
            return lower[: len(points.index)], upper[: len(points.index)]

        return self._table(points.model, points.index, together)

    def _first(self, points: Points, part: slice) -> Quantities:
        """The model at some of the points."""
        assert points.model.target is not None
        return self._linear(points.model.target[part])

    def _axis(self) -> pd.Series | None:
        """The one input, if the model is a curve."""
        return None

    def _along_curve(self, points: Points) -> Quantities:
        """The model at these points, and then at enough others to trace it."""
        return points.model

    def new_reading(self, new: Any = None, *, noise: Noise | None = None, **file: Unpack[FileKeywords]) -> pd.DataFrame:
        """As `predict`, with limits for a further reading at each row, its own error included.

        `noise` gives the sizes of those errors, if the fit's were an array. It must be of the fit's own kind.
        """
        return self._reading_table(self._points(with_options(new, **file), errors=noise is None), noise)

    def _of_own_kind(self, noise: Noise | None) -> Noise | None:
        """Refuse sizes for further readings that would be read under another law."""
        own = self.problem.noise
        if noise is not None and (type(noise) is not type(own) or noise.law != own.law):
            raise InputError(f"noise must be stated like the fit's own, {own}, with only its sizes changed.")
        if noise is not None and (noise.columns or noise.needs_digits or noise.is_relative):
            raise InputError("noise must give its sizes as numbers here.")
        return noise

    def _reading_table(self, points: Points, noise: Noise | None = None) -> pd.DataFrame:
        noise = self._of_own_kind(noise) or points.noise
        return self._table(points.model, points.index, partial(self._bands.each, noise=noise), noise)

    def check(self, new: Any, *, noise: Noise | None = None, **file: Unpack[FileKeywords]) -> Check:
        """Compare readings that were not fitted with the limits of `new_reading`."""
        points = self._points(with_options(new, **file), errors=noise is None, readings=True)
        table, y = self._reading_table(points, noise), points.readings
        slack = 4 * np.spacing(np.abs(y))
        inside, possible = (
            (table[f"{kind}lower"] <= y + slack) & (y - slack <= table[f"{kind}upper"]) for kind in ("", "worst_")
        )
        return Check(table.assign(reading=y, inside=inside, possible=possible), self._estimate.risk)

    @one_blas_thread
    def conformity(self, quantity: Any, *, lower: Any = -np.inf, upper: Any = np.inf) -> Conformity:
        """Whether a quantity is from `lower` to `upper` for certain, or with what probability.

        `quantity` is a parameter's name, weights on the parameters, or `new` data for the model's values.
        Several must all be within their tolerances.
        """
        names, model, index = self._problem.names, None, [quantity] if isinstance(quantity, str) else None
        if isinstance(quantity, str) and quantity in names:
            model = self._linear(np.eye(len(names))[[names.index(quantity)]])
        elif isinstance(quantity, list | tuple | np.ndarray):
            model = self._linear(checks.matrix(quantity, "quantity", len(names)))
        elif isinstance(quantity, str) and "." not in quantity:
            raise InputError(f"There is no parameter {quantity!r}. The parameters are {checks.listed(names)}.")
        points = self._points(quantity) if model is None else Points(model, index)
        table = self._table(points.model, points.index, self._bands.each)
        lower, upper = (
            checks.vector(side, name, len(table), "quantity", allow_infinite=True, allow_one=True)
            for side, name in ((lower, "lower"), (upper, "upper"))
        )
        if (lower > upper).any() or not np.isfinite([lower, upper]).any():
            raise InputError("Give a tolerance: lower=, upper= or both, with lower at most upper.")
        if ((lower <= table["worst_lower"]) & (table["worst_upper"] <= upper)).all():
            return Conformity("conforms", 1.0, 1.0, table)
        if ((table["worst_upper"] < lower) | (upper < table["worst_lower"])).any():
            return Conformity("fails", 0.0, 0.0, table)
        chances = self._bands.chance_within(points.model, lower, upper) if self._estimate.risk else (np.nan, np.nan)
        return Conformity("undecided", *chances, table)

    def _linear(self, target: Floats) -> Quantities:
        return Linear(self._problem.posterior, target)

    @one_blas_thread
    def mean(self) -> pd.Series:
        """The posterior mean of the parameters."""
        return pd.Series(self._bands.moments()[0].copy(), list(self._problem.names), name="mean")

    @one_blas_thread
    def covariance(self) -> pd.DataFrame:
        """The posterior covariance of the parameters. For least squares it is the usual estimate."""
        root, names = self._bands.moments()[1], list(self._problem.names)
        return pd.DataFrame(root @ root.T, names, names)

    @one_blas_thread
    def to_uncertainties(self) -> dict[str, Any]:
        """The parameters as correlated numbers of the `uncertainties` package, with their mean and covariance."""
        ufloat, (mean, root) = checks.optional("uncertainties", "uncertainties").ufloat, self._bands.moments()
        # A covariance matrix would lose the cancellation between a polynomial's coefficients.
        sources = np.array([ufloat(0, 1) for _ in range(root.shape[1])], object)
        return dict(zip(self._problem.names, mean + root @ sources, strict=True))

    @one_blas_thread
    def _table(
        self, model: Quantities, index: Any, probable: Callable[[Quantities], Limits], noise: Noise | None = None
    ) -> pd.DataFrame:
        """The five columns for some quantities; with `noise`, for readings of them."""
        guaranteed = model.guaranteed() if noise is None else with_errors(model.guaranteed(), noise)
        limits = within(probable(model), guaranteed) if self._estimate.risk and len(guaranteed[0]) else guaranteed
        return limits_table(model.at(self._params), limits, guaranteed, index)

    def summary(self) -> str:
        """The table as text, with the assumptions and the certificate. Limits are rounded outward."""
        return summary(self._heading(), self._rows(), self._sentences())

    def to_dict(self) -> dict[str, Any]:
        """The result in plain types, ready for strict JSON: an infinite limit is None."""
        certificate = self._estimate.certificate
        return {
            "risk": self._estimate.risk,
            "parameters": [
                {"name": name, **{column: json_number(value) for column, value in row.items()}}
                for name, row in self.table().iterrows()
            ],
            "model": self._model,
            "noise": repr(self.problem.noise),
            "certificate": {**vars(certificate), "radius_floor": json_number(certificate.radius_floor)},
            "notes": self._notes(),
        }

    def plot(self, kind: str = "fit", *, ax: Any = None, parameters: Any = None) -> Any:
        """Draw on matplotlib axes, new ones by default, and return them.

        `kind` is "fit"; "deviation", the same less the fit, where narrow bands show; "residuals"; "tradeoff"; or
        "set", for two `parameters`, by default the first two.
        """
        return pictures.draw(self, kind, ax, parameters)

    def report(self, path: Any) -> None:
        """Write one self-contained HTML page. If that fails, an existing file is left as it was."""
        from tightfit.results.report import write_report

        write_report(self, path)

    def _heading(self) -> str:
        return f"{self._model}\n{self._problem}"

    def _rows(self) -> list[list[str]]:
        return parameter_rows(self._params, self._estimate, self._problem.set)

    @one_blas_thread
    def _notes(self) -> list[str]:
        """What was assumed, checked or learned, in sentences."""
        points = self._points(None, errors=True, readings=True)
        if getattr(getattr(self._problem, "readings", None), "dropped", None):
            kept = f"Only {len(points.index):,} rows were kept, for plots and residuals: the others cannot matter."
            return [*self._problem.posterior.notes(), kept]
        return self._problem.posterior.notes() + residual_flags(
            points.readings, points.model.at(self._params), points.noise
        )

    def _sentences(self) -> list[str]:
        return [*self._notes(), *([str(self._estimate.certificate)] if self._estimate.risk else [])]

    def _pictures(self) -> dict[str, Callable[[Any], Any]]:
        """The report's pictures by their captions. Each draws on the axes that it is given."""
        return pictures.for_report(self)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from tightfit.reporting.page import fragment

        return fragment(self._heading(), self._rows(), self._sentences())
