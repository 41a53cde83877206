"""Generalised least squares on a sum of errors, averaged over the sizes that were not stated.

This is the linear mixed model, with the restricted likelihood of Patterson and Thompson (1971), Biometrika 58,
545–554. Each unknown variance v has the prior 1 / (v + the variance that hides it), as in Box and Tiao (1973),
Bayesian Inference in Statistical Analysis, chapter 5. Where v dominates, that gives Student's limits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from tightfit._utils.arrays import SQUARED_WIDTH_OVER_VARIANCE, Floats
from tightfit.errors import InputError
from tightfit.likelihoods.covariance import Covariance, Effect
from tightfit.likelihoods.learned.components import Components

#: The grid of sizes grows as a power of this.
MAX_UNKNOWN_SIZES = 3
#: The points along each size: while the grid closes in on the weight, and then by the number of sizes.
SEARCH_POINTS = 7
FINAL_POINTS = {1: 40, 2: 18, 3: 11}
#: The grid leaves out sizes that have less than this share of the leading one's weight.
NEGLIGIBLE = 1e-6
#: It stops closing in once no range shrinks to under this share, or after this many rounds.
SETTLED_SHARE = 0.6
MAX_ROUNDS = 12
#: A size is sought from this share of what hides it, to this many times the residuals' own.
LEAST_SHARE = 0.03
MOST_TIMES = 300.0
#: Fewer repeats of a rounding error than this widen no limit by more than 0.5 %.
FEW_REPEATS = 0.01
#: A size can be learned if its error has at least this many directions that the model cannot follow.
LEAST_FREEDOM = 1 - 1e-6


@dataclass(frozen=True)
class RepeatedRounding:
    """The `step` of each reading, and how many readings are the `same` as it."""

    step: Floats
    same: Floats

    @property
    def variance(self) -> Floats:
        """That of each row's rounding error."""
        return self.step**2 / SQUARED_WIDTH_OVER_VARIANCE

    def repeats(self, noise_variance: Floats) -> Floats:
        """How many other rows have each row's rounding error, in effect, so that it does not average out.

        Two equal readings' errors have a correlation of at most exp(−(2π σ / step)²) (Widrow and Kollár, 2008).
        """
        return (self.same - 1) * np.exp(-4 * np.pi**2 * noise_variance / self.step**2)


