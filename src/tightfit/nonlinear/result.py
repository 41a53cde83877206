"""A fitted nonlinear model."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Bools, Floats, safe_lengths
from tightfit._utils.labels import labelled, phrase
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Evaluator, Limits, Quantities, tamed
from tightfit.estimation.estimate import PointFit
from tightfit.expressions.curve import Curve
from tightfit.noise import Noise, noise_to_plain
from tightfit.nonlinear.data import Columns
from tightfit.observations.curve_models import Function, Model
from tightfit.posteriors.curves.posterior import CurvePosterior
from tightfit.problem import Inference
from tightfit.results.points import Points
from tightfit.results.storage.tables import table_to_plain
from tightfit.results.table_fit import TableFit
from tightfit.results.table_model import TableModel
from tightfit.sampling.draws import Sampler
from tightfit.sampling.pieces import pieces
from tightfit.tables.source import Table


class CurveProblem(Inference):
    """The questions of `Problem`, for a nonlinear model."""

    posterior: CurvePosterior

    @property
    def noise(self) -> Noise:
        """The noise model."""
        return self.posterior.noise

    @property
    def suspects(self) -> list[Hashable]:
        """The labels of the rows that are probably outliers."""
        return labelled(self.posterior.setup.labels, self.posterior.suspects())

    @one_blas_thread
    def least_squares(self) -> PointFit:
        """The best fit that was found within the bounds, with the standard errors of its linearisation."""
        (params, root, _), setup = self.posterior.classical(), self.posterior.setup
        return PointFit(params, setup.y - setup.model.values(params), safe_lengths(root))

    def __repr__(self) -> str:
        return f"Problem({len(self.posterior.setup.y)} readings, {len(self.names)} parameters, {self.noise})"


class _Values(Quantities):
    posterior: CurvePosterior

    def __init__(self, posterior: CurvePosterior, model: Model) -> None:
        self.posterior, self.model = posterior, model

    def at(self, params: Floats) -> Floats:
        return self.model.values(params)

    def guaranteed(self) -> Limits:
        lower, upper = self.posterior.set.ranges(self.model)
        return lower, upper

    def evaluator(self, sampler: Sampler) -> Evaluator:
        """A Python function is given all the rows at once, since it may integrate along them."""
        level, known = tamed(self.at(sampler.origin)), list[Floats]()
        whole = isinstance(self.model.form, Function)

        def offsets(points: Floats, part: slice) -> Floats:
            if whole and not known:
                known.append(self.at(sampler.parameters(points)))
            values = (
                known[0][:, part]
                if whole
                else replace(self.model, inputs=self.model.inputs[part]).values(sampler.parameters(points))
            )
            return (tamed(values) - level[part]).T

        if whole and len(level) > 5000:
            raise InputError("Limits from a Python function are limited to 5,000 rows at a time.")
        return Evaluator(level, np.ones(len(level)), 8 * np.spacing(np.abs(level)), offsets, in_order=whole)


class CurveModel(TableModel):
    """A nonlinear model that has met its data."""

    kind = "curve"
    problem: CurveProblem

    def __init__(self, problem: CurveProblem, title: str, columns: Columns, data: Table, stated: Noise) -> None:
        self.problem = problem
        self.title = title
        self.columns = columns
        self.data = data
        self.stated = stated
        self.inputs = columns.inputs
        self.origins = columns.origins
        self.response = columns.response or "y"
        self.noise = problem.noise
        self.y = problem.posterior.setup.y

    def to_plain(self) -> dict[str, Any]:
        setup = self.problem.posterior.setup
        if setup.model.tape is None:
            raise InputError(
                "A Python function cannot be saved, because loading a file never runs code. "
                'Write the model as an expression, such as "a * exp(-b * x)".'
            )
        return {
            "expression": self.title,
            "parameters": setup.names,
            "response": self.columns.response,
            "range": self.ranges,
            "bounds": setup.prior.tolist(),
            "outliers": setup.outliers,
            "budget": setup.budget,
            "noise": noise_to_plain(self.stated),
            "data": table_to_plain(self.data),
            "y": self.y,
        }

    @property
    def expression(self) -> Curve | None:
        form = self.problem.posterior.setup.model.form
        return form if isinstance(form, Curve) else None

    def at(self, frame: pd.DataFrame, params: Floats) -> Quantities:
        posterior = self.problem.posterior
        model = replace(posterior.setup.model, inputs=self.columns.numbers(frame))
        if frame is not self.data.frame:
            undefined = np.flatnonzero(~np.isfinite(model.values(params)))
            if len(undefined):
                raise InputError(f"The model is undefined or infinite in {phrase(frame.index, undefined)}.")
        return _Values(posterior, model)

    def defined(self, frame: pd.DataFrame, params: Floats) -> Bools:
        model = replace(self.problem.posterior.setup.model, inputs=self.columns.numbers(frame))
        return np.isfinite(model.values(params))

    def read_inputs(self, new: Any, noise: Noise | None) -> Table:
        return self.columns.read(new, noise, None)

    def read_with_readings(self, new: Any, noise: Noise | None) -> tuple[Table, Floats, Noise | None]:
        table = self.columns.read(new, noise, self.response)
        y = table.frame[self.response].to_numpy(float)
        if noise is not None:
            noise = noise.resolved(y, table.frame, table.steps.get(self.response))
        return table, y, noise

    def first(self, points: Points, count: int) -> Quantities:
        posterior = self.problem.posterior
        assert points.frame is not None
        return _Values(posterior, replace(posterior.setup.model, inputs=self.columns.numbers(points.frame[:count])))

    @property
    def is_pointwise(self) -> bool:
        return not isinstance(self.problem.posterior.setup.model.form, Function)

    def notes(self, params: Floats) -> list[str]:
        return [*self.columns.notes(), *super().notes(params)]


class CurveFit(TableFit):
    """What `curve_fit` returns."""

    model: CurveModel
    problem: CurveProblem

    @cached_property
    def _pieces(self) -> list[Floats]:
        sampler, draws = self.solution.bands.drawn
        points = draws.points[:: 1 + len(draws.points) // 10_000]
        params = sampler.parameters(points)
        return [params[members] for members in pieces(self.problem.posterior.setup.shares(params))]

    @one_blas_thread
    def pieces(self) -> pd.DataFrame:
        """The separate pieces that the draws fall into, heaviest first, with a row for each piece and parameter.

        `weight` is a piece's probability and `value` a typical point. `lowest` and `highest` are the extent of
        its draws, and no guarantee. A piece of under about 0.1 % is not seen.
        """
        total, posterior, tables = sum(map(len, self._pieces)), self.problem.posterior, []
        for params in self._pieces:
            value = posterior.middling(params[:: 1 + len(params) // 500])
            columns = {"weight": len(params) / total, "value": value, "lowest": params.min(0), "highest": params.max(0)}
            tables.append(pd.DataFrame(columns, list(self.problem.names)))
        return pd.concat(tables, keys=range(len(tables)), names=["piece", "name"])

    def notes(self) -> list[str]:
        notes = super().notes()
        if self.solution.risk and len(self._pieces) > 1:
            notes.append(f"The set has {len(self._pieces)} separate pieces, which one box describes poorly.")
            for k, piece in list(self.pieces().groupby("piece"))[:12]:
                near = ", ".join(f"{name} = {value:.6g}" for (_, name), value in piece["value"].items())
                notes.append(f"Piece {k} has a probability of about {piece['weight'].iloc[0]:.2g}, near {near}.")
        return notes
