"""A model whose readings are a function of the solution of differential equations."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._kernels.integration import MOST_STEPS, SENSITIVITY_TOLERANCE
from tightfit._kernels.intervals import Tape
from tightfit._kernels.validated import Knots
from tightfit._utils import checks
from tightfit._utils.arrays import EPS, Floats, Ints
from tightfit.expressions.approximate import Approximate
from tightfit.expressions.derivatives import gradient
from tightfit.expressions.flow import Experiment, Flow
from tightfit.expressions.graph import Node, Schedule, apply, named, rebuilt
from tightfit.expressions.program import Code, evaluated
from tightfit.observations.forward import Forward

#: An enclosure whose error is this many times the largest state cuts no box, so it is not carried further.
PATIENCE = 3.0
_IS_READING = "`is a reading`"


@dataclass(frozen=True, eq=False)
class Readout:
    """What is read of a flow: the `root`, a function of its states, its parameters and some `terms` of a row."""

    flow: Flow
    root: Node
    terms: tuple[str, ...]
    _schedules: dict[tuple[int, ...], Schedule] = field(default_factory=dict)

    def slopes(self, params: Floats, solution: Floats, terms: Floats, by: tuple[int, ...]) -> list[Floats]:
        """The value and its derivatives `by` some parameters, from the flow's solution with those."""
        flow = self.flow
        varied = [flow.parameters[j] for j in by]
        if by not in self._schedules:
            self._schedules[by] = Schedule([self.root, *flow.total_derivatives([self.root], varied)])
        names = (*flow.parameters, *self.terms, *flow.unknowns(varied))
        values = [*params.T[:, :, None], *terms.T, *solution]
        return evaluated(self._schedules[by], dict(zip(names, values, strict=True)))


@dataclass(frozen=True, eq=False)
class Trajectory(Forward):
    """A readout at the rows of some experiments.

    Attributes:
        terms: the readout's, for each row.
        columns: further parameters come after those of the flow, and each adds itself times one of these.
    """

    readout: Readout
    experiments: Sequence[Experiment]
    terms: Approximate
    columns: Floats

    slope_error = 10 * SENSITIVITY_TOLERANCE  # the errors of some steps add up
    why_undefined = (
        " The solution blows up before then, or leaves the domain of a function, as sqrt(x) does and sqrt(max(x, 0)) "
        f"does not; or it needs over {MOST_STEPS:,} steps between two rows; or a time is before the start."
    )

    @cached_property
    def _places(self) -> tuple[Floats, Ints]:
        """The time of each row, and the position of its experiment. That is −1 for a row before the start."""
        times = np.zeros(len(self.columns))
        owners = np.full(len(self.columns), -1)
        for k, experiment in enumerate(self.experiments):
            times[experiment.rows] = experiment.times
            owners[experiment.rows] = k
        return times, owners

    @cached_property
    def inputs(self) -> Floats:  # type: ignore[override]
        return np.column_stack([*self._places[: len(self.experiments)], self.terms.values, self.columns])

    @property
    def why_not_enclosed(self) -> str:
        delays = self.readout.flow.lag_parameters
        return f"equations with a fitted delay ({checks.listed(delays)}) cannot be bounded" if delays else ""

    def slopes(self, params: Floats, by: tuple[int, ...]) -> list[Floats]:
        flow = self.readout.flow
        size = len(flow.parameters)
        own = tuple(j for j in by if j < size)
        solution = flow.solved(params[:, :size], own, self.experiments, len(self.columns))
        values, *slopes = self.readout.slopes(params[:, :size], solution, self.terms.values, own)
        if self.columns.size:
            values = values + params[:, size:] @ self.columns.T
        return [values, *(slopes[own.index(j)] if j < size else self.columns[:, j - size] for j in by)]

    def of_rows(self, rows: Ints | slice) -> Self:
        chosen = np.arange(len(self.columns))[rows]
        times, owners = (part[chosen] for part in self._places)
        experiments = []
        for k in np.unique(owners[owners >= 0]):
            own = np.flatnonzero(owners == k)
            own = own[np.argsort(times[own], kind="stable")]
            experiments.append(replace(self.experiments[k], times=times[own], rows=own))
        return replace(self, experiments=experiments, terms=self.terms.indexed(chosen), columns=self.columns[chosen])

    def plus_linear(self, columns: Floats) -> Self:
        return replace(self, columns=np.hstack([self.columns, columns]))

    def enclosure(self, linear_rows: Floats | None = None) -> "TrajectoryTapes":
        flow = self.readout.flow
        count, further = self.columns.shape
        parameters = [*flow.parameters, *(f"`factor {k}`" for k in range(further))]
        linear_rows = np.empty((0, len(parameters))) if linear_rows is None else linear_rows
        factors = np.vstack([np.pad(self.columns, ((0, 0), (len(flow.parameters), 0))), linear_rows])
        used = np.flatnonzero(factors.any(axis=0))

        states: dict[object, Node] = {state: flow.in_columns(state) for state in flow.states}
        root = rebuilt(self.readout.root, lambda node: states.get(node.leaf, node))
        if len(linear_rows):  # a gate gives 0 in those rows, where the states are not known
            root = apply("gate", named(_IS_READING), root)
        for j in used:
            root += named(parameters[j]) * named(f"`column {j}`")
        names = [*flow.columns, *self.readout.terms, *(f"`column {j}`" for j in used), _IS_READING]
        code = Code.of(Schedule([root, *gradient(root, parameters)]), parameters, names)

        rows = np.arange(len(factors))
        known = [self.terms.indexed(rows % count), Approximate(factors[:, used], 2 * EPS)]
        with np.errstate(all="ignore"):
            parts = [np.stack(part.interval(), axis=2) for part in (*known, Approximate(1.0 * (rows < count)[:, None]))]
        unknown = np.full((len(rows), len(flow.columns), 2), np.nan)
        columns = np.hstack([unknown, *parts, np.broadcast_to(code.constants, (len(rows), *code.constants.shape))])
        columns[~np.isfinite(columns).all(axis=2)] = -np.inf, np.inf
        blank = Tape(code.rows, code.outputs, np.ascontiguousarray(columns))
        return TrajectoryTapes(self, flow.knots(self.experiments), blank, linear_rows)


@dataclass(frozen=True, eq=False)
class TrajectoryTapes:
    """A trajectory for a `Paving`. In the `blank` tape the states' columns have no limits."""

    trajectory: Trajectory
    knots: Knots
    blank: Tape
    linear_rows: Floats

    def on(self, box: Floats, limits: Floats, outliers: int) -> tuple[Tape, int]:
        """As for a `LocalTapes`."""
        tape = self.blank._replace(columns=self.blank.columns.copy())
        return tape, self.trajectory.readout.flow.enclose(self.knots, box, PATIENCE, tape, limits, outliers)

    def values(self, points: Floats) -> Floats:
        """As for a `LocalTapes`."""
        return np.hstack([self.trajectory.values(points), points @ self.linear_rows.T])
