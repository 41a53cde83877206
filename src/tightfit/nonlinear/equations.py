"""Differential equations as a user states them for a curve, and how they meet the rows of a table."""

import ast
import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, Floats, Ints
from tightfit._utils.fields import Fields, Since
from tightfit._utils.labels import phrase, printable
from tightfit.errors import InputError
from tightfit.expressions.curve import split_terms, terms_in
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.exact import Time
from tightfit.expressions.expression import Expression
from tightfit.expressions.flow import Experiment, Flow, expression_text, parsed_derivatives
from tightfit.expressions.graph import Node, named, number
from tightfit.expressions.syntax import called, parsed
from tightfit.nonlinear.groups import GroupReader
from tightfit.observations.parameters import Parameters
from tightfit.observations.trajectory import Readout, Trajectory

#: The input that holds the time at which an experiment starts, for equations that use the time itself.
_START = "`start`"
#: If the first time is so many lengths of the record after 0, it is more likely a year or a clock than a time since 0.
LATE_START = 10


class _DelayReader(GroupReader):
    """Puts a name in place of each delayed(u, L), and notes the two arguments under it."""

    def __init__(
        self, what: str, columns: dict[str, str | None], delays: dict[str, tuple[Expression, Expression]]
    ) -> None:
        super().__init__(what, columns)
        self.delays = delays

    def call(self, tree: ast.Call) -> Node:
        if called(tree) != "delayed":
            return super().call(tree)
        if len(tree.args) != 2 or tree.keywords:
            raise self.refusal(tree, "Write an input and its delay, as in delayed(u, L).")
        reader = GroupReader(self.what, self.columns)
        signal, lag = (Expression(ast.unparse(part), reader.read(part)) for part in tree.args)
        name = f"`{ast.unparse(tree)}`"
        self.delays[name] = signal, lag
        return named(name)


