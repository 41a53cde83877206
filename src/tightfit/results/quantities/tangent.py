"""An equation to first order: its value, and its derivatives by each independent unknown."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.expressions.expression import Expression
from tightfit.expressions.program import Program
from tightfit.results.quantities.equation import AnyLeaf, Combination, Drawn, Equation, Known
from tightfit.results.quantities.variables import Calibration, SharedMove, Variable, gated


class Loadings(NamedTuple):
    """Derivatives by the unknowns, with the elements along the first axis.

    Attributes:
        on_fits: by the key of each fit, those by its parameters.
        on_draws: those by each leaf that is drawn. Leaves that are the same draw have theirs added up in the first.
    """

    on_fits: dict[str, Floats]
    on_draws: Floats


class Repeats(NamedTuple):
    """For each element and leaf, the `first` leaf among its repeats, and the `steady` share of its variance."""

    first: Ints
    steady: Floats


class Unknowns:
    """The leaves of an equation in order, and the variables and the fits behind them.

    Attributes:
        leaves: first one for each of the `moving` draws that move a fit, and then those of the equation.
        program: the equation's values and derivatives, as a function of all those.
        fits: by their keys.
        moves: by the key of a fit, each of its moves with the positions of that one's leaves.
        variables: by their keys, each with the positions of its leaves.
        stood_in: the keys of the fits whose own part is among their moves, since a later fit has taken it as such.
    """

    def __init__(self, equation: Equation) -> None:
        plain = equation.choosing(within=0, secant=1)
        self.equation = equation
        self.count = equation.size
        stated = list(plain.leaves.values())
        self.fits: dict[str, Calibration] = {}
        for leaf in stated:
            fit = leaf.variable.fit if isinstance(leaf, Drawn) else getattr(leaf, "fit", None)
            if fit is not None:
                self.fits.setdefault(fit.key, fit)

        keys = {variable.key for leaf in stated for variable in leaf.variables}
        self.stood_in = {key for key in self.fits if any(one.startswith(f"fit:{key}:") for one in keys)}
        self.leaves: list[AnyLeaf] = []
        self.moves: dict[str, list[tuple[SharedMove, Ints]]] = {key: [] for key in self.fits}
        for key, fit in self.fits.items():
            for move in [*fit.moves, *(fit.components if key in self.stood_in else ())]:
                self.moves[key].append((move, len(self.leaves) + np.arange(len(move.numbers))))
                self.leaves += _leaves_of(move)
        self.moving = len(self.leaves)
        self.names = [*map(str, range(self.moving)), *plain.leaves]
        self.leaves += stated
        self.program = Program([Expression("the quantity", plain.root)], self.names)

        self.variables: dict[str, tuple[Variable, list[int]]] = {}
        for position, leaf in enumerate(self.leaves):
            if isinstance(leaf, Drawn):
                self.variables.setdefault(leaf.owner, (leaf.variable, []))[1].append(position)
        _require_known_groups([leaf for leaf in stated if isinstance(leaf, Drawn) and leaf.variable.lacks_groups])

    @cached_property
    def is_random(self) -> np.ndarray:
        """For each leaf, whether it has a distribution."""
        return np.array([_is_random(leaf) for leaf in self.leaves], bool)

    @cached_property
    def is_limited(self) -> np.ndarray:
        """For each leaf, whether it has limits alone. Those of a plain number are only its rounding."""
        return np.array([type(leaf) is not Known for leaf in self.leaves], bool) & ~self.is_random

    def at(self, rows: slice) -> "FirstOrder":
        """At some elements."""
        count = len(range(self.count)[rows])
        return (
            self._single if self.count == 1 else FirstOrder(self, [leaf.of_rows(rows) for leaf in self.leaves], count)
        )

    @cached_property
    def _single(self) -> "FirstOrder":
        """That of a single value is kept, since every question needs it."""
        return FirstOrder(self, self.leaves, 1)


class FirstOrder:
    """The `leaves` at `count` elements. Arrays have the elements down and the leaves across."""

    def __init__(self, unknowns: Unknowns, leaves: Sequence[AnyLeaf], count: int) -> None:
        self.unknowns = unknowns
        self.leaves = leaves
        self.count = count

    def _table(self, columns: Sequence[np.ndarray], dtype: type = float) -> np.ndarray:
        table: np.ndarray = np.empty((len(columns), self.count), dtype)
        for row, column in zip(table, columns, strict=True):
            row[:] = column
        return table.T

    @cached_property
    def point(self) -> Floats:
        """The value of each leaf."""
        return self._table([leaf.value for leaf in self.leaves])

    @cached_property
    def box(self) -> Floats:
        """Their lower limits, and then their upper ones."""
        return np.array([self._table([leaf.limits[:, side] for leaf in self.leaves]) for side in (0, 1)])

    @cached_property
    def value(self) -> Floats:
        """That of the equation, which is NaN where it is undefined."""
        return np.broadcast_to(self.unknowns.program.values(self.point.T)[..., 0], self.count)

    @cached_property
    def slopes(self) -> Floats:
        """Its derivatives. One that does not exist counts as 0, which leaves its effect to the higher orders."""
        if not self.leaves:
            return np.empty((self.count, 0))
        return np.nan_to_num(self.unknowns.program.jacobian(self.point.T)[:, 0], posinf=0.0, neginf=0.0)

    @cached_property
    def first_alike(self) -> Ints:
        """For each leaf, the position of the first that is the very same draw."""
        first = np.tile(np.arange(len(self.leaves)), (self.count, 1))
        for _, positions in self.unknowns.variables.values():
            if len(positions) > 1:
                first[:, positions] = np.array(positions)[_first_equal(self.numbers(positions))]
        return first

    def numbers(self, positions: Sequence[int]) -> Ints:
        """Those of the draws at these leaves."""
        return self._table([self.drawn(position).numbers for position in positions], np.int64)

    def drawn(self, position: int) -> Drawn:
        """A leaf of a variable."""
        leaf = self.leaves[position]
        assert isinstance(leaf, Drawn)
        return leaf

    def combinations(self, key: str) -> list[tuple[int, Combination]]:
        """The leaves of one fit, with their positions."""
        return [(k, leaf) for k, leaf in enumerate(self.leaves) if isinstance(leaf, Combination) and leaf.owner == key]

    def loadings(self, slopes: Floats, apart: Sequence[str] | None = None) -> Loadings:
        """For these derivatives by the leaves. The moves of the fits that are taken `apart`, or of all, count too."""
        on_fits: dict[str, Floats] = {}
        on_leaves = slopes.copy()
        for key, fit in self.unknowns.fits.items():
            on_fits[key] = np.zeros((self.count, len(fit.params)))
            for position, leaf in self.combinations(key):
                on_fits[key] += slopes[:, position, None] * leaf.target
                on_leaves[:, position] = 0.0
            for move, positions in self.unknowns.moves[key] if apart is None or key in apart else ():
                on_leaves[:, positions] += on_fits[key] @ move.matrix
        on_draws = np.zeros(slopes.shape)
        np.add.at(on_draws, (np.arange(self.count)[:, None], self.first_alike), on_leaves)
        return Loadings(on_fits, on_draws)

    @cached_property
    def _own_loadings(self) -> Loadings:
        return self.loadings(self.slopes)

    @cached_property
    def repeats(self) -> Repeats | None:
        """The draws that are taken as those of repeated readings, if there are any.

        Nothing says whether two readings are of one thing. So their errors are common where they would add up, and
        independent where they would cancel: the variance is then at least that of either case.
        """
        leaves = {k: leaf for k, leaf in enumerate(self.leaves) if isinstance(leaf, Drawn) and leaf.repeats is not None}
        if len(leaves) < 2:
            return None
        positions = np.array(list(leaves))
        loadings = self._own_loadings.on_draws[:, positions]
        labels = self._table([np.asarray(leaf.repeats) for leaf in leaves.values()], np.int64)
        among = _first_equal(np.where(loadings == 0, -1 - positions, 2 * labels + (loadings > 0)))
        has_company = _group_totals(np.ones(among.shape), among) > 1
        if not has_company.any():
            return None
        first = self.first_alike.copy()
        first[:, positions] = positions[among]
        steady = np.zeros(first.shape)
        steady[:, positions] = has_company * self._table([np.asarray(leaf.steady) for leaf in leaves.values()])
        alike = self.first_alike
        return Repeats(np.take_along_axis(first, alike, axis=1), np.take_along_axis(steady, alike, axis=1))

    @cached_property
    def first_order(self) -> Loadings:
        """The loadings of the tangent itself. That of a repeat grows by its part of their covariance."""
        on_fits, on_draws = self._own_loadings
        if self.repeats is not None:
            first, steady = self.repeats
            common = np.sqrt(steady) * on_draws
            variances = common * _group_totals(common, first) + (1 - steady) * on_draws**2
            on_draws = np.where(steady > 0, np.copysign(np.sqrt(variances), on_draws), on_draws)
        return Loadings({key: on for key, on in on_fits.items() if key not in self.unknowns.stood_in}, on_draws)

    @cached_property
    def uncertainties(self) -> dict[str, Floats]:
        """By the key of each fit and variable, its part of the standard uncertainty to first order."""
        on_fits, on_draws = self.first_order
        parts = {key: self.unknowns.fits[key].own_sd(weights) for key, weights in on_fits.items()}
        for key, (variable, positions) in self.unknowns.variables.items():
            parts[key] = gated(np.hypot.reduce(on_draws[:, positions], axis=1, initial=0.0), variable.sd)
        return parts

    @property
    def variance(self) -> Floats:
        """To first order."""
        return sum((part**2 for part in self.uncertainties.values()), np.zeros(self.count))


def _first_equal(numbers: Ints) -> Ints:
    """For each entry, the first column of its row that has the same number."""
    order = np.argsort(numbers, axis=1, kind="stable")
    ordered = np.take_along_axis(numbers, order, axis=1)
    begins = np.diff(ordered, axis=1, prepend=ordered[:, :1] - 1) != 0
    start = np.maximum.accumulate(begins * np.arange(numbers.shape[1]), axis=1)
    first = np.empty_like(order)
    np.put_along_axis(first, order, np.take_along_axis(order, start, axis=1), axis=1)
    return first


def _group_totals(values: Floats, first: Ints) -> Floats:
    """For each entry, the sum of those in its row that have the same `first` column."""
    totals = np.zeros(values.shape)
    np.add.at(totals, (np.arange(len(values))[:, None], first), values)
    return np.take_along_axis(totals, first, axis=1)


def _leaves_of(move: SharedMove) -> list[Drawn]:
    error = move.variable.error
    limits = np.array([move.limits])
    return [Drawn(move.variable, np.array([number]), limits, -error.center, -error.size) for number in move.numbers]


def _is_random(leaf: AnyLeaf) -> bool:
    if isinstance(leaf, Drawn):
        return leaf.variable.is_random
    return leaf.fit.is_random if hasattr(leaf, "fit") else False


def _require_known_groups(leaves: Sequence[Drawn]) -> None:
    names = [leaf.variable.name for leaf in leaves]
    for name in names:
        if names.count(name) > 1:
            raise InputError(
                f"These readings have the error {name} in common if they are of one group, and nothing says whether "
                "they are. Give them a noise= without it, and add it as Quantity(0, noise=Shared(..., by=labels))."
            )
