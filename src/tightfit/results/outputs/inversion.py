"""The inputs that give a reading of every output, as those of a three-axis sensor do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, TINY, Floats, down, robust_sd, up
from tightfit.errors import InputError
from tightfit.estimation.bands.limits import with_errors
from tightfit.estimation.bands.quantities import FAR, Evaluator, Limits, Quantities
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import named
from tightfit.expressions.program import Program
from tightfit.noise.further import Further
from tightfit.observations.parameters import checked_bounds
from tightfit.posteriors.further import ErrorTerms, FurtherErrors
from tightfit.posteriors.outputs import matrix_root
from tightfit.reporting.columns import COLUMNS
from tightfit.results.outputs.model import OutputsModel, stacked_labels
from tightfit.results.quantities.variables import digest
from tightfit.results.solution import Solution
from tightfit.results.status import Status, statuses
from tightfit.sampling.draws import Sampler
from tightfit.tables.source import Table

#: Inputs are looked for up to this share of their calibrated range beyond it.
MARGIN = 0.5
#: A search starts from the best of so many fitted rows. So many draws show whether the sensor may be singular.
STARTS = 200
SINGULARITY_DRAWS = 2000
MOST_STEPS = 60
#: Steps end at these shares: of the calibrated range for a value, and of the first step for a draw.
SETTLED_VALUE = 1e-11
SETTLED_DRAW = 1e-3
#: Slopes whose condition number is beyond this are singular to within rounding.
MOST_CONDITION = 1e12


class JointInversion:
    """Solves a model for as many `sought` inputs as it has outputs. Arrays have a row for each reading.

    Attributes:
        others: the inputs that must be given. A point has the sought ones, and then these.
        region: the lower and the upper ends of the sought inputs.
    """

    def __init__(self, model: OutputsModel, solution: Solution, sought: Sequence[str], within: Any) -> None:
        self.model = model
        self.solution = solution
        self.sought = list(sought)
        self.others = [name for name in model.recipe.inputs if name not in sought]
        outputs = list(model.outputs.values())
        parameters = [f"`parameter {j}`" for j in range(len(solution.params))]
        graphs = [output.graph([named(name) for name in parameters]) for output in outputs]
        ranges = {name: ends for output in outputs for name, ends in output.ranges.items()}
        is_numeric = set(ranges) == set(model.recipe.inputs) and not any(output.origins for output in outputs)
        if None in graphs or not is_numeric or any(name not in model.data.frame for name in model.outputs):
            raise InputError(
                "To solve for several inputs, each output must be a plain column, and an expression or a polynomial of "
                f"numbers, without groups, dates or equations. For one input, use fit[{outputs[0].response!r}].inverse."
            )
        if len(ranges) < len(outputs):
            raise InputError(
                f"There are more outputs than inputs, so solve one of them, as in fit[{outputs[0].response!r}].inverse."
            )
        if len(set(sought)) != len(outputs) or not set(sought) <= set(ranges):
            raise InputError(
                f"{checks.counted(len(outputs), 'output')} can be solved for as many of the inputs "
                f"{checks.listed(list(ranges))}, and not for {list(sought)}. Name them with solve_for=, or for one "
                f"input, use fit[{outputs[0].response!r}].inverse."
            )
        expressions = [Expression(model.title, graph) for graph in graphs if graph is not None]
        self.program = Program(expressions, [*parameters, *self.sought, *self.others], by=self.sought)
        fitted = model.data.frame[[*self.sought, *self.others]].to_numpy(float)
        self._starts = fitted[:: 1 + len(fitted) // STARTS]
        self.spans = np.ptp(fitted[:, : len(sought)], axis=0) + TINY
        usual = np.transpose([ranges[name] for name in sought]) + np.outer([-MARGIN, MARGIN], self.spans)
        given = np.array(checked_bounds(within, self.sought, "within"))
        self.region = np.where(np.isfinite(given), given, usual)
        self._require_regular()

    def values(self, params: Floats, points: Floats) -> Floats:
        """The outputs, along a last axis. The other axes of the parameters and of the points broadcast."""
        return self.program.values([*np.moveaxis(params, -1, 0), *np.moveaxis(points, -1, 0)])

    def slopes(self, params: Floats, points: Floats) -> Floats:
        """Likewise, those of each output (down) by each sought input (across)."""
        return self.program.jacobian([*np.moveaxis(params, -1, 0), *np.moveaxis(points, -1, 0)])

    def inverses(self, points: Floats) -> Floats:
        """Of the fitted slopes at each point. NaN where those are singular."""
        slopes = self.slopes(self.solution.params, points) * self.spans
        units = np.abs(slopes).max(axis=2, keepdims=True) + TINY
        slopes = np.nan_to_num(slopes / units)
        is_regular = (np.linalg.cond(slopes) < MOST_CONDITION)[:, None, None]
        inverses = np.linalg.inv(np.where(is_regular, slopes, np.eye(len(self.spans))))
        return np.where(is_regular, self.spans[:, None] * inverses / units.transpose(0, 2, 1), np.nan)

    def _require_regular(self) -> None:
        """Refuse slopes that fold over among the fitted rows, or that the readings cannot tell from singular."""
        solution = self.solution
        inverses = self.inverses(self._starts)
        signs = np.linalg.slogdet(np.nan_to_num(inverses))[0]
        if (signs == signs[0]).all() and signs[0]:
            middle = len(inverses) // 2
            point, inverse = self._starts[middle : middle + 1], inverses[middle : middle + 1]
            if solution.risk:
                sampler, draws = solution.bands.drawn
                params = sampler.parameters(draws.points[:: 1 + len(draws.points) // SINGULARITY_DRAWS])
                changes: Floats = np.eye(len(self.spans)) - inverse @ self.slopes(params, point)
            else:
                changes = self.excess(inverse, np.array([point, point]))
            growth = np.abs(np.linalg.eigvals(np.nan_to_num(changes, nan=FAR).clip(-FAR, FAR))).max(axis=1)
            if (growth >= 1).mean() <= solution.risk:
                return
        raise InputError(
            f"The outputs {checks.listed(list(self.model.outputs))} cannot tell {checks.listed(self.sought)} apart: "
            "their slopes by those are singular, or within their uncertainty of it, in the calibrated range."
        )

    def excess(self, inverses: Floats, boxes: Floats) -> Floats:
        """A proved limit on |I − inverse @ slopes|, for any parameters of the set and any points in these boxes."""
        worst = self.solution.estimate.worst_case
        params = np.broadcast_to(np.array([worst.lower, worst.upper])[:, None], (2, len(inverses), len(worst.lower)))
        found = self.program.enclose(*np.concatenate([params, boxes], axis=2))
        middle, radius = _product(inverses, np.array([found.slope_lower, found.slope_upper]))
        excess = up(np.abs(np.eye(len(self.spans)) - middle) + radius) * (1 + 2 * EPS)
        return np.where(found.continuous[..., None].all(axis=1, keepdims=True) & ~np.isnan(excess), excess, np.inf)

    @np.errstate(all="ignore")
    def solved(self, readings: Floats, given: Floats) -> Floats:
        """The point for each row, by Newton's method from the fitted row that reads most alike; or NaN."""
        count = len(self.sought)
        params = self.solution.params
        shown = self.values(params, self._starts)
        units = np.ptp(shown, axis=0) + TINY
        nearest = np.argmin([np.square((readings - row) / units).sum(axis=1) for row in shown], axis=0)
        points = np.hstack([self._starts[nearest, :count], given])
        for _ in range(MOST_STEPS):
            steps = np.einsum("nij,nj->ni", self.inverses(points), readings - self.values(params, points))
            is_moving = (np.abs(steps) > SETTLED_VALUE * self.spans + 8 * EPS * np.abs(points[:, :count])).any(axis=1)
            points[:, :count] = (points[:, :count] + steps).clip(*self.region)
            if not is_moving.any():
                break
        return np.where(is_moving[:, None], np.nan, points)

    def table(self, table: Table, noises: Sequence[Further | None]) -> pd.DataFrame:
        """By input and row: the five columns and the status, for a table of readings with these errors."""
        frame = table.frame
        names = list(self.model.outputs)
        is_complete = frame.notna().all(axis=1).to_numpy()
        readings = frame[names].to_numpy(float)
        points = self.solved(readings, frame[self.others].to_numpy(float))
        answered = is_complete & np.isfinite(points).all(axis=1)
        at = frame.assign(**dict(zip(self.sought, points.T, strict=False)))
        limits = np.full((len(frame), len(names), len(COLUMNS)), np.nan)
        if answered.any():
            noises = [noise and noise.of_rows(np.flatnonzero(answered), len(frame)) for noise in noises]
            inputs = _SolvedInputs(self, at[answered], noises)
            limits[answered] = self.solution.each(inputs, None).to_numpy().reshape(-1, len(names), len(COLUMNS))
        status = statuses(
            len(frame),
            (Status.UNREADABLE, cast(Any, table.unreadable)),
            (Status.BLANK, ~is_complete),
            (Status.OFF_THE_CURVE, ~answered),
            (Status.OUTSIDE_RANGE, np.any([output.outside(at) for output in self.model.outputs.values()], axis=0)),
        )
        index = stacked_labels(dict.fromkeys(self.sought, frame.index), "input")
        found = pd.DataFrame(np.concatenate(limits.transpose(1, 0, 2)), index, list(COLUMNS))
        return found.assign(status=status[np.tile(np.arange(len(frame)), len(names))])


