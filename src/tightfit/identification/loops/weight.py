"""A stable, minimum-phase weight W whose magnitude covers the plant's relative error at every frequency.

Its shape is fitted to the error, and its size is then proved, or certified on draws that the shape has not seen.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from tightfit._utils import checks
from tightfit._utils.arrays import TINY, Floats
from tightfit._utils.threads import slices
from tightfit.errors import ConvergenceError, InputError
from tightfit.estimation.bands.quantities import Limits, Quantities
from tightfit.identification.loops import polynomials
from tightfit.identification.loops.controller import Fraction, bilinear
from tightfit.identification.loops.margins import PLANTS_AT_ONCE
from tightfit.identification.loops.plants import PlantBatch, PlantSet, UncertainPlant
from tightfit.identification.loops.polynomials import norms, resolving, solved, times, values
from tightfit.identification.loops.proof import CellCover, proved_cover
from tightfit.identification.loops.regions import Denominator

HIGHEST_ORDER = 6
#: The share by which a denominator may change within a cell.
CELL_CHANGE = 0.05
#: Each cell of the draws' own grid is cut into so many. A numerator's peak is then at most this many times its largest
#: value on the grid (Bernstein's inequality).
POINTS_A_CELL = 4
BETWEEN_ANGLES = 1 / np.cos(np.pi / 4 / POINTS_A_CELL)
#: Draws are compared from this angle up, since at 0 an integrator's relative error is 0 / 0.
LOWEST_ANGLE = 1e-7
SHAPING_DRAWS = 1000
#: In the fit of the shape, falling short of the error costs this many times as much as passing it.
SHORTFALL = 30
#: The least and the most damping of a pair of poles or zeros.
DAMPINGS = (0.02, 30.0)
#: The highest corner, as tan(angle / 2), and how many starts the fit has.
HIGHEST_CORNER = 300.0
STARTS = 6
#: An error under this share of the largest does not shape the weight.
DEEPEST = 1e-6


def uncertainty_weight(plant: UncertainPlant, order: Any) -> Any:
    """The result of `SystemFit.uncertainty_weight`."""
    if checks.whole(order, "order") > HIGHEST_ORDER:
        raise InputError(f"order is limited to {HIGHEST_ORDER}.")
    control = checks.optional("control", "control")
    A, B = plant.nominal
    angles = resolving(A, polynomials.even_angles(B), CELL_CHANGE)
    angles = resolving(_gram(B), angles, 2 * CELL_CHANGE)
    if plant.is_drawn:
        (numerator, denominator), size = _probable(plant, angles, order)
    else:
        (numerator, denominator), size = _guaranteed(plant.set, angles, order)
    return control.tf(size * numerator, denominator, plant.dt)


def _gram(B: Floats) -> Floats:
    """A square polynomial that is nearly singular where B nearly loses rank."""
    mirrored = B[::-1].swapaxes(1, 2)
    return polynomials.product(B, mirrored) if B.shape[1] <= B.shape[2] else polynomials.product(mirrored, B)


def _unbounded() -> ConvergenceError:
    return ConvergenceError(
        "No weight covers the relative error. A pole may lie on the unit circle or on either side of it, or the fitted "
        "plant has no gain at some frequency. To judge a controller all the same, use feedback."
    )


def _relative_errors(plant: UncertainPlant, batch: PlantBatch, angles: Floats) -> Floats:
    """By plant and angle, the norm of (G − G₀) G₀⁺; or of G₀⁺ (G − G₀), if there are more inputs than outputs."""
    nominal = solved(*plant.fitted.on_grid(angles))[0]
    if not np.abs(nominal).max(axis=(1, 2)).all():
        raise _unbounded()
    errors = solved(*batch.on_grid(angles)) - nominal
    inverse = np.linalg.pinv(nominal, rcond=0)
    return norms(times(errors, inverse) if nominal.shape[1] >= nominal.shape[2] else times(inverse, errors))


@dataclass(eq=False)
class WeightedError(Quantities):
    """The peak of a plant's relative error over a weight. It is infinite if they differ in their unstable poles."""

    plant: UncertainPlant
    weight: Fraction
    angles: Floats

    def at(self, params: Floats) -> Floats:
        plants = self.plant.at(params)
        peaks = np.concatenate([self._peaks(plants[part]) for part in slices(len(plants), PLANTS_AT_ONCE)])
        return BETWEEN_ANGLES * peaks.reshape(*params.shape[:-1], 1)

    def _peaks(self, plants: PlantBatch) -> Floats:
        angles, determinants = polynomials.refined(lambda at: plants.on_grid(at)[0], self.angles, 2 * CELL_CHANGE)
        nominal = polynomials.determinants(self.plant.fitted.on_grid(angles)[0])
        ratios = _relative_errors(self.plant, plants, angles) / _magnitude(self.weight, angles)
        return np.where(polynomials.half_turns(determinants / nominal) == 0, ratios.max(axis=1), np.inf)

    def guaranteed(self) -> Limits:
        return np.zeros(1), np.full(1, np.inf)


