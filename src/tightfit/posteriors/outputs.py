"""The density of several outputs: first as if their errors were independent, and then with their correlation.

Each output keeps all that its own noise model learns. The correlation reshapes the draws to the covariance that the
estimate has under it, as the sandwich of Liang and Zeger (1986) does. It does not enter the weights, so a fault in one
output's model does not spread to parameters that only the others have.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from scipy import special

from tightfit._utils.arrays import TINY, Floats, safe_lengths
from tightfit.likelihoods.base import ALL_ROWS, Likelihood, Linearisation, Rows
from tightfit.likelihoods.outputs import JointLikelihood, OutputCorrelation
from tightfit.noise.source import sources_by_output
from tightfit.observations.forward import Matrix
from tightfit.observations.parameters import Parameters
from tightfit.posteriors.curves.linearised import PILOT_DRAWS, TangentPlane
from tightfit.posteriors.density import FittedDensity, ParameterDensity
from tightfit.posteriors.derived import DerivedDensity, Displacement, MovedDensity, MovedDraws
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.posteriors.linear import LinearDensity
from tightfit.posteriors.measurement import Measurement
from tightfit.posteriors.product import ProductDensity
from tightfit.sampling.draws import WINSORISED, Draws, Sampler
from tightfit.sampling.spherical import Student
from tightfit.solvers.squares import Squares

#: So many draws give a density's spread to about 1 %.
SPREAD_DRAWS = 8000
#: If its sampler knows that, so many show how they stand to the prior limits.
TRIED_DRAWS = 500
#: Draws are reshaped only if a curve leaves its tangent plane by under this share of their spread, and if no more than
#: this share of them then break the prior limits. Otherwise they are only scattered, which can narrow nothing.
MOST_CURVATURE = 0.3
MOST_BROKEN = 0.01
#: Outputs with the weights w in a shared parameter add this times Σ w(1 − w) / ν to its variance. Half of it is for
#: weights that are estimated (Meier, 1953), and half for their degrees of freedom, which correlation keeps from adding.
SHARING_PRICE = 8.0
#: That holds to first order in 1 / ν. With this much off ν, a shared slope keeps its coverage down to ν = 3.
SPENT_FREEDOM = 1.5
#: Outputs disagree if their own fits would lie so far apart with less than this probability.
DISAGREEMENT_LEVEL = 0.005
#: An output's share of the weight in some direction is only rounding if it is under the first of these. Under the
#: second, its own fit says too little there to be reached in full: that would spoil what the others determine well.
UNSEEN_SHARE = 1e-9
LEAST_SHARE = 0.05
DISAGREEMENT = (
    "The outputs disagree about the parameters that they share, by more than their scatter explains, so the limits are "
    "widened by the difference. The errors above are those of each output's own fit. Check the models, or give each "
    "output a parameter of its own."
)


def separate_outputs(measurement: Measurement) -> list[Measurement]:
    """Each output's own, if a linear model's outputs have their parameters to themselves, in order."""
    readings = measurement.readings
    blocks = measurement.likelihood.blocks
    if len(blocks) == 1 or not readings.is_linear or len(readings.parameters.constraints):
        return []
    used = [np.flatnonzero(readings.X[block].any(axis=0)) for block in blocks]
    if not all(map(len, used)) or not np.array_equal(np.concatenate(used), np.arange(readings.size)):
        return []
    parts = []
    for block, columns, sources in zip(blocks, used, sources_by_output(measurement.sources), strict=True):
        own = readings.of_rows(np.arange(block.start, block.stop))
        model = Matrix(own.X[:, columns], None if own.X_rounding is None else own.X_rounding[:, columns])
        parameters = Parameters.within(tuple(own.names[j] for j in columns), own.parameters.bounds[:, columns])
        parts.append(Measurement.of_sources(replace(own, model=model, parameters=parameters), sources))
    return parts


class SeparateDensity(LinearDensity):
    """Each output is drawn from by its own quickest route, which is that of its part."""

    def __init__(self, measurement: Measurement, region: ParameterSet, parts: Sequence[ParameterDensity]) -> None:
        super().__init__(measurement, region)
        self.parts = parts

    def linearisation(self) -> Linearisation:
        return LinearDensity(self.measurement.of_rows(self.readings.uncensored), self.set).linearisation()

    def sampler(self, rng: np.random.Generator) -> Sampler:
        product = ProductDensity(self.parts)
        sampler = product.sampler(rng)
        owns = [product.part(k, sampler, sampler.basis[:0]) for k in range(len(self.parts))]
        sampler.is_standardised = all(own.is_standardised or part.elliptical is not None for part, own, _ in owns)
        return sampler

    def notes(self) -> list[str]:
        outputs = cast(JointLikelihood, self.likelihood).outputs
        return [f"{one.name}: {note}" for one, part in zip(outputs, self.parts, strict=True) for note in part.notes()]


def with_correlation(density: FittedDensity) -> ParameterDensity:
    """The density of independent outputs, with the correlation that their residuals show, if they may have one."""
    measurement = density.measurement
    if len(measurement.likelihood.blocks) == 1 or measurement.likelihood.is_stated:
        return density
    correlation = cast(JointLikelihood, density.learned).correlation
    if correlation is None:
        return density
    sampler = density.sampler(np.random.default_rng(0))
    points = np.random.default_rng(0).permutation(
        sampler.draw(TRIED_DRAWS if sampler.is_standardised else SPREAD_DRAWS).points
    )
    draws = sampler.parameters(points)
    center = density.typical(sampler, points)

    # In the coordinates u of least squares, independent errors would give the estimate a unit covariance.
    parameters = measurement.parameters
    jacobian = np.nan_to_num(measurement.model.jacobian(center, parameters.free), posinf=0.0, neginf=0.0)
    weighted = measurement.likelihood.standardised(jacobian, measurement.y)[0]
    blocks = correlation.sized(weighted)
    squares = Squares.lenient(np.vstack(blocks), np.zeros(sum(map(len, blocks))))
    to_steps = squares.compressed[0]
    bases = [block @ squares.root for block in blocks]
    shares = np.array([basis.T @ basis for basis in bases])
    projected = _of_steps(correlation, bases)
    sharing = np.eye(len(projected)) - (shares @ shares).sum(axis=0)
    freedom = max(correlation.freedom - SPENT_FREEDOM, 1 / 2)
    widening = matrix_root(np.eye(len(sharing)) + SHARING_PRICE * sharing / freedom)
    covariance = widening @ projected @ widening

    if sampler.is_standardised:
        deviations = sampler.basis.T @ to_steps.T
    else:
        steps = (draws - center) @ to_steps.T
        steps = steps.clip(*np.quantile(steps, [WINSORISED, 1 - WINSORISED], axis=0))
        deviations = (steps - steps.mean(axis=0)) / len(steps) ** 0.5
    spread = matrix_root(deviations.T @ deviations)
    whitening = np.linalg.pinv(spread, hermitian=True) @ to_steps
    root = squares.root @ spread
    mixing = matrix_root(covariance)
    linear = np.eye(len(center)) + root @ (mixing - np.eye(len(mixing))) @ whitening

    is_straight = measurement.readings.is_linear or (
        TangentPlane(measurement, center).curvature(draws[:PILOT_DRAWS]) < MOST_CURVATURE
    )
    if is_straight and parameters.prior.hold(center + (draws - center) @ linear.T).mean() > 1 - MOST_BROKEN:
        growths = (safe_lengths(root @ mixing) / (safe_lengths(root) + TINY)).clip(1)
        reshaping = Reshaping(whitening, mixing, shares, growths)
        moved: MovedDensity = CorrelatedDensity(
            density, partial(np.matmul, linear), center, center, reshaping=reshaping
        )
    else:
        # The learned spread may be that of several modes, so its narrowest direction stands for the size of the errors.
        student = Student(correlation.freedom).level(0.025) / Student(np.inf).level(0.025)
        size = max(student, np.linalg.eigvalsh(spread)[0])
        excess = size * squares.root @ matrix_root(covariance - np.eye(len(spread)))
        moved = MovedDensity(density, steps=[Displacement(excess)])

    pulls = [
        basis.T @ own for basis, own in zip(bases, correlation.sized(density.residuals(center[None])[0]), strict=True)
    ]
    offsets = _disagreement(shares, np.array(pulls), projected, correlation.freedom)
    if offsets is None:
        return replace(moved, remarks=correlation.notes())
    return MovedDensity(
        moved, steps=[Displacement(squares.root @ offsets.T)], remarks=[*correlation.notes(), DISAGREEMENT]
    )


def _of_steps(correlation: OutputCorrelation, bases: Sequence[Floats]) -> Floats:
    """The covariance of the errors' projection on an orthonormal basis, of which each output has some rows."""
    paired = correlation.paired
    placed = np.array([correlation.in_table(k, bases[k]) for k in paired])
    beyond = correlation.cautious[np.ix_(paired, paired)] - np.eye(len(paired))
    return np.eye(placed.shape[2]) + np.tensordot(placed, np.tensordot(beyond, placed, 1), ((0, 1), (0, 1)))