@np.errstate(all="ignore")
def _product(matrices: Floats, ends: Floats) -> tuple[Floats, Floats]:
    """The middle and a proved radius of matrices @ anything between these two ends."""
    rounding = (matrices.shape[-1] + 4) * EPS * np.abs(ends).max(axis=0) + TINY
    return matrices @ ends.mean(axis=0), np.abs(matrices) @ (np.ptp(ends, axis=0) / 2 + 2 * rounding)


class _SolvedInputs(Quantities):
    """The true inputs of each row in turn. The frame has the readings, and the inputs that give them at the fit."""

    def __init__(self, inversion: JointInversion, frame: pd.DataFrame, noises: Sequence[Further | None]) -> None:
        self.posterior = inversion.model.problem.posterior
        self._inversion = inversion
        self._outputs = outputs = list(inversion.model.outputs.values())
        self._count = len(outputs)
        self._readings = frame[list(inversion.model.outputs)].to_numpy(float)
        self._points = frame[[*inversion.sought, *inversion.others]].to_numpy(float)
        self._inverses = inversion.inverses(self._points)
        self._shown = [output.at(frame[list(output.inputs)], inversion.solution.params) for output in outputs]
        self._noises = [
            noise and output.noise_at(noise, y, frame).at_inputs(self._points[:, 0], y)
            for output, noise, y in zip(outputs, noises, self._readings.T, strict=True)
        ]

    def at(self, params: Floats) -> Floats:
        if params is self._inversion.solution.params:
            return self._points[:, : self._count].ravel()
        steps = [self._steps(row, params[None], 0.0)[0] for row in range(len(self._points))]
        return (self._points[:, : self._count] + steps).ravel()

    @np.errstate(all="ignore")
    def guaranteed(self) -> Limits:
        """By Krawczyk's (1969) operator, on a box that starts as the whole region.

        For the estimate x̂, the true slopes A between it and x, and any matrix C:
        x − x̂ = C (reading − error − model(x̂)) + (I − C A) (x − x̂).
        """
        count = self._count
        inputs = self._points[:, :count]
        shown = [
            one.guaranteed() if noise is None else with_errors(one.guaranteed(), noise)
            for one, noise in zip(self._shown, self._noises, strict=True)
        ]
        least, most = np.transpose(shown, (1, 2, 0))
        residuals = np.array([down(down(self._readings) - most), up(up(self._readings) - least)])
        middle, radius = (part[..., 0] for part in _product(self._inverses, residuals[..., None]))
        region = self._inversion.region[:, None]
        box = region + np.zeros(inputs.shape)
        corners = np.array([down(self._points), up(self._points)])
        for _ in range(MOST_STEPS if np.isfinite(radius).any() else 0):
            corners[:, :, :count] = np.minimum(box[0], inputs), np.maximum(box[1], inputs)
            reach = np.einsum(
                "nij,nj->ni", self._inversion.excess(self._inverses, corners), np.abs(box - inputs).max(0)
            )
            reach = (radius + reach + 2 * EPS * (np.abs(inputs) + np.abs(middle))) * (1 + (count + 4) * EPS)
            last, box = (
                box,
                np.array([np.fmax(box[0], inputs + middle - reach), np.fmin(box[1], inputs + middle + reach)]),
            )
            if (np.ptp(box, axis=0) >= (1 - SETTLED_DRAW**2) * np.ptp(last, axis=0)).all():
                break
        # A box that has not left the region's edge may only be cut by it.
        is_proved = ((box[0] > region[0]) & (box[1] < region[1])).all(axis=1, keepdims=True)
        return np.where(is_proved, box[0], -np.inf).ravel(), np.where(is_proved, box[1], np.inf).ravel()

    @np.errstate(all="ignore")
    def _steps(self, row: int, params: Floats, errors: Floats | float) -> Floats:
        """From a row's estimate to its input at each draw. A draw that does not settle is far out, on either side."""
        points = np.tile(self._points[row], (len(params), 1)).copy(order="F")
        first = None
        for _ in range(MOST_STEPS):
            steps = (self._readings[row] - errors - self._inversion.values(params, points)) @ self._inverses[row].T
            points[:, : self._count] += steps
            if first is None:
                first = np.nanmedian(np.abs(steps[:STARTS]), axis=0) + SETTLED_VALUE * self._inversion.spans
            is_settled = (np.abs(steps) <= SETTLED_DRAW * first).all(axis=1, keepdims=True)
            if is_settled.mean() >= 1 - SETTLED_DRAW * self._inversion.solution.risk:
                break
        far = FAR * (-1.0) ** np.arange(len(params))[:, None]
        return np.where(is_settled, points[:, : self._count] - self._points[row, : self._count], far)

    def evaluator(self, sampler: Sampler) -> Evaluator:
        points = self._inversion.solution.bands.drawn.draws.points
        params = np.asfortranarray(sampler.parameters(points))
        own, shared = zip(*(self._error_terms(k, sampler, points) for k in range(self._count)), strict=True)
        sizes = np.transpose([_size(terms) for terms in own])
        correlation = self.posterior.density.fitted.learned.between_outputs
        mixing = np.eye(self._count) if correlation is None else matrix_root(correlation)
        every = [[first, *others] for first, others in zip(own, shared, strict=True)]
        ends = np.array(
            [np.sum([[one.center + one.low, one.center + one.high] for one in terms], 0) for terms in every]
        )
        middles, halves = ends.mean(axis=1).T, np.ptp(ends, axis=1).T / 2

        def of_row(row: int) -> Floats:
            errors = np.array([_drawn(terms, row, len(points)) for terms in own]).T / sizes[row] @ mixing * sizes[row]
            for k, terms in enumerate(shared):
                errors[:, k] += sum(_drawn(one, row, len(points)) for one in terms)
            return self._steps(row, params, errors + middles[row]).T

        def offsets(_: Floats, part: slice) -> Floats:
            rows, inputs = np.divmod(np.arange(self._readings.size)[part], self._count)
            return np.array([of_row(row) for row in np.unique(rows)])[rows - rows[0], inputs]

        level = self._points[:, : self._count].ravel()
        # An error that has only limits counts in full.
        reach = np.einsum("nij,nj->ni", np.abs(self._inverses), halves).ravel()
        return Evaluator(level, np.ones(len(level)), reach + 8 * np.spacing(np.abs(level)), offsets)

    def _error_terms(self, output: int, sampler: Sampler, points: Floats) -> tuple[ErrorTerms, list[ErrorTerms]]:
        """An output's own errors, and each of its shared ones. Outputs have the same draws of one with an id."""
        noise, shown = self._noises[output], self._shown[output]
        values = self._readings[:, output]
        parts = () if noise is None else noise.parts

        def terms(chosen: Sequence[Any], identity: object) -> ErrorTerms:
            if noise is None or not chosen:
                return ErrorTerms(*np.zeros((3, len(values))))
            seed = int(digest(self._inversion.solution.settings.seed, identity), 16)
            further = FurtherErrors(self._outputs[output].problem.posterior.density, sampler, points, seed)
            return further.terms(
                replace(noise, terms=tuple(chosen)), len(values), lambda: further.growth(values, shown.target)
            )

        shared = [terms([part], part.id or (output, part.source_name)) for part in parts if part.is_shared]
        return terms([part for part in parts if not part.is_shared], output), shared


def _size(terms: ErrorTerms) -> Floats:
    sizes = [scales * robust_sd(draws) for scales, draws in zip(terms.scales, terms.draws, strict=True)]
    return np.hypot.reduce([np.full(len(terms.center), TINY), *sizes], axis=0)


def _drawn(terms: ErrorTerms, row: int, count: int) -> Floats:
    return sum((scales[row] * draws for scales, draws in zip(terms.scales, terms.draws, strict=True)), np.zeros(count))


def sought_inputs(model: OutputsModel, solve_for: str | Sequence[str] | None, given: Mapping[str, Any]) -> list[str]:
    """Those that were named, as a list or as "u,v,w"; or else all that are not given."""
    if solve_for is None:
        return [name for name in model.recipe.inputs if name not in given]
    return [name.strip() for name in solve_for.split(",")] if isinstance(solve_for, str) else list(solve_for)
