"""Draws for a curve with more parameters than proposals can be fitted in, as one with many groups has.

The model's values form a surface, and Jeffreys' prior is uniform on it. If that surface is nearly flat, the posterior
of the values is that of its tangent plane, however unevenly the parameters are laid out on it (Bates and Watts, 1980).
So each draw of the linear posterior is carried to the parameters whose values project onto the same point of the plane.
First it is stretched, since a surface that bends towards the readings stays near them for longer than the plane does.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import cast

import numpy as np
from scipy import sparse

from tightfit._utils import checks
from tightfit._utils.arrays import TINY, Bools, Floats, safe_lengths
from tightfit.errors import ConvergenceError
from tightfit.observations.grouped import GroupedCurve
from tightfit.observations.parameters import Parameters
from tightfit.posteriors.curves import laplace
from tightfit.posteriors.curves.linearised import TangentPlane
from tightfit.posteriors.curves.posterior import CurveDensity, NoPointFound
from tightfit.posteriors.curves.sampling import AFFORDABLE_DRAWS, CurveSampler
from tightfit.posteriors.density import ParameterDensity
from tightfit.posteriors.feasible.curve import CurveSet
from tightfit.posteriors.measurement import Measurement
from tightfit.sampling.draws import Draws, Sampler, by_rejection

#: Where the surface is not flat enough, the general route is taken after all, up to this many parameters.
MOST_CHAINED = 40
#: So many draws judge the surface. The frame of the draws takes so many for each parameter.
JUDGED_DRAWS = 256
PILOT_DRAWS_EACH = 8
#: In no cell may the surface leave the plane by more than this share of the distance along it. What is left out is of
#: the second order in that share.
TOLERATED_BEND = 0.1
#: Nor may its bend towards the readings stretch the posterior by more than this factor.
MOST_STRETCH = 2.0
#: Second derivatives are differences over this share of a standard error.
DIFFERENCE_SHARE = 0.01
#: A draw has arrived once a step moves no parameter by this many standard errors. The next would be far smaller.
LAST_STEP = 0.1
MOST_STEPS = 30
#: A rare draw that does not arrive lies beyond the others, so it is put this many times as far out as on the plane.
LOST_FACTOR = 3.0
#: Prior limits are kept by rejection if this share of the draws keep them.
LEAST_KEPT = 0.1
_LARGEST_BATCH = 2**14


class TangentDensity(CurveDensity):
    """`plan` gives the density of a linear model."""

    def __init__(
        self, measurement: Measurement, region: CurveSet, plan: Callable[[Measurement], ParameterDensity]
    ) -> None:
        super().__init__(measurement, region)
        self._plan = plan

    @cached_property
    def _surface(self) -> "_Surface | None":
        """None if the general route has to serve."""
        params = self.set.central_fit
        if params is None:
            raise NoPointFound
        points = self.solution.modes.points
        plane = TangentPlane(self.measurement, params)
        if plane.squares.rank < points.shape[1]:
            laplace.require_determined(self.solution)
            doubtful = ~(safe_lengths(plane.squares.root) > 0)
        elif len(points) > 1:
            gaps = np.abs(points[1] - points[0]) / safe_lengths(plane.squares.root)
            doubtful = gaps >= gaps.max() / 2
        else:
            surface = _Surface(self.measurement, plane, self._plan)
            doubtful = surface.doubtful
            if not doubtful.any():
                return surface
        if points.shape[1] <= MOST_CHAINED:
            return None
        raise ConvergenceError(
            f"With more than {MOST_CHAINED} parameters, probable limits need one clear fit of each, and the readings "
            f"do not give that for {checks.listed(self.parameters.named(doubtful))}. Leave out those groups with "
            "where=, fix or bound their parameters, or fit fewer groups at a time."
        )

    @property
    def stays_in_set(self) -> bool:
        return super().stays_in_set and self._surface is None

    def _sampler(self, rng: np.random.Generator) -> CurveSampler:
        return super()._sampler(rng) if self._surface is None else self._surface.sampler(rng)

    def widened(self, box: Floats, params: Floats, risk: float) -> Floats:
        return super().widened(box, params, risk) if self._surface is None else box

    def far_fits(self, sampler: Sampler, points: Floats, risk: float) -> Floats:
        return super().far_fits(sampler, points, risk) if self._surface is None else sampler.origin[None][:0]

    def moved(self, params: Floats, steps: Floats) -> Floats:
        if self._surface is None or self.has_straight_moves:
            return super().moved(params, steps)
        free = self.parameters.free
        wanted = self._surface.projected(params[:, free]) + steps[:, free]
        points, has_arrived = self._surface.reached(wanted, (params + steps)[:, free])
        return np.where(has_arrived[:, None], self.parameters.filled(points), params + steps)


class _Surface:
    """The way between a curve's points and those of its tangent `plane`.

    Attributes:
        doubtful: the coordinates for which the plane is too poor a guide.
    """

    def __init__(
        self, curve: Measurement, plane: TangentPlane, plan: Callable[[Measurement], ParameterDensity]
    ) -> None:
        self._curve = curve
        self._parameters = curve.parameters
        self._center = plane.point
        self._slopes = sparse.csr_array(plane.squares.X.T)
        self._root = plane.squares.root
        self._residuals = curve.residuals(self._parameters.filled(self._center[None]))[0]

        rng = np.random.default_rng(0)
        self._density, self._kept_share = _linear_density(plane.linear, plan, rng)
        sampler = self._density.sampler(rng)
        count = max(JUDGED_DRAWS, PILOT_DRAWS_EACH * len(self._center))
        straight = sampler.parameters(rng.permutation(sampler.draw(count).points))
        self._spreads = np.subtract(*np.quantile(straight, [0.84, 0.16], axis=0)) / 2 + TINY
        judged = straight[:JUDGED_DRAWS]
        points, has_arrived = self.reached(judged, judged)
        lost = ~has_arrived
        self.doubtful = self._lost(points[lost], judged[lost]) if lost.any() else self._bent(points)
        self._stretch = self._stretching(plane)
        self.doubtful |= safe_lengths(self._stretch @ self._root) > MOST_STRETCH * safe_lengths(self._root)
        if not self.doubtful.any():
            self._shift = self._debiasing((points - judged).mean(axis=0))
            self._pilot = self._carried(straight)

    def projected(self, points: Floats) -> Floats:
        """The point of the plane under the model's values at each point."""
        return self._center + self._curve.model.reduced(self._parameters.filled(points), self._step)

    def _step(self, values: Floats) -> Floats:
        changes = self._residuals - self._curve.standardised(values)
        return (self._slopes @ changes.T).T @ self._root @ self._root.T

    @np.errstate(all="ignore")
    def reached(self, wanted: Floats, starts: Floats) -> tuple[Floats, Bools]:
        """The points that are `projected` onto these, by the chord method, and whether each was found."""
        points = starts.copy()
        going = np.arange(len(points))
        for _ in range(MOST_STEPS):
            steps = wanted[going] - self.projected(points[going])
            points[going] += steps
            going = going[~(np.abs(steps) < LAST_STEP * self._spreads).all(axis=1)]
            if not len(going):
                break
        return points, ~np.isin(np.arange(len(points)), going)

    def _lost(self, points: Floats, wanted: Floats) -> Bools:
        """Of each draw that did not arrive, the coordinate that strayed the most, or else was the farthest out."""
        strays = np.where(np.isfinite(points).all(axis=1, keepdims=True), points - wanted, wanted - self._center)
        return np.isin(np.arange(len(self._center)), np.abs(strays / self._spreads).argmax(axis=1))

    def _bent(self, points: Floats) -> Bools:
        """The coordinates of the cells in which the surface leaves the plane."""
        model = cast(GroupedCurve, self._curve.model)
        along = (self.projected(points) - self._center) @ self._slopes
        across = self._residuals - self._curve.residuals(self._parameters.filled(points)) - along
        lengths, gaps = (np.bincount(model.cell_of_row, np.square(part).sum(axis=0)) for part in (along, across))
        # A cell that hardly moves, as one whose own parameters are fixed, is judged beside the others.
        is_bent = gaps > TOLERATED_BEND**2 * np.maximum(lengths, np.median(lengths))
        return np.isin(self._parameters.free, model.positions[is_bent[model.cell_of_row]])

    def _stretching(self, plane: TangentPlane) -> Floats:
        """The map of steps that takes least squares' expected information to the observed (Efron and Hinkley, 1978)."""
        likelihood = self._curve.likelihood
        size = len(self._center)
        is_like_least_squares = (likelihood.is_normal or likelihood.learns_shape) and not self._curve.outliers
        if not is_like_least_squares or likelihood.couples_rows:
            return np.eye(size)
        pull = np.zeros((size, size))
        for positions in cast(GroupedCurve, self._curve.model).positions.T:
            # No row has two parameters that stand for the same one of the expression, so they can all move at once.
            uses = positions == self._parameters.free[:, None]
            steps = DIFFERENCE_SHARE * self._spreads
            changes = self._curve.linearised(self._center + steps * uses.any(axis=1))[0] - plane.squares.X
            pull += sparse.csr_array(uses) @ (self._residuals[:, None] * changes) / steps[:, None]
        shares, axes = np.linalg.eigh(self._root.T @ ((pull + pull.T) / 2) @ self._root)
        factors = np.maximum(1 - shares, (2 * MOST_STRETCH) ** -2) ** -0.5
        if len(plane.linear.parameters.prior) and self._kept_share == 1:  # shrinking would draw its limits in too
            factors = np.maximum(factors, 1.0)
        return self._root @ (axes * factors) @ axes.T @ plane.squares.compressed[0]

    def _debiasing(self, mean_bend: Floats) -> Floats:
        """What to add on the plane, so that the groups' biases do not add up in their common parameters.

        The mean bend is the bias of least squares (Box, 1971), and the posterior's mean has it twice. It stays the same
        as groups are added, while the spread of those parameters shrinks (Neyman and Scott, 1948).
        """
        is_common = np.isin(self._parameters.free, cast(GroupedCurve, self._curve.model).common)
        spreads = safe_lengths(self._root[is_common])
        wanted = -2 * mean_bend[is_common] / spreads
        return self._root @ np.linalg.lstsq(self._root[is_common] / spreads[:, None], wanted)[0]

    def _carried(self, straight: Floats) -> Floats:
        wanted = self._center + (straight - self._center) @ self._stretch.T + self._shift
        points, has_arrived = self.reached(wanted, wanted)
        return np.where(has_arrived[:, None], points, self._center + LOST_FACTOR * (wanted - self._center))

    def sampler(self, rng: np.random.Generator) -> CurveSampler:
        """Its draws are as independent as those of the linear posterior."""
        inner = self._density.sampler(rng)
        pilot = self._pilot.clip(*self._parameters.limits)
        sampler = CurveSampler(partial(self._draws, inner), pilot, self._parameters, inner.effort, AFFORDABLE_DRAWS[0])
        sampler.independent = inner.independent
        sampler.chains = inner.chains
        return sampler

    def _draws(self, inner: Sampler, count: int, thinned: bool) -> Draws:
        if self._kept_share == 1:
            draws = inner.draw(count, thinned=thinned)
            return Draws(self._carried(inner.parameters(draws.points)).clip(*self._parameters.limits), draws.chain)

        def allowed(tries: int) -> Floats:
            points = self._carried(inner.parameters(inner.draw(tries).points))
            return points[self._parameters.allows(points)]

        return by_rejection(allowed, count, self._kept_share, _LARGEST_BATCH)


def _linear_density(
    linear: Measurement, plan: Callable[[Measurement], ParameterDensity], rng: np.random.Generator
) -> tuple[ParameterDensity, float]:
    """The density on the plane, and about the share of its draws that keep the prior limits: 1 if it has those itself.

    A closed form with rejection is far quicker than chains within the limits.
    """
    parameters = linear.parameters
    if len(parameters.prior) and linear.likelihood.is_normal and not linear.outliers:
        unlimited = Parameters.checked(parameters.names, None, None)
        density = plan(linear.with_parameters(bounds=unlimited.bounds, constraints=unlimited.constraints))
        sampler = density.sampler(rng)
        kept = parameters.allows(sampler.parameters(sampler.draw(JUDGED_DRAWS).points))
        if kept.mean() >= LEAST_KEPT:
            return density, kept.sum() / (len(kept) + 1)
    return plan(linear), 1.0
