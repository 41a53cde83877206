"""Proofs of how far a curve can bend between two nodes of a grid, for every choice of parameters in the set.

`grid` says what the remainder is. A linear model bounds it at each row, from that row's own terms, so kinks and jumps
need no care. An expression bounds it on each cell, by interval arithmetic.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import EPS, TINY, Floats, down, safe_lengths, up
from tightfit.errors import UnboundedError
from tightfit.estimation.bands.grid import Samples
from tightfit.estimation.bands.quantities import Quantities
from tightfit.estimation.scaling import rounding_of
from tightfit.expressions.curve import Curve
from tightfit.expressions.derivatives import gradient
from tightfit.expressions.expression import Expression
from tightfit.expressions.program import Program, ProvedRanges
from tightfit.posteriors.posterior import Posterior

#: Sums of up to 500 terms that are not negative, and a few products, have a smaller relative error than this.
BOUND_ROUNDING = 1e-12
#: A frame whose inverse is off by more than this proves too little.
WORST_INVERSE = 0.5
#: Each cell is enclosed in this many pieces, since intervals overestimate less on short ones.
PIECES = 16
#: Far above rounding, and far below any term that the readings determine.
FRAME_RIDGE = EPS**0.75


class Remainder(ABC):
    """What a grid needs in order to prove its limits."""

    @abstractmethod
    def samples(self, quantities: Quantities, inputs: Floats) -> Samples:
        """For the curve's quantities at these inputs."""

    def of_cells(self, left: Floats, right: Floats) -> Floats:
        """As `CurveBand.cell_remainder`."""
        return np.zeros(len(left))


@dataclass(frozen=True)
class LinearRemainder(Remainder):
    """Every x in the set is params + axes @ u, for some u within ±1.

    The curve at a row a, less the fitted one, is then (a @ axes) @ u. So the entries of a @ axes are features.
    """

    params: Floats
    axes: Floats

    @classmethod
    def proved(cls, posterior: Posterior, params: Floats, terms: Floats) -> Self | None:
        """From a box around the set, in the frame where these rows of terms are orthonormal. None if there is none."""
        size = len(params)
        sizes = safe_lengths(terms.T)
        sizes[sizes == 0] = 1.0
        # The small rows keep the frame invertible where the terms are dependent, and prior limits hold the set.
        frame = np.linalg.qr(np.vstack([terms / sizes, FRAME_RIDGE * np.eye(size)]), mode="r")
        inverse = np.linalg.inv(frame) / sizes[:, None]
        frame = frame * sizes
        try:
            lower, upper = posterior.set.limits(frame)
        except UnboundedError:
            return None
        middle = frame @ params
        half = up(np.maximum(upper - middle, middle - lower) + 2 * rounding_of(frame, params)) + TINY
        if not np.isfinite(half).all():
            return None

        # With x − params = inverse @ v, the frame gives (I + error) @ v, which is within ±half.
        error = np.abs(frame @ inverse - np.eye(size)) + rounding_of(frame, inverse)
        contraction = float((error @ half / half).max())
        if not contraction < WORST_INVERSE:
            return None
        return cls(params, inverse * (half / (1 - contraction) * (1 + BOUND_ROUNDING)))

    def samples(self, quantities: Quantities, inputs: Floats) -> Samples:
        terms = quantities.target
        assert terms is not None
        # Four times the error of the products also covers that of `axes`, and of the features' chords.
        rounding = 4 * rounding_of(terms, np.abs(self.params) + np.abs(self.axes).sum(axis=1))
        return Samples(terms @ self.params, self.axes.T @ terms.T, rounding + quantities.allowance)


class ExpressionRemainder(Remainder):
    """For a model f(t, x), with x in a box. Let g be f less the fitted curve, on a cell of length h.

    If g is continuous, it lies within h / 4 times the range of its slope from its chord. If its slope is continuous
    too, it lies within h² / 8 times its largest second derivative. If it may jump, nothing is proved.
    """

    def __init__(self, params: Floats, box: Floats, curve: Curve) -> None:
        self.params = params
        self.box = box
        names = curve.program.names
        model = curve.program.expressions[0]
        slope = Expression(model.text, gradient(model.root, curve.inputs)[0])
        self._values = Program([model], names, by=[])
        self._bends = Program([model, slope], names, by=curve.inputs)

    @classmethod
    def proved(cls, posterior: Posterior, params: Floats, curve: Curve) -> Self | None:
        """From the guaranteed limits of the parameters. None if the model has no guaranteed limits."""
        box = np.array(posterior.set.limits(np.eye(len(params))))
        return cls(params, box, curve) if np.isfinite(box).all() else None

    def samples(self, quantities: Quantities, inputs: Floats) -> Samples:
        # An input stands for a decimal, which may be an ulp or two away.
        slack = 2 * EPS * np.abs(inputs)
        exact = _enclosed(self._values, np.array([self.params, self.params]), inputs - slack, inputs + slack)
        value = quantities.at(self.params)
        rounding = 2 * np.maximum(exact.upper[:, 0] - value, value - exact.lower[:, 0])
        # At the edge of its domain, or at a jump, the curve is too steep for that.
        return Samples(value, np.empty((0, len(inputs))), np.where(exact.continuous[:, 0], rounding, np.nan))

    def of_cells(self, left: Floats, right: Floats) -> Floats:
        edges = np.linspace(left, right, PIECES + 1, axis=1)
        starts = down(edges[:, :-1])
        stops = up(edges[:, 1:])
        anywhere = _enclosed(self._bends, self.box, starts, stops)
        fitted = _enclosed(self._bends, np.array([self.params, self.params]), starts, stops)
        with np.errstate(invalid="ignore", over="ignore"):
            # The last axis has the first derivative of g, and then the second.
            least = down(anywhere.slope_lower - fitted.slope_upper)[..., 0].min(axis=1)
            most = up(anywhere.slope_upper - fitted.slope_lower)[..., 0].max(axis=1)
            continuous = np.asarray((anywhere.continuous & fitted.continuous).all(axis=1))
            length = right - left
            from_slope = np.where(continuous[:, 0], length / 4 * (most - least)[:, 0], np.inf)
            from_curvature = np.where(continuous.all(axis=1), length**2 / 8 * np.maximum(most, -least)[:, 1], np.inf)
            bound = np.fmin(from_slope, from_curvature) * (1 + BOUND_ROUNDING)
        return np.where(np.isnan(bound), np.inf, bound)


def _enclosed(program: Program, box: Floats, starts: Floats, stops: Floats) -> ProvedRanges:
    """The program over a box of parameters, and each of some stretches of the input."""
    corners = np.empty((2, *starts.shape, len(program.names)))
    for corner, params, inputs in zip(corners, box, (starts, stops), strict=True):
        corner[..., :-1] = params
        corner[..., -1] = inputs
    return program.enclose(*corners)
