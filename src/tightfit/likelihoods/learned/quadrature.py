"""Integrating over a few parameters of the errors, on cells that are split wherever the weight gathers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import numpy as np

from tightfit._utils.arrays import Floats, frozen
from tightfit.likelihoods.learned.components import Components

#: A cell with more than this share of the weight is too coarse: the posterior may lie anywhere within it.
CROWDED = 0.25

#: Nine halvings resolve a size to 0.2 %, which is about as well as a million readings show it.
MOST_HALVINGS = 9

#: With two parameters, this many of the heaviest cells are split.
RIDGE_CELLS = 12

#: One component for each row of parameters, with the log of prior density times evidence as its weight.
Integrand = Callable[[Floats], Components]
#: In cells: beyond the next one, and short of the one after it.
NEIGHBOURHOOD = 1.5


@dataclass(frozen=True)
class Axis:
    """Cells of a parameter that each span a `factor`, from `first` to about `last`."""

    first: float
    last: float
    factor: float

    def cells(self) -> tuple[Floats, float]:
        """The logarithms at the middles of the cells, and the width of a cell."""
        span = np.log(self.last / self.first)
        width = float(np.log(self.factor))
        count = max(1, round(abs(span) / width))
        return np.log(self.first) + np.copysign(width, span) * (np.arange(count) + 0.5), width


@lru_cache(maxsize=16)
def _first_cells(*axes: Axis) -> tuple[Floats, Floats, Floats]:
    """The logarithms at their middles, the widths of one, and the corners of a cell of unit widths."""
    middles, widths = zip(*(axis.cells() for axis in axes), strict=True)
    return frozen(list(product(*middles))), frozen(widths), frozen(list(product((-0.5, 0.5), repeat=len(axes))))


def integrated(integrand: Integrand, axes: Sequence[Axis], log_others: float = -np.inf) -> tuple[Floats, Components]:
    """The parameters at the middles of the cells, and their components, by the adaptive midpoint rule.

    The prior density is that of the parameters' logarithms. `log_others` is the weight of any rival hypotheses.
    """
    points, cell, corners = _first_cells(*axes)
    settled_points = []
    settled: list[Components] = []
    for halvings in range(MOST_HALVINGS + 1):
        found = integrand(np.exp(points))
        found = replace(found, log_weights=found.log_weights + np.log(cell).sum())
        log_total = np.logaddexp.reduce([log_others, found.log_total, *(part.log_total for part in settled)])
        shares = np.exp(found.log_weights - log_total)
        if shares.max() < CROWDED or halvings == MOST_HALVINGS:
            break
        # The peak may lie in a neighbour of the crowded cell, or further along a ridge, so those are split too.
        split = (np.abs(points - points[shares.argmax()]) < NEIGHBOURHOOD * cell).all(axis=1)
        split[np.argsort(-found.log_weights)[: RIDGE_CELLS ** (len(axes) - 1)]] = True
        settled_points.append(points[~split])
        settled.append(found[~split])
        cell = cell / 2
        points = (points[split, None] + corners * cell).reshape(-1, len(axes))
    return np.exp(np.concatenate([*settled_points, points])), Components.joined([*settled, found])
