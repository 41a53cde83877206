"""The one model behind the default noise, and the posterior that it gives.

    reading = rounded(model + drift + set-point's error + size · error)

Each part may be absent, and each has an unknown strength. The posterior is the average over all of that. Where the
rounding matters, the errors before it are taken to be Gaussian (`rounded`). Where it does not, it is one more part of
an error whose shape is learned (`continuous`).
"""

from dataclasses import dataclass, field, replace

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.likelihoods.base import Linearisation
from tightfit.likelihoods.learned import words
from tightfit.likelihoods.learned.components import Components
from tightfit.likelihoods.learned.continuous import Assumptions, averaged
from tightfit.likelihoods.learned.further import ErrorDistribution, LikeResiduals, NoiseAndRounding, SometimesWild
from tightfit.likelihoods.learned.grid import grid_matters, grid_steps, shows_step
from tightfit.likelihoods.learned.growth import Growth, magnitudes_of
from tightfit.likelihoods.learned.local_fit import LocalFit
from tightfit.likelihoods.learned.rounded import rounded_average
from tightfit.likelihoods.learned.set_points import set_points
from tightfit.sampling.student_mixture import StudentMixture
from tightfit.solvers.squares import Squares
from tightfit.solvers.trimming import beyond_gap, far_out

#: Residuals within this many times what the computer resolves are no errors of measurement.
EXACT_FIT = 30

#: With this many rows, a drift gives no fitted value a standard deviation over this many times the largest residual.
MANY_ROWS = 20
WIDEST_SD = 2.4

#: On a grid the size of the noise is averaged over already, so each component is as good as Gaussian.
GRID_FREEDOM = 200.0

#: Each variance is raised by this share, as rounding can make a very long and thin covariance indefinite.
_FOR_ROUNDING = 1e-13


@dataclass(frozen=True)
class LearnedErrors:
    """What the residuals teach.

    Attributes:
        unit: the size of a standardised error. The step u and the `further` errors are in this unit.
        mixture: the posterior of the step u from the least-squares fit, in the coordinates of its basis.
        further: the errors of further readings.
        notes: what was found, in sentences.
        has_scatter: whether the residuals show more than the rounding of the readings or of the computer.
        growth: how further errors grow, if they may.
        shared: by name, further draws of each shared error whose size was learned.
        is_normal: whether nothing had to be learned, so that the mixture stands for one normal distribution.
        step: that of the readings' grid, standardised, or 0.
        wild: the rows that stand far out. The errors were learned from the others.
    """

    unit: float
    mixture: StudentMixture
    further: ErrorDistribution
    notes: list[str]
    has_scatter: bool = False
    growth: Growth | None = None
    shared: dict[str, ErrorDistribution] = field(default_factory=dict)
    is_normal: bool = False
    step: float = 0.0
    wild: Ints = field(default_factory=lambda: np.empty(0, int))

    def relative_sizes(self, values: Floats, inputs: Floats | None) -> Floats:
        """The factor on the `further` errors where the model has these values and inputs."""
        return np.ones(len(values)) if self.growth is None else self.growth.sizes(values, inputs)


def learn(fit: Linearisation, basis: Floats, stated: Assumptions) -> LearnedErrors:
    """From a least-squares fit, and the orthonormal `basis` of its model."""
    basis = np.asfortranarray(basis)  # most of the work runs down its few long columns
    whole = _from_every_row(fit, basis, stated)
    wild = _wild_rows(fit, basis, stated, whole)
    # Wild rows may seem a growth of the errors, by which other rows then stand out. So they are judged again.
    while len(wild) and (found := _without(wild, fit, basis, stated)):
        wild = np.intersect1d(wild, _wild_rows(fit, basis, stated, found))
        if len(wild) == len(found.wild):
            return found
    return whole


def _without(wild: Ints, fit: Linearisation, basis: Floats, stated: Assumptions) -> LearnedErrors | None:
    """What the other rows teach, unless they leave some parameter open."""
    kept = np.delete(np.arange(len(basis)), wild)
    squares = Squares.lenient(basis[kept], fit.residuals[kept])
    if squares.rank < basis.shape[1]:
        return None
    sizes = stated.sizes[kept]
    others = replace(
        fit,
        squares=squares,
        residuals=squares.residuals,
        count=len(kept),
        inputs=fit.inputs[kept],
        readings=fit.readings[kept],
        fitted=fit.fitted[kept] + sizes * (squares.X @ squares.center),
    )
    rest = _from_every_row(others, squares.basis, replace(stated, sizes=sizes))
    mixture = rest.mixture.mapped(squares.center / rest.unit, squares.root)

    # The value is that of the other rows. The limits also hold least squares on all, with its own limits.
    pull = mixture.typical[0]
    variance = LocalFit(basis, fit.residuals / rest.unit).variance
    covariances = mixture.roots @ np.swapaxes(mixture.roots, 1, 2) + np.outer(pull, pull) + variance * np.eye(len(pull))
    errors = (fit.residuals[wild] / rest.unit - basis[wild] @ pull) / rest.relative_sizes(fit.fitted, fit.inputs)[wild]
    return replace(
        rest,
        mixture=replace(mixture, roots=_roots(covariances)),
        further=SometimesWild(rest.further, errors, len(wild) / len(basis)),
        wild=wild,
    )