@dataclass(frozen=True)
class StatedEquations:
    """The arguments of `curve_fit` that have these names, as text. Which names are parameters is not yet known."""

    derivatives: dict[str, str]
    initial: dict[str, str]
    time: str
    t0: float | None
    experiments: str | None

    @classmethod
    def checked(cls, derivatives: Any, initial: Any, time: Any, t0: Any, experiments: Any) -> Self | None:
        """None if no equations were given."""
        if derivatives is None:
            given = {"initial": initial, "time": time, "t0": t0, "experiments": experiments}
            if names := [name for name, value in given.items() if value is not None]:
                raise InputError(f"Only differential equations take {checks.listed(names)}. Give derivatives too.")
            return None
        texts = parsed_derivatives(derivatives)
        initial = {} if initial is None else initial
        if not isinstance(initial, Mapping):
            raise InputError('initial must give each state\'s value at the start, as in {"level": 0}.')
        if strange := [str(name) for name in initial if name not in texts]:
            raise InputError(
                f"There is an initial value for {checks.listed(strange)}, which has no derivative. A derivative goes "
                f"under the name of its state alone, and those given are under {checks.listed(list(map(repr, texts)))}."
            )
        if missing := [state for state in texts if state not in initial]:
            raise InputError(
                f"There is no initial value for {checks.listed(missing)}. Give a number, or if it is not known, the "
                "name of a parameter, in initial= (--initial)."
            )
        time = "t" if time is None else time
        if not isinstance(time, str) or not isinstance(experiments, str | None):
            raise InputError("time and experiments must each be the name of a column.")
        starts = {state: expression_text(initial[state], f"The initial value of {state}") for state in texts}
        t0 = None if t0 is None else float(checks.vector(t0, "t0", 1, "fit")[0])
        stated = cls(texts, starts, time, t0, experiments)
        if experiments is None and len(stated.group_columns) == 1:
            return replace(stated, experiments=stated.group_columns[0])
        return stated

    def require_own_names(self, parameters: Collection[str]) -> None:
        """Refuse a state that is named like a parameter. A column may be: it is often the reading of that state."""
        if both := [state for state in self.derivatives if state in parameters]:
            raise InputError(
                f"{checks.listed(both)} is both a state and a parameter. To fit an initial value, give it a name of "
                f'its own, as in initial={{"{both[0]}": "{both[0]}0"}}.'
            )

    def to_plain(self) -> dict[str, Any]:
        """The fields of a saved model."""
        return {"equations": Since(2, asdict(self))}

    @classmethod
    def from_plain(cls, fields: Fields) -> Self | None:
        """Those of a saved model, if it has any."""
        if fields.get("equations") is None:
            return None
        saved = fields.part("equations")
        return cls.checked(*(saved[field.name] for field in dataclasses.fields(cls)))

    @cached_property
    def parsed(self) -> tuple[list[Expression], list[Expression], dict[str, tuple[Expression, Expression]]]:
        """The derivatives, the initial values, and the input and the delay that each name of a delay stands for."""
        return self._read({})

    @cached_property
    def brackets(self) -> dict[str, str | None]:
        """For each name, the column in the brackets after it, as in k[run], or None."""
        columns: dict[str, str | None] = {}
        self._read(columns)
        return columns

    def limited(self, parameters: Parameters) -> Parameters:
        """With a lower bound of 0 on each parameter that is a delay, so that no widened limit or draw goes below."""
        delays = [lag.root.leaf for _, lag in self.parsed[2].values() if lag.root.operation == "name"]
        is_delay = np.array([name in delays for name in parameters.names])
        lower, upper = parameters.bounds
        is_negative = is_delay & (np.fmin(parameters.start, upper) < 0)
        if is_negative.any():
            raise InputError(f"A delay cannot be negative, as {parameters.names[is_negative.argmax()]} would be.")
        return dataclasses.replace(parameters, bounds=np.array([np.where(is_delay, lower.clip(0), lower), upper]))

    @property
    def group_columns(self) -> list[str]:
        """The columns in those brackets."""
        return [column for column in dict.fromkeys(self.brackets.values()) if column]

    def _read(
        self, columns: dict[str, str | None]
    ) -> tuple[list[Expression], list[Expression], dict[str, tuple[Expression, Expression]]]:
        delays: dict[str, tuple[Expression, Expression]] = {}
        rates, initial = [], []
        for state, text in self.derivatives.items():
            what = f"The derivative of {state}"
            rates.append(Expression(text, _DelayReader(what, columns, delays).read(parsed(text, what))))
        for state, text in self.initial.items():
            what = f"The initial value of {state}"
            initial.append(Expression(text, GroupReader(what, columns).read(parsed(text, what))))
        return rates, initial, delays

    def expressions(self, output: Expression) -> list[Expression]:
        """All that the user wrote."""
        rates, initial, delays = self.parsed
        return [output, *rates, *initial, *(part for pair in delays.values() for part in pair)]

    def names(self, output: Expression) -> tuple[str, ...]:
        """The parameters and the columns that are used, with the time first."""
        used = [self.time, *_names(self.expressions(output)), *([self.experiments] if self.experiments else [])]
        return tuple(name for name in dict.fromkeys(used) if name not in (*self.derivatives, *self.parsed[2]))


def _names(expressions: Collection[Expression]) -> list[str]:
    return list(dict.fromkeys(name for expression in expressions for name in expression.names))