def _disagreement(shares: Floats, pulls: Floats, covariance: Floats, freedom: int) -> Floats | None:
    """The step to each output's own fit, if those lie further apart than chance allows, by Cochran's (1954) test.

    Args:
        shares, pulls: for each output, BᵀB and Bᵀr, for its rows B of an orthonormal basis and its residuals r.
        covariance: that of the sum of the pulls.
        freedom: that of the sizes which the residuals were divided by.
    """
    weights, axes = np.linalg.eigh(shares)
    along = np.einsum("kij,ki->kj", axes, pulls)
    is_seen = weights > UNSEEN_SHARE
    conditions = is_seen.sum() - len(covariance)
    if conditions < 1:
        return None
    misfit = np.sum(along[is_seen] ** 2 / weights[is_seen]) - np.sum(pulls.sum(axis=0) ** 2)
    # Errors with a negative correlation pull the outputs' own fits apart.
    expected = max(conditions, is_seen.sum() - np.trace(covariance))
    if special.fdtrc(conditions, freedom, max(misfit / expected, 0)) > DISAGREEMENT_LEVEL:
        return None
    return np.einsum("kij,kj->ki", axes, along / weights.clip(LEAST_SHARE))


class Reshaping(NamedTuple):
    """`whitening` takes a change of the parameters to coordinates in which independent outputs have a unit spread.

    Attributes:
        mixing: the root of the covariance that correlated ones have there.
        shares: for each output, its part of the squared length there.
        growths: the factor by which that widens each parameter, or 1.
    """

    whitening: Floats
    mixing: Floats
    shares: Floats
    growths: Floats