def _probable(plant: UncertainPlant, angles: Floats, order: int) -> tuple[Fraction, float]:
    draws = plant.redrawn().draws(SHAPING_DRAWS)
    angles = np.unique(np.r_[angles, polynomials.subdivided(draws.angles, POINTS_A_CELL)].clip(LOWEST_ANGLE))
    errors = _relative_errors(plant, draws, angles)
    weight = _shape(angles, np.quantile(errors, 1 - plant.solution.risk, axis=0), order)
    size = plant.bands.each(WeightedError(plant, weight, _resolving_weight(weight, angles)))[1][0]
    if not np.isfinite(size):
        raise _unbounded()
    return weight, size


def _guaranteed(plants: PlantSet | None, angles: Floats, order: int) -> tuple[Fraction, float]:
    cover = proved_cover(lambda cells: _deviation_cover(plants, cells), angles) if plants else None
    if plants is None or cover is None:
        raise _unbounded()
    outputs = plants.A.shape[-1]
    deviations, nominal = cover.polygons[:, :outputs], cover.polygons[:, outputs:]
    least_gain = np.linalg.svd(nominal.center, compute_uv=False)[:, -1] - norms(nominal.radius)
    if least_gain.min() <= 0:
        raise _unbounded()
    errors = norms(deviations.largest + plants.model_error) / least_gain
    weight = _shape(cover.cells.mean(axis=0), errors, order)

    # The weight is a ratio of polynomials too, which no parameter moves.
    top, bottom = (np.pad(side[None, :, None, None], ((0, len(plants.nominal)), *[(0, 0)] * 3)) for side in weight)
    angles = _resolving_weight(weight, np.r_[cover.cells[0], np.pi])
    denominator = Denominator(plants, bottom, np.array([angles[:-1], angles[1:]]))
    least = denominator.ratio(top).smallest[:, 0, 0] * denominator.is_regular
    if not least.all():
        raise ConvergenceError("A weight of this order has too few digits at low frequencies. Ask for a lower order.")
    return weight, (errors[np.searchsorted(cover.cells[0], angles[:-1], side="right") - 1] / least).max()


def _deviation_cover(plants: PlantSet, cells: Floats) -> CellCover:
    """Polygons for G − G₀ above those for G₀. The two solve A (G − G₀) + (A − A₀) G₀ = B − B₀ and A₀ G₀ = B₀."""
    is_nominal = (np.arange(len(plants.A)) == 0)[:, None, None, None]
    A, B = plants.A, plants.B
    P = np.block([[A, A * ~is_nominal], [0 * A, A * is_nominal]])
    denominator = Denominator(plants, P, cells)
    polygons = denominator.ratio(np.block([[B * ~is_nominal], [B * is_nominal]]))
    return CellCover(cells, polygons, denominator.is_regular, denominator.phase_change)


def _resolving_weight(weight: Fraction, angles: Floats) -> Floats:
    return resolving(np.array(weight)[:, :, None, None], angles, CELL_CHANGE)


def _magnitude(weight: Fraction, angles: Floats) -> Floats:
    top, bottom = np.abs(values(np.array(weight)[:, :, None, None], angles)[..., 0, 0])
    return top / bottom


def _shape(angles: Floats, errors: Floats, order: int) -> Fraction:
    """A weight whose magnitude is close above the errors, up to a factor, with each decade counting alike.

    It is fitted in continuous time, at the frequencies that Tustin's rule maps to the angles. Positive corners and
    dampings make it stable and minimum-phase.
    """
    if not order:
        return np.ones(1), np.ones(1)
    s = 1j * np.tan(angles / 2)
    wanted = np.log(errors + DEEPEST * errors.max() + TINY)
    lowest = angles[1] / 2
    importance = np.sqrt(np.gradient(np.log(angles + lowest)).clip(0))
    pairs = order // 2

    def polynomial(logs: Floats) -> Floats:
        """From the logarithms of its corners, and then of the dampings of those that are pairs."""
        corners, dampings = np.split(np.exp(logs), [order - pairs])
        total = np.poly(-corners[pairs:])
        for corner, damping in zip(corners, dampings, strict=False):
            total = np.polymul(total, [1, 2 * damping * corner, corner**2])
        return np.asarray(total)

    def excess(x: Floats) -> Floats:
        zeros, poles = np.split(x[1:], 2)
        return x[0] + np.log(np.abs(np.polyval(polynomial(zeros), s) / np.polyval(polynomial(poles), s))) - wanted

    def costs(x: Floats) -> Floats:
        found = excess(x)
        return importance * np.where(found < 0, SHORTFALL * found, found)

    side = np.log([(lowest, HIGHEST_CORNER)] * (order - pairs) + [DAMPINGS] * pairs)
    bounds = np.r_[[(-np.inf, np.inf)], side, side].T
    fits = []
    for corner in np.linspace(np.log(lowest), 0, STARTS + 1)[1:]:
        spread = np.linspace(corner, 1, order - pairs, endpoint=False)
        start = np.r_[wanted.max(), spread, np.zeros(pairs), spread + 1, np.zeros(pairs)]
        fits.append(scipy.optimize.least_squares(costs, start, bounds=bounds, ftol=1e-3, max_nfev=60))
    zeros, poles = np.split(min(fits, key=lambda fit: fit.cost).x[1:], 2)
    return bilinear(polynomial(zeros), polynomial(poles), 2.0)
