"""Which past values each output depends on. Every model here is

    y[k] = Σ P[i] y[k − i] + Σ Q[i] u[k − i] + offset + q[k],

and each output has one parameter for each term. In the usual notation A = I − P and B = Q.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit._utils.fields import Fields, Since
from tightfit._utils.labels import printable
from tightfit.identification.records import Record


class Term(NamedTuple):
    """A column of the record, so many steps ago. `stem` starts the names of its parameters."""

    column: int
    lag: int
    stem: str


@dataclass(frozen=True)
class Structure:
    """The terms of a model. The parameters go output by output, and within an output term by term.

    Attributes:
        outputs, inputs: the names of the signals.
        terms: those of each output's equation.
        offset: whether a constant follows the terms.
        shifts: how many experiments after the first add a constant of their own to it. Those come before the offset.
        is_state_space: whether the parameters are the entries of [A B], and not of polynomials.
    """

    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    terms: tuple[Term, ...]
    offset: bool = False
    is_state_space: bool = False
    shifts: int = 0

    @classmethod
    def polynomial(cls, record: Record, na: int, nb: Sequence[int], nk: Sequence[int]) -> Self:
        """A y = B u, with one `nb` and one `nk` for each input."""
        outputs = len(record.outputs)
        checks.parameter_count(outputs * (na * outputs + sum(nb)))
        terms = [Term(i, lag, f"a{lag}") for lag in range(1, na + 1) for i in range(outputs)]
        for j, (count, delay) in enumerate(zip(nb, nk, strict=True)):
            terms += [Term(outputs + j, delay + k, f"b{k + 1}") for k in range(count)]
        return cls(record.outputs, record.inputs, tuple(terms))

    @classmethod
    def impulse_response(cls, record: Record, taps: Sequence[int], nk: Sequence[int]) -> Self:
        """y = H u, with the taps named by their lags."""
        outputs = len(record.outputs)
        checks.parameter_count(outputs * sum(taps))
        terms = []
        for j, (count, delay) in enumerate(zip(taps, nk, strict=True)):
            terms += [Term(outputs + j, lag, f"h{lag}") for lag in range(delay, delay + count)]
        return cls(record.outputs, record.inputs, tuple(terms))

    @classmethod
    def state_space(cls, record: Record) -> Self:
        """x[k + 1] = A x[k] + B u[k]."""
        states = len(record.outputs)
        checks.parameter_count(states * record.signals.shape[1])
        terms = [Term(i, 1, "A") for i in range(states)]
        terms += [Term(states + j, 1, "B") for j in range(len(record.inputs))]
        return cls(record.outputs, record.inputs, tuple(terms), is_state_space=True)

    def with_offsets(self, record: Record) -> Self:
        """With an offset for each experiment, since the conditions seldom stay the same from one to the next."""
        structure = replace(self, offset=True, shifts=int(record.experiments[-1]))
        checks.parameter_count(len(self.outputs) * structure.size)
        return structure

    def to_plain(self) -> dict[str, Any]:
        """For a saved file, beside the record."""
        plain = {"terms": [term._asdict() for term in self.terms], "offset": self.offset, "states": self.is_state_space}
        return plain | {"shifts": Since(2, True)} if self.shifts else plain

    @classmethod
    def from_plain(cls, fields: Fields, record: Record) -> Self:
        """The structure that `to_plain` described."""
        terms = tuple(Term(one.whole("column"), one.whole("lag"), one.text("stem")) for one in fields.parts("terms"))
        for column, lag, _ in terms:
            if column >= record.signals.shape[1] or lag >= len(record.y) or (lag == 0 and column < len(record.outputs)):
                raise fields.wrong("terms", "past values of the record's signals")
        structure = cls(record.outputs, record.inputs, terms, fields.flag("offset"), fields.flag("states"))
        checks.parameter_count(len(structure.names))
        return structure.with_offsets(record) if "shifts" in fields and fields.flag("shifts") else structure

    @property
    def size(self) -> int:
        """The number of parameters of one output."""
        return len(self.terms) + self.shifts + self.offset

    @property
    def sign(self) -> float:
        """What turns the parameter of a past output into its entry of P. The a's stand on the left of the equation."""
        return 1.0 if self.is_state_space else -1.0

    @cached_property
    def order(self) -> int:
        """The longest lag."""
        return max((term.lag for term in self.terms), default=0)

    @cached_property
    def feedback(self) -> Ints:
        """The positions of the terms that are past outputs."""
        return np.flatnonzero([term.column < len(self.outputs) for term in self.terms])

    @property
    def has_feedback(self) -> bool:
        """Whether an output depends on past outputs."""
        return len(self.feedback) > 0

    @cached_property
    def memory(self) -> int:
        """The longest lag of an output, which is `na`."""
        return max((self.terms[j].lag for j in self.feedback), default=0)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A name says which output and which signal it joins, wherever there is a choice."""
        names = []
        for i in range(len(self.outputs)):
            names += [self._name(i, term) for term in self.terms]
            constants = [f"shift{experiment}" for experiment in range(1, self.shifts + 1)] + ["offset"] * self.offset
            names += [f"{name}[{i}]" if len(self.outputs) > 1 else name for name in constants]
        return tuple(names)

    def _name(self, output: int, term: Term) -> str:
        is_input = term.column >= len(self.outputs)
        signal = term.column - len(self.outputs) if is_input else term.column
        if len(self.outputs) > 1 or self.is_state_space:
            return f"{term.stem}[{output},{signal}]"
        if is_input and len(self.inputs) > 1:
            return f"{term.stem}[{signal}]"
        return term.stem

    def block(self, output: int) -> slice:
        """The positions of one output's parameters."""
        return slice(output * self.size, (output + 1) * self.size)

    @cached_property
    def feedback_parameters(self) -> Ints:
        """The positions of the parameters of past outputs, among those of all the outputs."""
        return (np.arange(len(self.outputs))[:, None] * self.size + self.feedback).ravel()

    @cached_property
    def input_parameters(self) -> Bools:
        """Which parameters are those of the inputs' terms."""
        is_input = [term.column >= len(self.outputs) for term in self.terms]
        return np.tile(is_input + [False] * (self.size - len(is_input)), len(self.outputs))

    @cached_property
    def coupling(self) -> Bools:
        """The parameters that join one output to the past of another."""
        is_coupling = np.zeros((len(self.outputs), self.size), bool)
        for j in self.feedback:
            is_coupling[:, j] = np.arange(len(self.outputs)) != self.terms[j].column
        return is_coupling.ravel()

    def prefix(self, output: int) -> str:
        """What a note or a source of error begins with, if there are several outputs."""
        return f"{printable(self.outputs[output])}: " if len(self.outputs) > 1 else ""

    def by_output(self, params: Floats) -> Floats:
        """A column of parameters for each output, so that regressors @ this are the one-step predictions."""
        return params.reshape(len(self.outputs), self.size).T

    def recursion(self, params: Floats) -> Floats:
        """P alone, up to its own longest lag."""
        return self.polynomials(params)[0][..., : self.memory + 1, :, :]

    def regressor_radii(self, record: Record, output_radii: Floats) -> Floats:
        """How far each true regressor may be from the record's, if the true outputs are within these radii."""
        radii = np.c_[output_radii, record.rounding[:, len(self.outputs) :]]
        radii = np.abs(self.regressors(replace(record, signals=radii)))
        radii[:, len(self.terms) :] = 0.0
        return radii

    def constants(self, record: Record) -> Floats:
        """By step, the regressors of the shifts and the offset. A further record's experiments take them in order."""
        is_own = record.experiments[:, None] == np.arange(1, self.shifts + 1)
        return np.c_[is_own, np.ones((len(is_own), int(self.offset)))]

    def regressors(self, record: Record) -> Floats:
        """A row for each step, with NaN wherever a term reaches into a gap or before its experiment."""
        X = np.ones((len(record.ages), self.size))
        if self.shifts:
            X[:, len(self.terms) :] = self.constants(record)
        for j, term in enumerate(self.terms):
            X[:, j] = np.where(record.ages >= term.lag, np.roll(record.signals[:, term.column], term.lag), np.nan)
        X[:, self.feedback] *= self.sign
        return X

    def polynomials(self, params: Floats) -> tuple[Floats, Floats]:
        """P and Q, by lag, output and signal, after any leading axes of `params`."""
        outputs = len(self.outputs)
        leading = params.shape[:-1]
        blocks = params.reshape(*leading, outputs, self.size)
        both = np.zeros((*leading, max(self.order, 1) + 1, outputs, outputs + len(self.inputs)))
        for j, term in enumerate(self.terms):
            both[..., term.lag, :, term.column] = blocks[..., j]
        return self.sign * both[..., :outputs], both[..., outputs:]

    def matrices(self, params: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """A, B, C and D of the observer form, whose first states are the outputs less D u."""
        P, Q = self.polynomials(params)
        leading = params.shape[:-1]
        outputs = len(self.outputs)
        states = outputs * max(self.order, 1)
        first_states = np.eye(outputs, states)
        D = Q[..., 0, :, :]
        A = np.eye(states, k=outputs) + P[..., 1:, :, :].reshape(*leading, states, outputs) @ first_states
        B = Q[..., 1:, :, :].reshape(*leading, states, len(self.inputs)) + A[..., :outputs] @ D
        C = np.broadcast_to(first_states, (*leading, outputs, states)).copy()
        return A, B, C, D

    def simulated(
        self,
        params: Floats,
        history: Floats,
        constants: Floats,
        past_errors: Floats | float = 0.0,
        disturbances: Iterator[Floats] | None = None,
    ) -> Iterator[Floats]:
        """The outputs (down) for each row of `params` (across), step after step, with no noise.

        `history` is a record whose first `order` rows are the past; of the others only the inputs are read.
        `constants` are the regressors of the shifts and the offset. `past_errors`, by step, output and row of
        `params`, are taken off the past outputs. `disturbances` are added to the equations, one after another.
        """
        outputs = len(self.outputs)
        by_term = np.ascontiguousarray(params.reshape(len(params), outputs, self.size).transpose(2, 1, 0))
        forcing_terms = np.setdiff1d(np.arange(self.size), self.feedback)
        weights = by_term[forcing_terms].reshape(len(forcing_terms), outputs * len(params))
        input_terms = [term for term in self.terms if term.column >= outputs]
        columns = np.array([term.column for term in input_terms], int)
        lags = np.array([term.lag for term in input_terms], int)

        past = list(history[: self.order, :outputs, None] - past_errors)
        for k in range(self.order, len(history)):
            with np.errstate(over="ignore", invalid="ignore"):
                y = (np.r_[history[k - lags, columns], constants] @ weights).reshape(outputs, -1)
                if disturbances is not None:
                    y += next(disturbances)
                for j in self.feedback:
                    term = self.terms[j]
                    y += self.sign * by_term[j] * past[-term.lag][term.column]
            past = [*past[1:], y]
            yield y