class Equations:
    """Stated equations with these parameters, of whose states the `output` is read.

    Attributes:
        inputs: all the columns that are used.
        recorded: those that drive the derivatives, and are held from each row to the next.
        settings: those that the initial values use.
        labels: those whose cells are kept as text.
    """

    def __init__(self, stated: StatedEquations, output: Expression, parameters: tuple[str, ...]) -> None:
        self.stated = stated
        time = stated.time
        states = list(stated.derivatives)
        rates, initial, delays = stated.parsed
        signals = [signal for signal, _ in delays.values()]
        self.inputs = tuple(name for name in stated.names(output) if name not in parameters)
        others = [name for name in self.inputs if name != time]
        self.recorded = [name for name in _names([*rates, *signals]) if name in others and name != stated.experiments]
        self.settings = [name for name in _names(initial) if name in others]
        self.labels = [name for one in stated.expressions(output) for name in one.worded]
        self.labels += [stated.experiments] if stated.experiments else []
        self._require_roles(parameters)

        varying = [*states, *parameters, *delays, time]
        roots, held = split_terms([one.root for one in (*rates, *initial)], varying, others)
        if any(Expression(output.text, root).has_text for root in roots):
            raise InputError("In the equations, quoted text can be compared only with a column other than the time.")
        lags = dict.fromkeys(held, number(0)) | {name: lag.root for name, (_, lag) in delays.items()}
        self._held = [Expression(output.text, term) for term in held.values()] + signals
        derivatives = dict(zip(states, roots, strict=False))
        starts = roots[len(states) :]
        self._has_clock = time in _names(rates)
        if self._has_clock:
            derivatives[time] = number(1)
            starts.append(named(_START))
            lags[_START] = number(0)
        flow = Flow(derivatives, starts, parameters, lags, time if self._has_clock else None)
        [root], terms = split_terms([output.root], [*states, *parameters], self.inputs)
        self._terms = [Expression(output.text, term) for term in terms.values()]
        self._readout = Readout(flow, root, tuple(terms))

    def _require_roles(self, parameters: tuple[str, ...]) -> None:
        stated = self.stated
        _, initial, delays = stated.parsed
        states = list(stated.derivatives)
        if both := [name for name in (*states, *parameters) if name in (stated.time, stated.experiments)]:
            raise InputError(f"{checks.listed(both)} must be a column, and cannot be a state or a parameter too.")
        if wrong := [name for name in _names(initial) if name in (*states, stated.time)]:
            raise InputError(
                f"An initial value may use numbers, parameters and columns, but not {checks.listed(wrong)}."
            )
        for signal, lag in delays.values():
            if not signal.names or any(name in (*states, *parameters, stated.time) for name in signal.names):
                raise InputError(f"Only a recorded input can be delayed, and {signal} is not one.")
            if any(name not in parameters for name in lag.names) or lag.has_text:
                raise InputError(f"A delay may use only numbers and parameters with a start or bounds, unlike {lag}.")
            if isinstance(lag.root.leaf, Fraction) and lag.root.leaf < 0:
                raise InputError(f"A delay cannot be negative, as {lag} is.")

    def require_usable(self, response: str | None, noisy: Collection[str], where: str | None, skips_rows: bool) -> None:
        """Refuse the options of a fit that would drive the equations with something other than the true inputs."""
        driving = [*self.recorded, *self.settings]
        if response in driving:
            raise InputError(
                f"The equations use the readings {response}, whose errors they would take for exact. Use a state, or "
                "for an initial value a parameter."
            )
        if moving := [name for name in noisy if name in driving or (name == self.stated.time and self.recorded)]:
            raise InputError(
                f"input_noise cannot be given for {checks.listed(moving)}, since an error there moves all the later "
                "rows. Write it into the equations as a parameter with bounds."
            )
        chosen_by = Expression.parse(where, "The condition").names if where is not None and self.recorded else ()
        if self.recorded and (skips_rows or set(chosen_by) - {self.stated.experiments}):
            raise InputError(
                f"A row that is left out would take its value of {checks.listed(self.recorded)} with it. So "
                "skip_bad_rows cannot be used, and where can choose only by the column that names the experiments."
            )

    def notes(self) -> list[str]:
        """The equations, for a summary."""
        stated = self.stated
        lines = [
            f"d {state} / d {stated.time} = {text}, from {stated.initial[state]}"
            for state, text in stated.derivatives.items()
        ]
        notes = [f"The states follow {printable('; '.join(lines))}."]
        if self.recorded:
            notes.append(f"Each value of {checks.listed(self.recorded)} is held until the next row.")
        return notes

    def at(self, frame: pd.DataFrame, origins: dict[str, Time], fitted: pd.DataFrame) -> Trajectory:
        """The model at the rows of a frame, each of whose experiments starts from the initial values."""
        scope = Scope(frame, origins)
        clock = Expression(self.stated.time, named(self.stated.time))
        times = scope.doubles(clock)
        held = terms_in(self._held, scope)
        starts = self._starts(fitted, Scope(fitted, origins).doubles(clock).values)
        if frame is fitted and not starts:
            self._require_known_start(times.values)
        experiments = []
        for label, rows in self._experiments(frame).items():
            start = starts.get(label, times.values[rows[0]]) if starts else self.stated.t0 or 0.0
            elapsed = times.values[rows] - start
            self._require_one_run(frame, rows, elapsed, is_fitted=frame is fitted)
            # Without recorded inputs, the first row says all that there is to know.
            record = rows if self.recorded else rows[:1]
            inputs = held.indexed(record)
            if self._has_clock:
                values = np.column_stack([inputs.values, np.full(len(record), start)])
                inputs = replace(inputs, values=values, absolute=np.pad(inputs.error, ((0, 0), (0, 1))))
            blur = float(2 * times.error[rows].max() + 2 * EPS * (abs(start) + np.abs(elapsed).max()))
            order = np.argsort(elapsed, kind="stable")
            order = order[elapsed[order] >= 0]
            if len(order):
                experiments.append(Experiment(elapsed[order], rows[order], elapsed[: len(record)], inputs, blur))
        return Trajectory(self._readout, experiments, terms_in(self._terms, scope), np.empty((len(frame), 0)))

    def _experiments(self, frame: pd.DataFrame) -> Mapping[Any, Ints]:
        if self.stated.experiments is None:
            return {None: np.arange(len(frame))}
        return frame.groupby(self.stated.experiments, sort=False, observed=True, dropna=False).indices

    def _starts(self, fitted: pd.DataFrame, seconds: Floats) -> dict[Any, float]:
        """With dates, when each fitted experiment began."""
        if fitted[self.stated.time].dtype.kind != "M":
            return {}
        if self.stated.t0 is not None:
            raise InputError(f"{self.stated.time} holds dates, so each experiment starts at its first. Leave out t0.")
        return {label: seconds[rows[0]] for label, rows in self._experiments(fitted).items()}

    def _require_known_start(self, times: Floats) -> None:
        if self.stated.t0 is None and len(times) and times.min() > LATE_START * np.ptp(times) > 0:
            raise InputError(
                f"{self.stated.time} begins at {times.min():.15g}, long after 0. Say which time the initial values are "
                f"for: t0={times.min():.15g} (--t0) for the first row, or t0=0."
            )

    def _require_one_run(self, frame: pd.DataFrame, rows: Ints, elapsed: Floats, *, is_fitted: bool) -> None:
        time = self.stated.time
        if is_fitted or self.recorded:
            if len(back := np.flatnonzero(np.diff(elapsed) < 0)):
                raise InputError(
                    f"{time} goes back in {phrase(frame.index, rows[back + 1])}. Sort the rows by time, or if they are "
                    "of several experiments, name the column that tells them apart with experiments= (--experiments)."
                )
            if len(early := np.flatnonzero(elapsed < 0)):
                raise InputError(
                    f"{time} is before the start in {phrase(frame.index, rows[early])}. The initial values are for "
                    f"{time} = {self.stated.t0 or 0:g}, unless t0 (--t0) gives another time."
                )
        for name in dict.fromkeys([*self.settings, *self.stated.group_columns]):
            if frame[name].iloc[rows].nunique() > 1:
                raise InputError(
                    f"An initial value or a parameter depends on {name}, which is not the same in all the rows of an "
                    "experiment. If the rows are of several, name the column that tells them apart with experiments= "
                    "(--experiments)."
                )
