"""A fitted model: its parameters with both boxes, and the questions that its set can answer."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit._utils.fields import Fields
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import TightfitError
from tightfit.estimation.bands.quantities import Limits, Quantities
from tightfit.estimation.estimate import Estimate
from tightfit.noise import Noise
from tightfit.noise.further import NewReadings
from tightfit.problem import Inference
from tightfit.reporting.plots import Draw
from tightfit.results import figures, summary
from tightfit.results.budget.table import Budget
from tightfit.results.check import Check
from tightfit.results.conformity import Conformity, Subject
from tightfit.results.model import Model
from tightfit.results.points import Points
from tightfit.results.quantities.fitted import of_value
from tightfit.results.quantities.quantity import Quantity
from tightfit.results.quantities.variables import Calibration
from tightfit.results.report.cover import CoverKeywords, checked_units, texts
from tightfit.results.settings import Settings
from tightfit.results.solution import Solution
from tightfit.results.storage.estimates import estimate_from_plain, estimate_to_plain
from tightfit.results.storage.file import write_saved
from tightfit.tables.options import FileKeywords, with_options

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Fit:
    """What `fit`, `curve_fit` and the functions that identify a system return.

    Wherever a method takes `new`, that is data in any form that the fitting function takes. Left out, it is the data
    that were fitted. A table may come with the `columns`, `encoding`, `sheet`, `lines` and `skip_bad_rows` of `fit`.

    Every answer has the columns `value`, `lower` and `upper` (the probable limits), and `worst_lower` and
    `worst_upper` (the guaranteed ones).

    Attributes:
        problem: the underlying problem, for further questions.
        model: the model and its data.
        solution: what was found about the parameters.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1.0, 3.1, 4.9, 7.0]}, noise=tf.Bounded(bound=0.2))
        >>> fit.table()[["worst_lower", "worst_upper"]].round(2).values.tolist()
        [[0.8, 1.2], [1.87, 2.13]]
    """

    problem: Inference
    model: Model
    solution: Solution

    def __init__(self, model: Model, settings: Settings, found: tuple[Estimate, Floats] | None = None) -> None:
        self.model = model
        self.problem = model.problem
        self.solution = Solution.of(model.problem, settings, found)
        self._notes: list[str] | None = None
        self._digest: str | None = None
        self._units = dict(model.units)

    @property
    def estimate(self) -> Estimate:
        """The joint limits on the parameters, with their certificate."""
        return self.solution.estimate

    @property
    def params(self) -> pd.Series:
        """Parameters that agree with every reading: for a convex set, the posterior mean."""
        return pd.Series(self.solution.params.copy(), list(self.problem.names), name="value")

    @property
    def residuals(self) -> pd.Series:
        """Each reading less the model at `params`."""
        points = self._points(None, readings=True)
        assert points.readings is not None
        fitted = points.quantities.at(self.solution.params)
        return pd.Series(points.readings - fitted, points.index, name="residual")

    def _points(self, new: Any, *, errors: bool = False, readings: bool = False) -> Points:
        return self.model.points(new, self.solution.params, errors=errors, readings=readings)

    def table(self) -> pd.DataFrame:
        """Each parameter's value, its joint limits and its guaranteed limits.

        Returns:
            The five usual columns, by parameter.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}, noise=tf.Bounded(bound=0.1))
            >>> fit.table().loc["x", "worst_upper"].round(2).item()
            2.1
        """
        return self.solution.parameters()

    def predict(self, new: Any = None, **file: Unpack[FileKeywords]) -> pd.DataFrame:
        """The model's true value at each row, with limits that hold for each row on its own.

        Args:
            new: the rows; those that were fitted by default.
            file: `columns`, `encoding`, `sheet`, `lines` and `skip_bad_rows`, as for `fit`.

        Returns:
            The five usual columns, by row. If some row is outside the calibrated range, `status` says which.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}, noise=tf.Bounded(bound=0.1))
            >>> fit.predict({"x": [0.5]})[["worst_lower", "worst_upper"]].round(2).values.tolist()
            [[1.9, 2.1]]
        """
        points = self._points(with_options(new, **file))
        return self.model.flagged(self.solution.each(points.quantities, points.index), points)

    def band(self, new: Any = None, **file: Unpack[FileKeywords]) -> pd.DataFrame:
        """As `predict`, with limits that hold for all the rows at once, and along the whole of a curve.

        Args:
            new: the rows; those that were fitted by default.
            file: `columns`, `encoding`, `sheet`, `lines` and `skip_bad_rows`, as for `fit`.

        Returns:
            The five usual columns, by row. If some row is outside the calibrated range, `status` says which.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}, noise=tf.Bounded(bound=0.1))
            >>> fit.band({"x": [0.5, 3]})[["worst_lower", "worst_upper"]].round(2).values.tolist()
            [[1.9, 2.1], [6.8, 7.2]]
        """
        points = self._points(with_options(new, **file))
        count = len(points.index)

        def along_curve(asked: Quantities) -> Limits:
            lower, upper = self.solution.bands.together(self.model.along_curve(points, self.solution.params))
            return lower[:count], upper[:count]

        return self.model.flagged(self.solution.table(points.quantities, points.index, along_curve), points)

    def new_reading(
        self,
        new: Any = None,
        *,
        noise: Noise | None = None,
        mean_of: int = 1,
        shared: bool | str | Sequence[str] = False,
        **file: Unpack[FileKeywords],
    ) -> pd.DataFrame:
        """As `predict`, with limits for a further reading at each row, its own error included.

        Args:
            new: the rows; by default those that were fitted.
            noise: the errors of those readings, if they are not the fit's. Any noise model will do, except that a
                dynamic system takes only its own kind. A part with no stated size has the size that the fit learned.
            mean_of: each reading is the mean of so many, which reduces their independent errors.
            shared: True if the readings have the very `Shared` errors that the fit had, as when the same reference is
                used again; or the names of those that they have. By default each is drawn anew, which is safe.
            file: `columns`, `encoding`, `sheet`, `lines` and `skip_bad_rows`, as for `fit`.

        Returns:
            The five usual columns, by row. If some row is outside the calibrated range, `status` says which.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1.0, 3.0, 5.0]}, noise=tf.Bounded(bound=0.1))
            >>> fit.new_reading({"x": [1]}, noise=tf.Rounded(step=1))["worst_upper"].round(6).tolist()
            [3.6]
        """
        asked = NewReadings(noise, mean_of, shared)
        points, table = self.model.further_limits(self.solution, with_options(new, **file), asked)
        return self.model.flagged(table, points)

    def check(
        self,
        new: Any,
        *,
        noise: Noise | None = None,
        mean_of: int = 1,
        shared: bool | str | Sequence[str] = False,
        **file: Unpack[FileKeywords],
    ) -> Check:
        """Compare readings that were not fitted with the limits of `new_reading`.

        Args:
            new: the rows, with their readings.
            noise, mean_of, shared: as for `new_reading`.
            file: `columns`, `encoding`, `sheet`, `lines` and `skip_bad_rows`, as for `fit`.

        Returns:
            The limits and the verdict for each row, and whether the readings pass as a whole.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1.0, 3.0, 5.0]}, noise=tf.Bounded(bound=0.1))
            >>> fit.check({"x": [1.5], "y": [4.1]}).passed
            True
        """
        asked = NewReadings(noise, mean_of, shared)
        points, table = self.model.further_limits(self.solution, with_options(new, **file), asked, readings=True)
        assert points.readings is not None
        return Check.of(table, points.readings, self.solution.risk)

    @one_blas_thread
    def conformity(
        self,
        quantity: Any,
        *,
        lower: Any = -np.inf,
        upper: Any = np.inf,
        of: Subject = "reading",
        noise: Noise | None = None,
    ) -> Conformity:
        """Decide whether a quantity is within its tolerance, by guarded acceptance at the fit's risk.

        Args:
            quantity: a parameter's name or a list of names; rows of weights on the parameters; or `new` data, for
                points of the model. Several must all be within their tolerances.
            lower, upper: the tolerance limits, as one number or one for each quantity. One may be left out.
            of: what is judged at points of the model. With "reading" it is a further reading at each, with its own
                errors, and a fitted reading that was outside the tolerance rules out a pass. With "curve" it is the
                model's true value, as it always is for a dynamic system.
            noise: the errors of those readings, as for `new_reading`.

        Returns:
            The decision, the probability of conforming, and the acceptance limits.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}, noise=tf.Bounded(bound=0.1))
            >>> fit.conformity("x", lower=1.8, upper=2.2)
            Pass. Within tolerance, for certain.
        """
        return Conformity.of(self.model, self.solution, quantity, (lower, upper), of, noise)

    @cached_property
    def _calibration(self) -> Calibration:
        return Calibration(self)

    @one_blas_thread
    def quantity(self, quantity: Any) -> Quantity:
        """A result to go on calculating with, which keeps its correlations and its budget.

        Args:
            quantity: a parameter's name or an expression of them; a list of names; rows of weights on the parameters;
                or `new` data, for the model's true values.

        Returns:
            A `Quantity`.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}, noise=tf.Bounded(bound=0.1))
            >>> fit.quantity("1 / x").table()["worst_upper"].round(3).tolist()
            [0.526]
        """
        return Quantity.of(of_value(self._calibration, quantity), quantity if isinstance(quantity, str) else None)

    @one_blas_thread
    def mean(self) -> pd.Series:
        """The posterior mean of the parameters.

        Returns:
            One value for each parameter.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ 1", {"y": [9.9, 10.1, 10.0, 10.0]}, noise=tf.Gaussian(sd=0.1))
            >>> fit.mean().round(6).to_dict()
            {'Intercept': 10.0}
        """
        mean, _ = self.solution.bands.moments()
        return pd.Series(mean.copy(), list(self.problem.names), name="mean")

    @one_blas_thread
    def covariance(self) -> pd.DataFrame:
        """The posterior covariance of the parameters. For least squares it is the usual estimate.

        Returns:
            A row and a column for each parameter.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ 1", {"y": [9.9, 10.1, 10.0, 10.0]}, noise=tf.Gaussian(sd=0.1))
            >>> fit.covariance().round(6).values.tolist()
            [[0.0025]]
        """
        _, root = self.solution.bands.moments()
        names = list(self.problem.names)
        return pd.DataFrame(root @ root.T, names, names)

    @one_blas_thread
    def to_uncertainties(self) -> dict[str, Any]:
        """The parameters as correlated numbers of the `uncertainties` package, with their mean and covariance.

        Returns:
            A number for each parameter, by its name.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ 1", {"y": [9.9, 10.1, 10.0, 10.0]}, noise=tf.Gaussian(sd=0.1))
            >>> print(2 * fit.to_uncertainties()["Intercept"])
            20.00+/-0.10
        """
        ufloat = checks.optional("uncertainties", "uncertainties").ufloat
        mean, root = self.solution.bands.moments()
        # A covariance matrix would lose the cancellation between a polynomial's coefficients.
        sources = np.array([ufloat(0, 1) for _ in range(root.shape[1])], object)
        return dict(zip(self.problem.names, mean + root @ sources, strict=True))

    @one_blas_thread
    def notes(self) -> list[str]:
        """What was assumed, checked or learned, in sentences.

        Returns:
            The notes that the summary ends with.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}, noise=tf.Bounded(bound=0.1))
            >>> print(fit.notes()[0])
            The errors have limits but no distribution, ...
        """
        if self._notes is None:
            self._notes = self.model.notes(self.solution.params)
        return list(self._notes)

    def data_digest(self) -> str:
        """SHA-256 of the numbers that were fitted."""
        if self._digest is None:
            self._digest = self._points(None, errors=True, readings=True).digest()
        return self._digest

    def summary(self) -> str:
        """The table as text, with the assumptions and their tests. Limits are rounded outward.

        Returns:
            The text, which `print(fit)` shows too.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}, noise=tf.Bounded(bound=0.1))
            >>> print(fit.summary())
            y ~ x
            ...guaranteed lower  guaranteed upper
            Intercept ...
        """
        return summary.of(self.model, self.solution, self.notes()).text()

    def to_dict(self) -> dict[str, Any]:
        """The result in plain types, ready for strict JSON: an infinite limit is None.

        Returns:
            The `risk`, `parameters`, `model`, `noise`, `certificate` and `notes`. To keep a fit, use `save`.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}, noise=tf.Bounded(bound=0.1))
            >>> [row["name"] for row in fit.to_dict()["parameters"]]
            ['Intercept', 'x']
        """
        return summary.as_dict(self.model, self.solution, self.notes())

    def plot(self, kind: str = "fit", *, ax: Any = None, parameters: Any = None) -> "Axes":
        """Draw the fit.

        Args:
            kind: "fit"; "deviation", the same less the fit, where narrow bands show; "residuals"; "tradeoff"; or "set".
            ax: matplotlib axes; new ones by default.
            parameters: for "set", the names of two parameters; the first two by default.

        Returns:
            The axes.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}, noise=tf.Bounded(bound=0.1))
            >>> fit.plot("residuals").get_ylabel()
            'residual of y'
        """
        return figures.draw(self.model, self.solution, kind, ax, parameters)

    def figures(self) -> dict[str, Draw]:
        """The report's figures by their captions. Each draws on the axes that it is given."""
        return figures.for_report(self.model, self.solution)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        conformity: Conformity | Sequence[Conformity] | None = None,
        budget: Budget | Sequence[Budget] | None = None,
        tables: Mapping[str, pd.DataFrame] | None = None,
        reference_column: str | None = None,
        direction: Any = None,
        series: Any = None,
        **cover: Unpack[CoverKeywords],
    ) -> None:
        """Write one self-contained HTML page, which prints on A4. If that fails, an existing file is left as it was.

        Args:
            path: where to write.
            conformity: what `conformity` returned, or a list of such, to state the decision and its rule.
            budget: what `budget` returned, or a list of such. By default it is that of the middle calibration point.
            tables: further tables by their headings, such as those of `predict` and `inverse`.
            reference_column: the column of reference values. By default it is the one input, unless the response has
                a name such as "reference". It sets the sign of the errors and the corrections.
            direction, series: a label for each fitted row, or the name of a column that the fit used, to show and count
                the hysteresis and the reproducibility. By default they are the fit's columns of those names, if any.
            title, instrument, reference, date, operator: text for the head of the page.
            fields: further text for it, such as `{"Customer": "..."}`.
            units: by the names of columns and parameters, such as `{"t": "°C"}`.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [0.1, 1.1, 2.0]}, noise=tf.Bounded(bound=0.1))
            >>> fit.report("probe.html", instrument="Probe 17", units={"x": "V", "y": "V"})
        """
        from tightfit.reporting.page import write_page
        from tightfit.results.report.fit_report import FitReport, cover_for

        self.solution.settings.protect_data(path)
        report = FitReport(
            model=self.model,
            solution=self.solution,
            cover=cover_for(self.model, **cover),
            notes=self.notes(),
            digest=self.data_digest(),
            figures=self.figures(),
            conformity=conformity,
            budget=budget,
            tables=tables,
            reference_column=reference_column,
            labels={"direction": direction, "series": series},
        )
        write_page(path, report.page())

    def save(self, path: str | os.PathLike[str], *, units: Mapping[str, str] | None = None) -> None:
        """Keep the fit in a JSON file, for `tightfit.load`. If that fails, an existing file is left as it was.

        Args:
            path: where to write.
            units: by the names of columns and parameters, such as `{"t": "°C"}`. They are text for other programs and
                for the comments of a C header, and convert nothing.

        Raises:
            InputError: the model is a Python function, or the file cannot be written.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}, noise=tf.Bounded(bound=0.1))
            >>> fit.save("probe.json")
            >>> tf.load("probe.json").table().equals(fit.table())
            True
        """
        self.solution.settings.protect_data(path)
        write_saved(path, self.model.kind, self.to_plain(units))

    def to_plain(self, units: Mapping[str, str] | None = None) -> dict[str, Any]:
        """The content of its saved file."""
        model = self.model.to_plain()
        return {
            "parameters": estimate_to_plain(self.estimate, self.solution.params) | self._moments_to_plain(),
            "unit_names": self._units | checked_units(units, [*self.model.column_names, *self.problem.names]),
            "notes": Fit.notes(self),  # a subclass adds its own again after loading
            "options": self.solution.settings.to_plain(),
            "data_sha256": self.data_digest(),
            "model": model,
        }

    def _moments_to_plain(self) -> dict[str, Any]:
        """For other programs. A fit that has no distribution, or whose moments would mislead, has neither."""
        try:
            if self.solution.risk:
                return {"mean": self.mean().tolist(), "covariance": self.covariance().to_numpy().tolist()}
        except TightfitError:
            pass
        return {"mean": None, "covariance": None}

    @classmethod
    def restored(cls, model: Model, content: Fields) -> Self:
        """The fit that `save` wrote, once its front end has built the model from `content.part("model")`."""
        found = estimate_from_plain(content.part("parameters"), model.problem.names)
        fit = cls(model, Settings.from_plain(content.part("options")), found)
        fit._notes = content.texts("notes")
        fit._digest = content.text("data_sha256")
        fit._units |= texts(content.get("unit_names"), "unit_names")
        return fit

    @classmethod
    def of_output(cls, model: Model, solution: Solution, digest: str, units: dict[str, str]) -> Self:
        """One output of a fit of several, with that one's solution, digest and units."""
        fit = cls(model, solution.settings, (solution.estimate, solution.params))
        fit.solution = solution
        fit._digest = digest
        fit._units = units
        return fit

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return summary.of(self.model, self.solution, self.notes()).html()
