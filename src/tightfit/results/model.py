"""What a front end hands to `Fit`."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Linear, Quantities
from tightfit.noise import Noise
from tightfit.noise.further import NewReadings
from tightfit.observations.patterns import residual_flags
from tightfit.problem import Inference
from tightfit.results.linearised import LinearisedFit
from tightfit.results.points import Points
from tightfit.results.solution import Solution


class Channel(NamedTuple):
    """The rows of one output: their positions, their labels, and the output's name."""

    rows: Ints
    index: pd.Index
    name: str


class Model(Protocol):
    """A model that has met its data. A front end subclasses it, sets the attributes and writes `points`.

    The other methods have defaults that suit a linear model of one output.

    Attributes:
        title: the model as the user would write it.
        response: the name of what the model gives.
        problem: the posterior of its parameters.
        noise: the errors of the fitted readings, with numbers for their sizes; a tuple for several outputs.
        y: the readings that were fitted.
        kind: its name in a saved file, under which `tightfit.loading` lists the function that restores it.
    """

    kind: ClassVar[str] = ""
    title: str
    response: str
    problem: Inference
    noise: Noise | tuple[Noise, ...]
    y: Floats
    #: If it is one of several outputs, where its rows begin among those of the `problem`.
    first_row: int = 0

    @abstractmethod
    def points(self, new: Any, params: Floats, *, errors: bool = False, readings: bool = False) -> Points:
        """The model at some rows.

        Args:
            new: data in any form that the front end takes; None for the data that were fitted.
            params: the fitted parameters, for noise whose size depends on the model's value.
            errors: the noise of a reading at each row is wanted too.
            readings: so are the readings, which `new` must then hold.
        """

    @property
    def stated_noise(self) -> Noise | tuple[Noise, ...]:
        """The noise as the user stated it, before its sizes were looked up in the data."""
        return self.noise

    @property
    def units(self) -> dict[str, str]:
        """Those of the columns that came with one."""
        return {}

    @property
    def column_names(self) -> list[str]:
        """The names, beside those of the parameters, that can have a unit."""
        return [self.response]

    def to_plain(self) -> dict[str, Any]:
        """The stated model, its noise and the rows that its answers need, in the types that `Fields` lists.

        It holds what the user stated and no internals, so that later releases can build the model from it again.
        """
        raise InputError(f"A fit of {self.title} cannot be saved.")

    def notes(self, params: Floats) -> list[str]:
        """What was assumed, checked or learned, in sentences."""
        notes = self.problem.posterior.notes()
        points = self.points(None, params, errors=True, readings=True)
        if len(points.index) < self.reading_count(points):
            kept = f"Only {len(points.index):,} rows were kept, for plots and residuals: the others cannot matter."
            return [*notes, kept]
        readings, noise = points.observed()
        return notes + residual_flags(readings, points.quantities.at(params), noise)

    def linearised(self, solution: Solution) -> list[LinearisedFit]:
        """Each output near the fitted parameters, for budgets and comparisons."""
        raise InputError(f"A fit of {self.title} has no budget, and cannot be compared.")

    def fitted_residuals(self, params: Floats) -> Floats:
        """Each fitted reading less the model's value there."""
        points = self.points(None, params, readings=True)
        assert points.readings is not None
        return points.readings - points.quantities.at(params)

    def residual_limits(self, noise: Noise, count: int) -> tuple[Floats, Floats]:
        """The limits to draw about the residuals of the fitted rows, which have this noise."""
        return noise.limits(count)

    def reading_count(self, fitted: Points) -> int:
        """How many readings were fitted. After row reduction that is more than the `fitted` points."""
        return len(fitted.index)

    def channel(self, index: pd.Index, output: str | None) -> Channel:
        """Those of the rows with these labels that one figure shows. Of several outputs, None is the first."""
        return Channel(np.arange(len(index)), index, self.response)

    def at_rows(self, points: Points, rows: Ints) -> Quantities:
        """The model at some of these points."""
        target = points.quantities.target
        assert target is not None, "a nonlinear model must write its own `at_rows`"
        return Linear(self.problem.posterior, target[rows])

    def axis(self) -> pd.Series | None:
        """The fitted values of the one input, if the model is a curve."""
        return None

    def abscissa(self) -> pd.Series | None:
        """The input to draw the fitted rows against, if there is a natural one."""
        return self.axis()

    def along_curve(self, points: Points, params: Floats) -> Quantities:
        """The model at these points, and for a curve, then at enough others to trace it."""
        return points.quantities

    def flagged(self, table: pd.DataFrame, points: Points) -> pd.DataFrame:
        """A table of limits at these points, with a `status` for each if some are outside a calibrated range."""
        return table

    def further_limits(
        self, solution: Solution, new: Any, asked: NewReadings, *, readings: bool = False
    ) -> tuple[Points, pd.DataFrame]:
        """The rows of `new`, with their readings on request, and the table for a further reading at each."""
        if not asked.is_plain:
            raise InputError("mean_of and shared are for the results of fit and curve_fit.")
        points = self.points(new, solution.params, errors=asked.noise is None, readings=readings)
        return points, self.reading_limits(solution, points, asked.noise)

    def points_in_use(self, new: Any, params: Floats, noise: Noise | None) -> Points:
        """What a tolerance at these rows is about. A plant is no instrument, so by default that is its true value."""
        if noise is not None:
            raise InputError("noise is for the results of fit and curve_fit.")
        return replace(self.points(new, params), noise=None)

    def checked_noise(self, noise: Noise) -> Noise:
        """The noise that a user gave for further readings, or an error if the fit cannot use it."""
        own = self.noise
        if not isinstance(own, Noise) or not own.is_like(noise):
            raise InputError(f"noise must be stated like the fit's own, {own}, with only its sizes changed.")
        if noise.columns or noise.needs_digits or noise.is_relative:
            raise InputError("noise must give its sizes as numbers here.")
        return noise

    def reading_limits(self, solution: Solution, points: Points, noise: Noise | None) -> pd.DataFrame:
        """The table for a further reading at each point. `noise`, if the user gave any, replaces the points' own."""
        errors = points.noise if noise is None else self.checked_noise(noise)
        return solution.each(points.quantities, points.index, errors)
