"""An error that is drawn once for all the rows, or once for each group of them."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from tightfit._utils.arrays import EPS, Floats, Ints
from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood, OverDraws
from tightfit.likelihoods.independent import IndependentLikelihood


class SharedLikelihood(Likelihood):
    """Row i has the error center[i] + factors[i] · z[groups[i]], for one standardised draw z in each group.

    Args:
        name: the source's name, as a budget lists it.
        each: the likelihood of a draw, as if every row had one of its own.
        times: what each row's error is multiplied by.
        labels: the group of each row, if there are groups.
        each_row: whether its limits hold for each row alone, so that no guarantee may rest on its shape. Limits that
            differ between the rows of a draw always do.
        within_limits: whether the limits of the other errors already allow for this one.
        has_id: whether it is an error of other fits too, so that no one of them may measure it.
    """

    couples_rows = True
    is_shared = True

    def __init__(
        self,
        name: str,
        each: Likelihood,
        times: Floats,
        labels: np.ndarray | None,
        *,
        each_row: bool = False,
        within_limits: bool = False,
        has_id: bool = False,
    ) -> None:
        if each.couples_rows or each.learns_shape or not (each.has_distribution or each.is_bounded):
            raise InputError(
                f"{each.name} cannot be shared. Share a Uniform, a Gaussian with no cov, a Density, or a Bounded "
                "with both its limits."
            )
        self.each = each
        self.factors = times * each.size
        self.within_limits = within_limits
        self.has_id = has_id
        self._times = times
        self._row_labels = labels
        self.has_distribution = each.has_distribution
        self.is_stated = each.is_stated
        if labels is None:
            self.labels = np.array([""])
            self.groups = np.zeros(each.count, np.intp)
        else:
            self.labels, self.groups = np.unique(labels, return_inverse=True)
        self.each_row = each_row or not self._is_alike_in_each_group(each.size)
        limits = self._limits(each, times)
        super().__init__(name, each.count, limits=limits, center=times * each.center, size=np.abs(self.factors))

    def _limits(self, each: Likelihood, times: Floats) -> tuple[Floats, Floats]:
        if self.within_limits:
            return np.zeros(each.count), np.zeros(each.count)
        ends = np.multiply(times, [each.low, each.high], out=np.zeros((2, each.count)), where=times != 0)
        low = ends.min(axis=0)
        high = ends.max(axis=0)
        return low - EPS * np.abs(low), high + EPS * np.abs(high)

    @property
    def draws(self) -> int:
        """The number of groups."""
        return len(self.labels)

    @cached_property
    def has_known_shape(self) -> bool:
        """Whether the residuals may measure its draws: if its size is learned, or it is an offset for each group.

        Any other sizes say how large each row's error may be, and not how it runs from row to row.
        """
        if not self.is_stated or self.has_id:
            return not self.has_id
        return self.draws > 1 and self._is_alike_in_each_group(self.factors)

    def _is_alike_in_each_group(self, values: Floats) -> bool:
        one_of_each_group = np.empty(self.draws)
        one_of_each_group[self.groups] = values
        return bool((one_of_each_group[self.groups] == values).all())

    def with_known_shape(self) -> Self:
        """The same, for a user who says that a later reading has this very error, and so vouches for its shape."""
        known = copy.copy(self)
        known.has_known_shape = True
        return known

    def times(self, name: str, factors: Floats) -> Self:
        """The error with each row's part multiplied."""
        limits = {"each_row": self.each_row, "within_limits": self.within_limits, "has_id": self.has_id}
        return type(self)(name, self.each, self._times * factors, self._row_labels, **limits)

    @property
    def distribution(self) -> IndependentLikelihood:
        """That of z, if it is stated."""
        assert isinstance(self.each, IndependentLikelihood)
        return self.each

    @property
    def standard_limits(self) -> tuple[float, float]:
        """The least and the greatest z, rounded outward for the rounding of the centre and the size."""
        each = self.each
        sized = each.size > 0
        if not sized.any():
            return 0.0, 0.0
        rounding = 4 * EPS * (1 + float(np.abs(each.center[sized] / each.size[sized]).max()))
        low = float(each.standardise(each.low)[sized].min())
        high = float(each.standardise(each.high)[sized].max())
        return low - rounding * (1 + abs(low)), high + rounding * (1 + abs(high))

    @property
    def sd(self) -> Floats:
        if self.is_stated and self.has_distribution:
            return self.size * self.distribution.standard_sd
        return super().sd

    @cached_property
    def membership(self) -> "scipy.sparse.csr_array":
        """The matrix that adds up the rows of each group."""
        return scipy.sparse.csr_array(
            (np.ones(self.count), (self.groups, np.arange(self.count))), (self.draws, self.count)
        )

    def columns(self, factors: Floats | None = None) -> Floats:
        """The errors are center + columns @ z. Other `factors` may stand in for this error's own."""
        columns = np.zeros((self.count, self.draws))
        columns[np.arange(self.count), self.groups] = self.factors if factors is None else factors
        return columns

    def groups_of(self, labels: Sequence[str]) -> Ints:
        """The group that has each label; −1 if none has."""
        places = np.searchsorted(self.labels, labels).clip(max=self.draws - 1)
        return np.where(self.labels[places] == np.asarray(labels), places, -1)

    def columns_of(self, labels: Sequence[str]) -> Floats:
        """The columns of the groups that have these labels."""
        return self.factors[:, None] * (self.groups[:, None] == self.groups_of(labels))

    def new_errors(self, count: int, rng: np.random.Generator, over_draws: OverDraws) -> Floats:
        return self.each.new_errors(count, rng, over_draws)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        if not (self.is_stated and self.has_distribution):
            return super().sample(count, rng)
        return self.center + self.factors * self.distribution.draw((count, self.draws), rng)[:, self.groups]

    def notes(self) -> list[str]:
        among = "all the rows" if self.draws == 1 else f"each of {self.draws} groups of rows"
        named = self.name if self.name.startswith("Shared(") else f"The {self.name}"
        return [f"{named} is taken to be one draw for {among}."]
