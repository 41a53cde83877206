"""What `fit` and `curve_fit` return for several outputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.fields import Fields
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.noise import Noise
from tightfit.noise.further import Further, NewReadings
from tightfit.reporting.plots import Draw, panels
from tightfit.results.budget.questions import budget_of_parameters
from tightfit.results.budget.table import Budget
from tightfit.results.check import Check
from tightfit.results.figures import ROW_KINDS
from tightfit.results.fit import Fit
from tightfit.results.outputs.inversion import JointInversion, sought_inputs
from tightfit.results.outputs.model import OutputsModel, OutputsRecipe, noise_by_output
from tightfit.results.production.fits import Fits
from tightfit.results.production.fitting import By, fitted_units
from tightfit.results.settings import Settings
from tightfit.results.solution import Solution
from tightfit.results.status import statuses
from tightfit.results.storage.tables import table_from_plain
from tightfit.results.table_fit import TableFit
from tightfit.tables.censoring import side_columns
from tightfit.tables.options import FileKeywords, with_options
from tightfit.tables.source import Request, Table, read

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Noises = Noise | Mapping[str, Noise] | None


class OutputsFit(Fit):
    """What `fit` and `curve_fit` return for several outputs. Its tables of rows are by output, and then by row.

    `fit["name"]` is one output as a `TableFit`, with the same parameters and limits. Ask that about a budget, a
    quantity, a tolerance or a C header at some inputs. Any `noise` of later readings may be given by output.

    Example:
        >>> import tightfit as tf
        >>> data = {"x": [0, 1, 2], "a": [1, 3, 5], "b": [0, None, -2]}
        >>> fit = tf.fit(["a ~ x", "b ~ x"], data, noise=tf.Bounded(bound=0.1))
        >>> fit["b"].predict({"x": [1]})["value"].round(2).tolist()
        [-1.0]
    """

    model: OutputsModel

    @cached_property
    def outputs(self) -> dict[str, TableFit]:
        """Each output as a fit, by its name."""
        return {name: self._output(name, one.solution(self.solution)) for name, one in self.model.outputs.items()}

    def _output(self, name: str, solution: Solution) -> TableFit:
        kind = self.model.recipe.output_class
        return kind.of_output(self.model.outputs[name], solution, self.data_digest(), self._units)

    def __getitem__(self, output: str) -> TableFit:
        if output not in self.model.outputs:
            raise InputError(f"There is no output {output!r}. The outputs are {checks.listed(list(self.outputs))}.")
        return self.outputs[output]

    @property
    def _first(self) -> TableFit:
        return next(iter(self.outputs.values()))

    def _by_output(self, question: Callable[[str, TableFit], pd.DataFrame]) -> pd.DataFrame:
        tables = {name: question(name, fit) for name, fit in self.outputs.items()}
        if any("status" in table for table in tables.values()):
            tables = {
                name: one if "status" in one else one.assign(status=statuses(len(one))) for name, one in tables.items()
            }
        return pd.concat(tables, names=["output"])

    def _noises(self, noise: Noises) -> dict[str, Noise | None]:
        names = list(self.outputs)
        return (
            dict.fromkeys(names)
            if noise is None
            else dict(zip(names, noise_by_output(noise, names, None), strict=True))
        )

    def predict(self, new: Any = None, **file: Unpack[FileKeywords]) -> pd.DataFrame:
        return self._by_output(lambda _, fit: fit.predict(new, **file))

    def band(self, new: Any = None, **file: Unpack[FileKeywords]) -> pd.DataFrame:
        shared = replace(self.solution, bands=self.solution.bands.sharing(len(self.outputs)))
        return self._by_output(lambda name, _: self._output(name, shared).band(new, **file))

    def new_reading(
        self,
        new: Any = None,
        *,
        noise: Noises = None,
        mean_of: int = 1,
        shared: bool | str | Sequence[str] = False,
        **file: Unpack[FileKeywords],
    ) -> pd.DataFrame:
        noises = self._noises(noise)
        return self._by_output(
            lambda name, fit: fit.new_reading(new, noise=noises[name], mean_of=mean_of, shared=shared, **file)
        )

    def check(
        self,
        new: Any,
        *,
        noise: Noises = None,
        mean_of: int = 1,
        shared: bool | str | Sequence[str] = False,
        **file: Unpack[FileKeywords],
    ) -> Check:
        noises = self._noises(noise)
        recipe = self.model.recipe
        recipe = replace(
            recipe, parts={name: replace(one, noise=noises[name] or one.noise) for name, one in recipe.parts.items()}
        )
        request = recipe.request(None)
        table = read(with_options(new, **file), replace(request, units=self.model.units))
        if side_columns(table.frame):
            raise InputError("Readings to check must be numbers, and some are censored.")
        was_read = dict(zip(self.outputs, (rows for _, rows in recipe.own_tables(table)), strict=True))
        if unread := [name for name, rows in was_read.items() if not len(rows)]:
            raise InputError(f"There is no reading of {checks.listed(unread)}. Check each other as fit[name].check.")
        # A row with a gap still has inputs that drive any equations, so it is left out only afterwards.
        filled = replace(table, frame=table.frame.ffill().bfill())

        def checked(name: str, fit: TableFit) -> pd.DataFrame:
            return fit.check(filled, noise=noises[name], mean_of=mean_of, shared=shared).table.iloc[was_read[name]]

        return Check(self._by_output(checked), self.solution.risk)

    def notes(self) -> list[str]:
        return self._first.notes()

    @one_blas_thread
    def budget(self, quantity: Any) -> Budget:
        """The uncertainty budget of a parameter. For one at some inputs, ask `fit["name"].budget`.

        Args:
            quantity: a parameter's name, or a row of weights on the parameters.

        Returns:
            A `Budget`, whose sources are named after their outputs.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit(["a ~ 1", "b ~ 1"], {"a": [1.0, 1.1], "b": [5.0, 5.1]}, noise=tf.Gaussian(sd=0.1))
            >>> fit.budget("a_Intercept")["standard_uncertainty"].round(3).tolist()
            [0.071, 0.0, 0.071]
        """
        return budget_of_parameters(self.model, self.solution, quantity)

    def inverse(
        self,
        readings: Any,
        *,
        solve_for: str | Sequence[str] | None = None,
        given: Mapping[str, Any] | None = None,
        exact: bool = False,
        within: Any = None,
        noise: Noises = None,
        mean_of: int = 1,
    ) -> pd.DataFrame:
        """The inputs that give a reading of every output, with limits that hold for each input on its own.

        Args:
            readings: a table with a column for each output, or a dict with one reading of each.
            solve_for: as many inputs as there are outputs, if the model has more. The readings' table gives the others.
            given: for a dict of readings, the other inputs: one value, or one for each reading.
            within: where to look, as `{"u": (lower, upper)}`. By default that is half the calibrated range beyond it.
            exact, noise, mean_of: as for `TableFit.inverse`.

        Returns:
            The five usual columns and `status`, by input and by row.

        Example:
            >>> import tightfit as tf
            >>> data = {"u": [0, 1, 0, 1], "v": [0, 0, 1, 1], "a": [0, 2, 1, 3], "b": [0, -1, 2, 1]}
            >>> fit = tf.fit(["a ~ u + v", "b ~ u + v"], data, noise=tf.Bounded(bound=0.01))
            >>> fit.inverse({"a": 1.5, "b": 0.5})["value"].round(2).tolist()
            [0.5, 0.5]
        """
        if isinstance(readings, Mapping) or (given and isinstance(readings, pd.DataFrame)):
            columns = {**readings, **(given or {})}
            count = max(map(np.size, columns.values()), default=1)
            readings = {name: cells if np.ndim(cells) else np.ones(count) * cells for name, cells in columns.items()}
        elif given or isinstance(readings, list | tuple | np.ndarray | float | int):
            raise InputError(f"Give the readings as a dict, with one or more for each of {self.model.response}.")
        sought = sought_inputs(self.model, solve_for, given or {})
        return self.apply(
            readings, inverse=True, solve_for=sought, exact=exact, within=within, noise=noise, mean_of=mean_of
        )

    @one_blas_thread
    def apply(
        self,
        new: Any,
        *,
        inverse: bool | str | Sequence[str] | None = None,
        solve_for: str | Sequence[str] | None = None,
        exact: bool = False,
        within: Any = None,
        noise: Noises = None,
        mean_of: int = 1,
        shared: bool | str | Sequence[str] = False,
        uncertainty: bool = False,
        **file: Unpack[FileKeywords],
    ) -> pd.DataFrame:
        """As `predict` or `inverse`, for rows of which some may be bad. Those get NaN and a status.

        Args:
            new: a table with the inputs.
            inverse: True if it has readings under the outputs' names instead; or their columns, in the outputs' order.
            solve_for, exact, within, noise, mean_of: as for the method `inverse`.
            shared, uncertainty: as for `TableFit.apply`, but not with `inverse`.
            file: `columns`, `encoding`, `sheet`, `lines` and `skip_bad_rows`, as for `fit`.

        Returns:
            The five usual columns and `status`, by output or by input, and by row.

        Example:
            >>> import tightfit as tf
            >>> data = {"x": [0, 1, 2], "a": [1, 3, 5], "b": [0, -1, -2]}
            >>> fit = tf.fit(["a ~ x", "b ~ x"], data, noise=tf.Bounded(bound=0.1))
            >>> fit.apply({"x": [1, None]}).loc["a", "status"].tolist()
            ['ok', 'blank']
        """
        table = read(with_options(new, **file), self.request_for_apply(inverse, noise, exact, shared, solve_for))
        if not inverse:
            options: dict[str, Any] = {"solve_for": solve_for, "exact": exact, "within": within, "noise": noise}
            options |= {"mean_of": mean_of, "shared": shared, "uncertainty": uncertainty}
            return self._by_output(lambda _, fit: fit.apply(table, **options))
        if uncertainty:
            raise InputError("Inputs that are solved for together have limits, but no standard uncertainty.")
        inversion = JointInversion(self.model, self.solution, sought_inputs(self.model, solve_for, {}), within)
        readings = {name: table.frame[column] for name, column in self._reading_columns(inverse).items()}
        errors = self._inverse_noises(noise, exact, mean_of, shared, inversion.sought)
        return inversion.table(Table(table.frame.assign(**readings), unreadable=table.unreadable), errors)

    def _reading_columns(self, inverse: bool | str | Sequence[str]) -> dict[str, str]:
        columns = list(self.outputs) if isinstance(inverse, bool) else sought_inputs(self.model, inverse, {})
        if not len(columns) == len(set(columns)) == len(self.outputs):
            raise InputError(f"inverse must name a column for each of {self.model.response}, in that order.")
        # A column that has an output's name is that output's, wherever it stands.
        others = (column for column in columns if column not in self.outputs)
        return {name: name if name in columns else next(others) for name in self.outputs}

    def _inverse_noises(
        self, noise: Noises, exact: bool, mean_of: int, shared: Any, sought: Sequence[str]
    ) -> list[Further | None]:
        found: list[Further | None] = []
        for output, own in zip(self.model.outputs.values(), self._noises(noise).values(), strict=True):
            asked = NewReadings(own, mean_of, shared)
            further = None if exact else output.further_noise(asked).in_use(asked)
            if further and (unknown := [name for name in further.columns if name in sought]):
                raise InputError(
                    f"The errors of {output.response} depend on {checks.listed(unknown)}, which is to be solved for. "
                    "Give noise= with their largest sizes, or in terms of the reading."
                )
            found.append(further)
        return found

    def request_for_apply(
        self, inverse: Any, noise: Noises, exact: bool, shared: Any = False, solve_for: Any = None
    ) -> Request:
        """What `apply` reads with these arguments, for a caller that gives it a long file block by block."""
        requests = [output.input_request() for output in self.model.outputs.values()]
        numbers, labels = ([name for one in requests for name in getattr(one, kind)] for kind in ("numbers", "labels"))
        request = replace(requests[0], columns=self.model.recipe.inputs, numbers=numbers, labels=labels)
        if not inverse:
            return request
        sought = sought_inputs(self.model, solve_for, {})
        columns = self._reading_columns(inverse)
        sizes = [name for one in self._inverse_noises(noise, exact, 1, shared, sought) if one for name in one.columns]
        units = self.model.units
        return replace(
            request,
            columns=(),
            numbers=[*columns.values(), *sizes, *(name for name in numbers if name not in sought)],
            units=units | {column: units[name] for name, column in columns.items() if name in units},
        )

    def plot(self, kind: str = "fit", *, ax: Any = None, parameters: Any = None, output: str | None = None) -> "Axes":
        """Draw the outputs, one under another.

        Args:
            kind, ax, parameters: as for `Fit.plot`.
            output: the name of one to draw alone. On a given `ax` that is the first by default.

        Returns:
            The axes, of the first if there are several.

        Example:
            >>> import tightfit as tf
            >>> data = {"x": [0, 1, 2], "a": [1, 3, 5], "b": [0, -1, -2]}
            >>> tf.fit(["a ~ x", "b ~ x"], data, noise=tf.Bounded(bound=0.1)).plot(output="b").get_ylabel()
            'b'
        """
        if output is None and ax is None and kind in ROW_KINDS:
            drawn = [
                fit.plot(kind, ax=own)
                for fit, own in zip(self.outputs.values(), panels(len(self.outputs)), strict=True)
            ]
            return drawn[0]
        return (self._first if output is None else self[output]).plot(kind, ax=ax, parameters=parameters)

    def figures(self) -> dict[str, Draw]:
        """The fit and the residuals of each output."""
        kinds = {"fit": "The readings and the fit of", "residuals": "The residuals of"}
        return {
            f"{caption} {name}.": partial(_drawn, fit, kind)
            for name, fit in self.outputs.items()
            for kind, caption in kinds.items()
        }


def fitted_outputs(
    recipe: OutputsRecipe, settings: Settings, data: Any, where: str | None, by: By | None
) -> OutputsFit | Fits[OutputsFit]:
    """Read the data and fit them, as a whole or by unit."""
    recipe = recipe.for_data(data)
    request = recipe.request(where)
    if by is not None:
        return fitted_units(recipe, OutputsFit, settings, data, by, request)
    if checks.is_dask(data):
        raise InputError("Several outputs need all their rows in one place. Use by=, or compute the Dask frame first.")
    table = read(data, request)
    return OutputsFit(recipe.for_table(table).model(table), settings)


def restored_outputs(recipe: OutputsRecipe, content: Fields) -> Fit | Fits[OutputsFit]:
    """The production run, the fit or the one output of a fit that `save` wrote."""
    if "units" in content:
        return Fits.restored(recipe, OutputsFit, content)
    model = content.part("model")
    fit = OutputsFit.restored(recipe.model(table_from_plain(model.part("data"))), content)
    return fit[model.text("output")] if "output" in model else fit


def _drawn(fit: TableFit, kind: str, ax: Any) -> None:
    fit.plot(kind, ax=ax)
