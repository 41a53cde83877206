"""Which past values each output depends on. Every model here is

    y[k] = Σ P[i] y[k − i] + Σ Q[i] u[k − i] + offset + q[k],

and each output has one parameter for each term.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.identification.records import Record


@dataclass(frozen=True)
class Structure:
    """`terms` are (column of the record, lag). Past outputs enter with `sign`, and an offset comes last."""

    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    terms: tuple[tuple[int, int], ...]
    sign: float
    offset: bool
    names: tuple[str, ...]

    @property
    def size(self) -> int:
        """The parameters of one output."""
        return len(self.terms) + self.offset

    @cached_property
    def order(self) -> int:
        """The longest lag."""
        return max((lag for _, lag in self.terms), default=0)

    @cached_property
    def feedback(self) -> Ints:
        """The terms that are past outputs."""
        return np.flatnonzero([column < len(self.outputs) for column, _ in self.terms])

    def regressors(self, record: Record) -> Floats:
        """A row for each step, with NaN wherever a term reaches into a gap or before its experiment."""
        if (len(record.outputs), len(record.inputs)) != (len(self.outputs), len(self.inputs)):
            raise InputError(
                f"The model has {len(self.inputs)} inputs and {len(self.outputs)} outputs; the data differ."
            )
        X = np.ones((len(record.ages), self.size))
        for j, (column, lag) in enumerate(self.terms):
            values = np.roll(record.signals[:, column], lag) * (self.sign if column < len(self.outputs) else 1.0)
            X[:, j] = np.where(record.ages >= lag, values, np.nan)
        return X

    def polynomials(self, params: Floats) -> tuple[Floats, Floats]:
        """P and Q, by lag, output and signal, after any leading axes of `params`."""
        p, blocks = len(self.outputs), params.reshape(*params.shape[:-1], len(self.outputs), self.size)
        both = np.zeros((*params.shape[:-1], max(self.order, 1) + 1, p, p + len(self.inputs)))
        for j, (column, lag) in enumerate(self.terms):
            both[..., lag, :, column] = blocks[..., j]
        return self.sign * both[..., :p], both[..., p:]

    def matrices(self, params: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """A, B, C and D of the observer form, whose first states are the outputs less D u."""
        (P, Q), p, lead = self.polynomials(params), len(self.outputs), params.shape[:-1]
        n, D = p * max(self.order, 1), Q[..., 0, :, :]
        A = np.eye(n, k=p) + P[..., 1:, :, :].reshape(*lead, n, p) @ np.eye(p, n)
        B = Q[..., 1:, :, :].reshape(*lead, n, len(self.inputs)) + A[..., :p] @ D
        return A, B, np.broadcast_to(np.eye(p, n), (*lead, p, n)).copy(), D

    def simulated(self, params: Floats, history: Floats, level: float) -> Iterator[Floats]:
        """The outputs (down) for each row of `params` (across), step after step, with no noise.

        `history` is a record whose first `order` rows are the past; of the others only the inputs are read.
        `level` multiplies the offset.
        """
        p, order = len(self.outputs), self.order
        blocks = np.ascontiguousarray(params.reshape(len(params), p, self.size).transpose(2, 1, 0))
        driven = np.setdiff1d(np.arange(self.size), self.feedback)
        columns, lags = np.array(self.terms, int).reshape(-1, 2)[driven[: len(driven) - self.offset]].T
        weights, past = blocks[driven].reshape(len(driven), p * len(params)), [row[:p, None] for row in history[:order]]
        for k in range(order, len(history)):
            with np.errstate(over="ignore", invalid="ignore"):
                y = (np.r_[history[k - lags, columns], [level] * self.offset] @ weights).reshape(p, -1)
                for j in self.feedback:
                    y += self.sign * blocks[j] * past[-self.terms[j][1]][self.terms[j][0]]
            past = [*past[1:], y]
            yield y