@dataclass(frozen=True)
class MixedModel:
    """The errors are residuals − basis @ u, in the user's units.

    Attributes:
        variance: of each row's independent stated errors, without its `roundings`.
        roots: of the covariance matrix of any stated error that has one.
        unsized: each row's factor on an independent error of unknown size, if there is one.
        stated, unknown: the shared errors of a known shape whose sizes are stated, and those whose sizes are not.
        whole: the other shared errors. The model cannot follow what the residuals show of them, so they bear on the
            unknown sizes alone. What it can follow is added to the parameters afterwards.
        floor: the least standard deviation that a row's own error is given.
    """

    basis: Floats
    residuals: Floats
    variance: Floats
    roots: Sequence[Floats]
    roundings: Sequence[RepeatedRounding]
    unsized: Floats | None
    stated: Sequence[Effect]
    unknown: Sequence[Effect]
    whole: Sequence[Effect]
    floor: float

    def _noise_variance(self, sizes: Floats) -> Floats:
        """That of each row's own errors before any rounding. `sizes` has the independent one first, if there is one."""
        stated = self.variance + self.floor**2
        return stated if self.unsized is None else stated + (sizes[0] * self.unsized) ** 2

    def own_variance(self, sizes: Floats) -> Floats:
        """The same with the rounding."""
        return self._noise_variance(sizes) + sum(rounding.variance for rounding in self.roundings)

    def covariance(self, sizes: Floats, added: Floats | float = 0.0, *, with_whole: bool = False) -> Covariance:
        """For these values of the unknown sizes, with any variance `added` to each row's own."""
        shared_sizes = sizes[len(sizes) - len(self.unknown) :]
        learned = [(source, size * factors) for (source, factors), size in zip(self.unknown, shared_sizes, strict=True)]
        effects = [*self.stated, *learned, *(self.whole if with_whole else [])]
        return Covariance(np.sqrt(self.own_variance(sizes) + added), effects, self.roots)

    @cached_property
    def _columns(self) -> Floats:
        return np.column_stack([self.basis, self.residuals])

    def averaged(self) -> tuple[Floats, Components]:
        """Rows of values of the unknown sizes, and the posterior of u at each.

        This is the midpoint rule on their logarithms, on a grid that first closes in on their weight. The split cells
        of `learned.quadrature` would take several times as many fits to resolve a sharp size beside a vague one.
        """
        ranges = self._log_ranges()
        for _ in range(MAX_ROUNDS if len(ranges) else 0):
            sizes, components = self._on_grid(ranges, SEARCH_POINTS)
            logs = np.log(sizes[components.probabilities > NEGLIGIBLE * components.probabilities.max()])
            lengths = np.diff(ranges)
            reached = np.column_stack([logs.min(axis=0), logs.max(axis=0)]) + lengths / SEARCH_POINTS * [-1, 1]
            ranges = reached.clip(ranges[:, :1], ranges[:, 1:])
            if (np.diff(ranges) > SETTLED_SHARE * lengths).all():
                break
        return self._on_grid(ranges, FINAL_POINTS.get(len(ranges), 1))

    def _on_grid(self, ranges: Floats, points: int) -> tuple[Floats, Components]:
        axes = [low + (high - low) * (np.arange(points) + 0.5) / points for low, high in ranges]
        sizes = np.exp(np.array(list(product(*axes))))
        return sizes, Components.joined([self._component(row) for row in sizes])

    def chi_square(self, sizes: Floats) -> float:
        """At the best fit for these sizes."""
        return self._solved(self.covariance(sizes, with_whole=True))[1]

    def _component(self, sizes: Floats) -> Components:
        """Generalised least squares at these sizes, with the weight that they have."""
        found = weighed = self._solved(self.covariance(sizes, with_whole=True))[0]
        # Repeats of a rounding error make the parameters less certain, but say nothing of the sizes.
        noise = self._noise_variance(sizes)
        repeats = [rounding.repeats(noise) for rounding in self.roundings]
        if self.whole or np.max(repeats, initial=0.0) > FEW_REPEATS:
            added = sum(rounding.variance * count for rounding, count in zip(self.roundings, repeats, strict=True))
            found = self._solved(self.covariance(sizes, added))[0]
        return replace(found, log_weights=weighed.log_weights + self._log_prior(sizes))

    def _solved(self, covariance: Covariance) -> tuple[Components, float]:
        count = self.basis.shape[1]
        triangle = np.asarray(np.linalg.qr(covariance.whitened(self._columns), mode="r"))
        root = np.linalg.inv(triangle[:count, :count])
        chi_square = float((triangle[count:, -1] ** 2).sum())
        log_scale = np.log(np.abs(root.diagonal())).sum() - covariance.log_determinant / 2
        return Components.single(log_scale - chi_square / 2, root @ triangle[:count, -1], root @ root.T), chi_square

    def _hiding_variances(self, sizes: Floats) -> Floats:
        """For each unknown size, the variance in its own units under which it could not be seen."""
        own = self.own_variance(sizes)
        hiding = [source.draws / float((factors**2 / own).sum()) for source, factors in self.unknown]
        if self.unsized is None:
            return np.array(hiding)
        stated = self.variance + self.floor**2 + sum(rounding.variance for rounding in self.roundings)
        return np.array([float(np.median(stated / self.unsized**2)), *hiding])

    def _log_prior(self, sizes: Floats) -> float:
        """The density of the logarithms of the sizes."""
        return float(-np.log1p(self._hiding_variances(sizes) / sizes**2).sum())

    def _log_ranges(self) -> Floats:
        """For each unknown size, the least and the greatest logarithm that it is sought between."""
        factors = [factors for _, factors in self.unknown]
        if self.unsized is not None:
            factors.insert(0, self.unsized)
        if len(factors) > MAX_UNKNOWN_SIZES:
            raise InputError(f"A sum takes at most {MAX_UNKNOWN_SIZES} errors of unknown size. State the others.")
        scatter = float(np.abs(self.residuals).max())
        largest = np.array([scatter / np.sqrt(np.mean(column**2)) for column in factors])
        smallest = LEAST_SHARE * np.sqrt(self._hiding_variances(np.zeros(len(factors))))
        return np.log(np.column_stack([smallest, MOST_TIMES * np.maximum(largest, smallest / LEAST_SHARE)]))

    def require_visible(self) -> None:
        """Refuse a shared error of unknown size that the model itself could follow, or that no two rows share."""
        orthonormal = np.linalg.qr(self.basis)[0]
        for source, factors in self.unknown:
            squares = np.bincount(source.groups, factors**2)
            followed = ((source.membership @ (factors[:, None] * orthonormal)) ** 2).sum(axis=1)
            if (1 - followed[squares > 0] / squares[squares > 0]).sum() < LEAST_FREEDOM:
                raise InputError(
                    f"The readings cannot show the size of {source.name}, as the model's own terms could take its "
                    "place. State its size, or measure more groups."
                )
            if self.unsized is not None and source.draws == source.count:
                raise InputError(f"No two rows share {source.name}, so it cannot be told from their own errors.")
