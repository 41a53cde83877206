"""What comes back: an estimate with its certificate, and a point fit."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from tightfit._utils.arrays import Floats, frozen
from tightfit.reporting import digits

Kind = Literal["exact", "independent draws", "Markov chains"]
#: 1 − confidence is rounded to this many decimals, which undoes the error of the subtraction.
DECIMALS = 15


class Frozen:
    """A frozen dataclass whose arrays are read-only copies, also after unpickling."""

    def __post_init__(self) -> None:
        self.__setstate__(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            vars(self)[name] = frozen(value) if isinstance(value, np.ndarray) else value


@dataclass(frozen=True)
class Certificate:
    """Why the radius can be trusted, and how far from the smallest it may be.

    Attributes:
        kind: "exact", "independent draws" or "Markov chains".
        risk_bound: the mass outside the ball is at most this. It is never above the risk asked for.
        confidence: the chance that the draws did not mislead; 1 if there were none.
        radius_floor: at that confidence, no smaller ball reaches the risk, wherever its centre.
        draws: how many draws set the radius.
        effective_draws: how many independent draws those were worth; 0 after splitting, which has no such number.
        note: why the radius is larger than it need be, if a safe fallback was taken; or a method's own bound.

    >>> import tightfit as tf
    >>> certificate = tf.estimate([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5), risk=0.1).certificate
    >>> certificate.risk_bound <= 0.1, certificate.confidence
    (True, 0.99)
    """

    kind: Kind
    risk_bound: float
    confidence: float
    radius_floor: float
    draws: int = 0
    effective_draws: int = 0
    note: str = ""

    def __str__(self) -> str:
        if self.kind == "exact":
            words = f"The probability outside the limits is at most {digits.at_least(self.risk_bound, 3)}."
        else:
            confidence = digits.percent(round(1 - self.confidence, DECIMALS))
            words = (
                f"{self.draws:,} {self._source()} put the probability outside the limits at no more than "
                f"{self.risk_bound:.3g}, with {confidence} confidence."
            )
        return f"{words} {self.note}".strip()

    def _source(self) -> str:
        if self.kind == "independent draws":
            return "independent draws"
        if not self.effective_draws:
            return "draws from Markov chains, which followed each tail level by level,"
        return f"draws from Markov chains, worth {self.effective_draws:,} independent ones,"


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Frozen):
    """A ball, ‖(z − center) / scale‖ <= radius, that holds the target z with probability 1 − risk.

    Attributes:
        center: the ball's centre. It need not agree with the readings.
        radius: in units of `scale`.
        lower, upper: the limits of the part of the set within the ball. They hold jointly.
        names: one for each coordinate.
        risk: 0 for the worst case.
        scale: what each coordinate is divided by.
        norm: 1, 2 or inf.
        method: the route that was taken.
        certificate: the evidence for the radius.

    >>> import tightfit as tf
    >>> box = tf.estimate([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5), risk=0.25)
    >>> round(box.radius, 2), round(box.worst_case.radius, 2)
    (0.15, 0.2)
    """

    center: Floats
    radius: float
    lower: Floats
    upper: Floats
    names: tuple[str, ...]
    risk: float
    scale: Floats
    norm: float
    method: str
    certificate: Certificate
    _worst_case: "Estimate | None" = field(default=None)

    @property
    def worst_case(self) -> "Estimate":
        """The guaranteed estimate of the same target, with an infinite radius if the errors have no bound."""
        return self._worst_case or self

    def __repr__(self) -> str:
        level = f"joint {digits.percent(self.risk)}" if self.risk else "guaranteed"
        lines = [f"Estimate ({level}, radius {digits.at_least(self.radius)}, by {self.method})"]
        width = max(map(len, self.names), default=0)
        for name, lower, upper in zip(self.names, self.lower, self.upper, strict=True):
            lines.append(f"  {name:<{width}}  {digits.interval(lower, upper)}")
        return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class PointFit(Frozen):
    """One choice of parameters, with no limits.

    Attributes:
        params: the parameters.
        residuals: y − X @ params; after row reduction, for the rows that were kept.
        standard_errors: for least squares, the usual ones, with the size of the errors taken from the residuals.

    >>> import tightfit as tf
    >>> tf.Problem([1, 1, 1], [0, 0, 3]).least_squares().residuals.round(6)
    array([-1., -1.,  2.])
    """

    params: Floats
    residuals: Floats
    standard_errors: Floats | None = None
