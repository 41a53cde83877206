"""Splines and orthogonal polynomials. formulaic places the knots and evaluates them."""

from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, Floats
from tightfit._utils.fields import Fields
from tightfit.errors import InputError
from tightfit.expressions.approximate import Approximate
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.graph import Node, number
from tightfit.expressions.operations import clip
from tightfit.expressions.polynomials import horner
from tightfit.regression.bases import FactorBasis, degree_of, reporting_options
from tightfit.regression.factors import Factor

#: Each column costs as many passes over the data as the square of the degree, and none above 5 is in common use.
MAX_SPLINE_DEGREE = 20
#: Allowed for the rounding of each step of the recurrence, as a share of the largest function at that row.
RECURRENCE_ROUNDING = 16 * EPS
#: The change across an input's rounding error is taken this many times, to cover the curvature in between.
CURVATURE_MARGIN = 2


class Smooth(FactorBasis):
    """Functions of one expression, whose knots or recurrence were fitted to the data."""

    def __init__(self, factor: Factor, learned: dict[str, Any]) -> None:
        super().__init__(factor)
        self.learned = learned
        self.degree = _checked_degree(factor)
        self.spans_intercept = bool(factor.options.get("include_intercept"))
        self.count = self._functions(np.array([learned.get("lower_bound", 0.0)])).shape[1]

    @classmethod
    def of(cls, factor: Factor, scope: Scope) -> Self:
        """With the knots or the recurrence of these data."""
        _checked_degree(factor)
        x = scope.doubles(factor.expression).values
        x = x[np.isfinite(x)]
        checks.array_size(len(x), int(factor.options.get("df") or 1), f"The term {factor.expression}")
        learned: dict[str, Any] = {}
        _evaluated(factor, x, learned)
        for name in learned.keys() & {"alpha", "norms2"}:
            learned[name] = np.array([learned[name][k] for k in sorted(learned[name])])
        learned.pop("cyclic", None)
        return cls(factor, learned)

    @classmethod
    def from_state(cls, factor: Factor, fields: Fields) -> Self:
        """From what `state` gave."""
        if factor.expansion == "poly":
            degree = _checked_degree(factor)
            return cls(factor, {"alpha": fields.array("alpha", degree), "norms2": fields.array("norms2", degree + 1)})
        learned: dict[str, Any] = {name: fields.number(name) for name in ("lower_bound", "upper_bound")}
        learned["knots"] = fields.array("knots", None).tolist()
        if len(learned["knots"]) > checks.MAX_PARAMETERS + 2 * (MAX_SPLINE_DEGREE + 1):
            raise fields.wrong("knots", "no more than a model can have")
        if factor.expansion != "bs":
            is_free = fields["constraints"] is None
            learned["constraints"] = None if is_free else fields.array("constraints", None, None)
        return cls(factor, learned)

    def state(self) -> dict[str, Any]:
        return {
            name: None if value is None else np.asarray(value, float).tolist() for name, value in self.learned.items()
        }

    def labels(self, reduced: bool) -> list[str]:
        first = 0 if self.spans_intercept else 1
        return [f"{self.factor.label}[{first + k}]" for k in range(reduced, self.count)]

    def columns(self, scope: Scope, reduced: bool) -> Approximate:
        x = scope.doubles(self.factor.expression)
        values = self._functions(x.values)
        error = RECURRENCE_ROUNDING * self.degree * np.abs(values).max(axis=1, keepdims=True, initial=1.0)
        if self.degree and x.error.any():
            is_within = self._within(x.values)
            for end in x.interval():
                nearby = np.where(is_within, np.clip(end, *self._bounds), end)
                error = error + CURVATURE_MARGIN * np.abs(np.nan_to_num(self._functions(nearby) - values))
        return Approximate(values, absolute=error).indexed(np.s_[:, int(reduced) :])

    def combination(self, weights: Floats, reduced: bool, fitted: Scope) -> Node:
        """Its value at the least input, plus the change along as much of each polynomial piece as the input covers."""

        def curve(x: Floats) -> Floats:
            return self._functions(x)[:, int(reduced) :] @ weights

        x = fitted.doubles(self.factor.expression).values
        knots = np.unique(np.clip([*self.learned.get("knots", []), *self._bounds], x.min(), x.max()))
        total = number(float(curve(knots[:1])[0]))
        for left, right in pairwise(np.union1d(knots, [x.min(), x.max()]).tolist()):
            piece = Chebyshev.interpolate(curve, max(self.degree, 1), [left, right])
            powers = piece.convert([left, right], Polynomial).coef.astype(float)
            powers[0] -= piece(left)
            covered = clip(self.factor.expression.root, number(left), number(right))
            across = (covered - number(left / 2 + right / 2)) * number(2 / (right - left))
            total = total + horner(powers.tolist(), across)
        return total

    def why_undefined(self, scope: Scope) -> str:
        if self._within(scope.doubles(self.factor.expression).values).all():
            return ""
        lower, upper = self._bounds
        return f"The spline runs from {lower:g} to {upper:g}. Give it lower_bound=, upper_bound= or extrapolation=."

    @property
    def _bounds(self) -> tuple[float, float]:
        return self.learned.get("lower_bound", -np.inf), self.learned.get("upper_bound", np.inf)

    def _within(self, x: Floats) -> Any:
        return (self._bounds[0] <= x) & (x <= self._bounds[1])

    def _functions(self, x: Floats) -> Floats:
        """Each function at each x. They are NaN where the spline would refuse x."""
        beyond = self.factor.options.get("extrapolation", "raise" if self.factor.expansion == "bs" else "extend")
        is_defined = np.isfinite(x) & (self._within(x) | (beyond not in ("raise", "na")))
        values = _evaluated(
            self.factor, np.where(is_defined, x, self.learned.get("lower_bound", 0.0)), {**self.learned}
        )
        return np.where(is_defined[:, None], values, np.nan)


def least_width(factor: Factor) -> int:
    """How many columns a factor gives at least, as far as its options tell before anything is built."""
    if factor.expansion in ("", "C"):
        return 1
    degree = _checked_degree(factor)
    if factor.expansion == "poly":
        return degree
    knots = factor.options.get("knots")
    stated = factor.options.get("df") or (len(knots) if isinstance(knots, list) else 1)
    return max(int(stated) - bool(factor.options.get("include_intercept")), 1)


def _checked_degree(factor: Factor) -> int:
    """The degree of the pieces, once the options are known to be within the limits."""
    if factor.expansion == "poly":
        return degree_of(factor)
    options = factor.options
    if options.get("df") is not None:
        checks.parameter_count(checks.whole(options["df"], f"df in {factor.expression}", 1))
    if isinstance(options.get("knots"), list) and options["knots"]:
        checks.parameter_count(len(options["knots"]))
    degree = checks.whole(options.get("degree", 3), f"The degree in {factor.expression}")
    if degree > MAX_SPLINE_DEGREE:
        raise InputError(f"The degree in {factor.expression} is past the limit of {MAX_SPLINE_DEGREE}.")
    return degree


def _evaluated(factor: Factor, x: Floats, learned: dict[str, Any]) -> Floats:
    """The functions at x. If nothing has been `learned` yet, formulaic fills that in."""
    from formulaic.transforms import TRANSFORMS

    with reporting_options(factor):
        result = TRANSFORMS[factor.expansion](x, _state=learned, **factor.options).__wrapped__
        if isinstance(result, dict):
            return (
                np.array([np.broadcast_to(column, x.shape) for column in result.values()], float).reshape(-1, len(x)).T
            )
        return np.asarray(result, float)