def _wild_rows(fit: Linearisation, basis: Floats, stated: Assumptions, found: LearnedErrors) -> Ints:
    """Those that stand far out, for the sizes that the errors seem to have."""
    local = LocalFit(basis, fit.residuals)
    if found.growth is not None:
        fitted = fit.fitted + found.unit * stated.sizes * (basis @ found.mixture.typical[0])
        sizes = found.growth.sizes(fitted, fit.inputs)
        if local.rows >= MANY_ROWS and not len(found.wild):  # a growth that only a few rows feel does not excuse them
            sizes = sizes.clip(max=np.delete(sizes, beyond_gap(sizes)).max())
        local = local.weighted(sizes).fit
    size = local.size
    squares = Squares(local.basis, local.residuals, np.zeros(size), np.eye(size), local.residuals, fit.rounding)
    return far_out(squares, max(found.step, EXACT_FIT * fit.floor))


def _from_every_row(fit: Linearisation, basis: Floats, stated: Assumptions) -> LearnedErrors:
    rows, size = basis.shape
    errors = fit.residuals * stated.sizes
    steps = grid_steps(fit.readings, errors, stated.hidden_step)
    is_exact = np.linalg.norm(fit.residuals) < EXACT_FIT * fit.floor
    if is_exact and stated.hidden_step is None and not shows_step(fit.readings, steps, size):
        raise InputError(words.NO_STEP)
    if steps is not None and grid_matters(errors, steps, rows - size):
        found = on_grid(basis, errors, steps, stated)
        return replace(found, notes=[*found.notes, words.GUESSED_STEP]) if is_exact else found
    if is_exact:
        return _exact(fit, rows, size)
    true_sizes = fit.without_errors(stated.sizes, stated.sizes)
    if true_sizes is stated.sizes or true_sizes.min() <= 0:
        return _with_scatter(fit, basis, steps, stated)
    # Sizes that come from the readings hold their errors, which a constant offset could then explain exactly.
    weighted = LocalFit(basis, fit.residuals).weighted(true_sizes / stated.sizes)
    refit = replace(fit, residuals=weighted.fit.residuals)
    found = _with_scatter(refit, weighted.fit.basis, steps, replace(stated, sizes=true_sizes))
    return replace(found, mixture=found.mixture.mapped(weighted.shift / found.unit, weighted.root))


def _roots(covariances: Floats) -> Floats:
    return np.linalg.cholesky(covariances * (1 + _FOR_ROUNDING * np.eye(covariances.shape[-1])))


def as_mixture(components: Components, freedom: float) -> StudentMixture:
    """The posterior that the components make up."""
    # What seems a drift may be a fault of the model, and only least squares can be trusted with that.
    merged = (components.about_zero() if components.drifts else components).merged()
    return StudentMixture(merged.probabilities, merged.means, _roots(merged.covariances), freedom)


def on_grid(basis: Floats, errors: Floats, steps: Floats, stated: Assumptions) -> LearnedErrors:
    """A grid is in the readings' own unit, so the rows are not weighted here."""
    unit = float(np.sqrt(np.mean((steps / stated.sizes) ** 2)))
    scales = unit * stated.sizes
    found = rounded_average(basis * scales[:, None], errors, steps, set_points(basis), independent=stated.independent)
    further = NoiseAndRounding(found.sizes / scales.min(), found.probabilities, float((steps / scales).max()))
    notes = words.of_grid(steps, found, stated.independent)
    return LearnedErrors(unit, as_mixture(found.components, GRID_FREEDOM), further, notes, step=unit * further.step)


def _exact(fit: Linearisation, rows: int, size: int) -> LearnedErrors:
    """The limits are those of least squares, for errors as large as the computer's rounding."""
    unit = max(float(np.linalg.norm(fit.residuals)), fit.floor) / np.sqrt(rows - size)
    one = np.ones(1)
    mixture = StudentMixture.single(np.zeros(size), np.eye(size), rows - size)
    return LearnedErrors(unit, mixture, NoiseAndRounding(one, one, 0.0), [words.EXACT])


def _with_scatter(fit: Linearisation, basis: Floats, steps: Floats | None, stated: Assumptions) -> LearnedErrors:
    unit = float(np.linalg.norm(fit.residuals)) / np.sqrt(len(basis))
    local = LocalFit(basis, fit.residuals / unit)
    errors = fit.residuals * stated.sizes
    magnitudes = magnitudes_of(fit.fitted, fit.inputs, errors)
    grid_step = 0.0 if steps is None else float((steps / stated.sizes).max()) / unit
    assumed = replace(stated, groups=set_points(fit.layout(basis)), grid_step=grid_step)
    average = averaged(local, magnitudes, assumed)

    mixture = as_mixture(average.components, local.freedom)
    if average.components.drifts and len(basis) >= MANY_ROWS:
        excess = np.linalg.norm(basis @ mixture.typical[1], axis=1).max() / np.abs(local.residuals).max() / WIDEST_SD
        mixture = replace(mixture, roots=mixture.roots / max(excess, 1.0))
    left = errors - unit * stated.sizes * (basis @ mixture.typical[0])
    notes = words.of_average(average, float(np.linalg.norm(left)) / np.sqrt(local.freedom), assumed)
    further = LikeResiduals.of(average.fit, 1.0 if average.growth is None else 1 + average.growth.rate)
    return LearnedErrors(unit, mixture, further, notes, True, average.growth, step=unit * grid_step)