@dataclass(frozen=True, kw_only=True)
class CorrelatedDensity(MovedDensity):
    """The draws for independent outputs, mixed with one another about the `anchor`."""

    reshaping: Reshaping

    def sampler(self, rng: np.random.Generator) -> MovedDraws:
        return _MixedDraws(self, rng)

    def for_box(self) -> ParameterDensity:
        """Independence widens a box (Šidák, 1967), whereas a correlation from few rows would narrow it by chance."""
        stretch = partial(np.matmul, np.diag(self.reshaping.growths))
        return MovedDensity(self.inner, stretch, self.anchor, self.image)


class _MixedDraws(MovedDraws):
    """A sum of Student draws has lighter tails than each, so every output is stretched until it has its own again.

    Its mixed draws get the lengths that its unmixed ones have at the same ranks, as in Iman and Conover (1982). A point
    is that of the inner sampler, and then the same once it has been stretched.
    """

    def __init__(self, density: CorrelatedDensity, rng: np.random.Generator) -> None:
        inner = density.inner.sampler(rng)
        basis = density.linear(inner.basis)
        super().__init__(inner, density.placed(inner.origin), np.hstack([0 * basis, basis]), (), rng)
        self.confinable = False
        self._center = density.anchor
        self._reshaping = density.reshaping

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        whitening, mixing, shares, _ = self._reshaping
        drawn = self.inner.draw(count, thinned=thinned)
        unmixed = (self.inner.parameters(drawn.points) - self._center) @ whitening.T
        mixed = unmixed @ mixing
        stretches = np.zeros(mixed.shape)
        for share in shares:
            part = mixed @ share
            squares = np.einsum("ij,ij->i", part, mixed).clip(TINY)
            growth = np.trace(mixing @ share @ mixing) / (np.trace(share) + TINY)
            wanted = np.empty(len(squares))
            wanted[np.argsort(squares)] = growth * np.sort(np.einsum("ij,ij->i", unmixed @ share, unmixed))
            stretches += (np.sqrt(wanted.clip(squares) / squares) - 1)[:, None] * part
        to_points = np.linalg.pinv(mixing @ whitening @ self.inner.basis, rcond=UNSEEN_SHARE**0.5)
        stretched = drawn.points + stretches @ to_points.T
        return Draws(np.hstack([drawn.points, stretched.astype(drawn.points.dtype)]), drawn.chain)


def matrix_root(covariance: Floats) -> Floats:
    """The symmetric root of the part of a symmetric matrix that is positive."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(variances.clip(TINY))) @ axes.T


@dataclass(frozen=True)
class OutputDensity(DerivedDensity):
    """The same density. Further readings are of the output at this `position`, whose measurement alone is `own`."""

    position: int
    own: Measurement

    @property
    def is_log_concave(self) -> bool:
        return self.inner.is_log_concave

    @property
    def stays_in_set(self) -> bool:
        return self.inner.stays_in_set

    @property
    def fitted(self) -> FittedDensity:
        joint = self.inner.fitted
        return joint if len(joint.likelihood.blocks) == 1 else _OneOutputsErrors(self.own, joint, self.position)


class _OneOutputsErrors(FittedDensity):
    """What a `joint` density has learned of one output's errors."""

    def __init__(self, own: Measurement, joint: FittedDensity, position: int) -> None:
        super().__init__(own)
        self._joint = joint
        self._position = position
        self._output = cast(JointLikelihood, joint.learned).outputs[position]

    @property
    def learned(self) -> Likelihood:  # type: ignore[override]
        return self._output.likelihood

    def residuals(self, params: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return self._output.own(self._joint.residuals(params))[:, rows]

    def new_errors(self, error: Likelihood, params: Floats, rng: np.random.Generator) -> Floats:
        """A shape is learned from the output's own fit, so what the joint fit misses beyond that is added."""
        errors = super().new_errors(error, params, rng)
        correlation = cast(JointLikelihood, self._joint.learned).correlation
        if correlation is None or not error.learns_shape:
            return errors
        residuals = self.residuals(np.median(params, axis=0)[None])[0, correlation.rows[self._position]]
        excess = max(residuals @ residuals - correlation.lengths[self._position] ** 2, 0) / len(residuals)
        return errors + excess**0.5 * rng.standard_normal(len(errors))

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return self._joint.sampler(rng)

    def linearisation(self) -> Linearisation:
        return self._joint.linearisation()

    def chi_square(self, params: Floats) -> tuple[float, int]:
        return self._joint.chi_square(params)
