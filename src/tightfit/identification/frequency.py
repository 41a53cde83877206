"""Responses in frequency, with guaranteed limits by the identity of `responses`, one frequency at a time."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import EPS, FEW_ROUNDINGS, Bools, Floats, down, up
from tightfit.estimation.bands.quantities import Limits, Quantities
from tightfit.identification.model_error.system import ModelError
from tightfit.identification.responses import HUGE, deviations, largest_parameters
from tightfit.identification.structure import Structure
from tightfit.posteriors.posterior import Posterior

#: Keeps a division or a logarithm defined at an exact pole or zero, and changes nothing elsewhere.
NEXT_TO_ZERO = 1e-300
#: The series for (I + Δ)⁻¹ is summed only if it shrinks at least this fast, so that its rounding error stays small.
SLOWEST_SERIES = 0.999
SERIES_ALLOWANCE = 1 + 1e-9
#: A remainder this many times the gain has met HUGE on the way, and is no limit.
LARGEST_REMAINDER = HUGE / 1e20
#: Covers the rounding of logarithms and angles, in decibels and in degrees.
CONVERSION_ROUNDING = 1e-10
#: The secant method gains digits so fast that this many steps reach the last one.
SECANT_STEPS = 8
#: The operations that a gain takes beside those for each power of the polynomials.
FIXED_OPERATIONS = 8
DECIBELS_A_DECADE = 20


@dataclass(eq=False)
class _Transfer(Quantities):
    """The transfer matrix G = A⁻¹ Q of plants at some angles, in radians a step."""

    posterior: Posterior
    error: ModelError
    nominal: Floats
    angles: Floats

    @property
    def structure(self) -> Structure:
        """That of the model."""
        return self.error.structure

    def _polynomials_at(self, params: Floats, angles: Floats) -> tuple[np.ndarray, np.ndarray]:
        """P and Q by angle, output and signal, after any leading axis of `params`."""
        P, Q = self.structure.polynomials(params)
        delays = np.exp(-1j * np.outer(np.arange(P.shape[-3]), angles))

        def summed(coefficients: Floats) -> np.ndarray:
            return np.moveaxis(np.tensordot(coefficients, delays, (-3, 0)), -1, -3)

        return summed(P), summed(Q)

    @cached_property
    def _nominal_gain(self) -> np.ndarray:
        return self._gain(self.error.plant(self.nominal), self.angles)

    def _gain(self, plants: Floats, angles: Floats) -> np.ndarray:
        P, Q = self._polynomials_at(self.error.params(plants), angles)
        Q += self.error.at_angles(plants, angles)
        A = np.eye(P.shape[-1]) * (1 + NEXT_TO_ZERO * 1j) - P
        return Q / A if P.shape[-1] == 1 else np.linalg.solve(A, Q)

    @cached_property
    def is_at_pole(self) -> Bools:
        """By angle, whether the nominal A is singular there, as far as rounding can tell."""
        A = np.eye(len(self.structure.outputs)) - self._polynomials_at(self.nominal, self.angles)[0]
        term_sizes = np.eye(A.shape[1]) + np.abs(self.structure.recursion(self.nominal)).sum(axis=0)
        with np.errstate(all="ignore"):
            inverse = np.abs(np.linalg.inv(A + NEXT_TO_ZERO**0.25 * 1j * np.eye(A.shape[1])))
        # Bauer's condition number, which does not depend on the outputs' units.
        condition = np.abs(np.linalg.eigvals(inverse @ term_sizes)).max(axis=1)
        return condition * EPS * (self.structure.order + 1) >= 1

    @np.errstate(over="ignore", invalid="ignore")
    def _enclosure(self) -> tuple[Limits, Limits]:
        """Limits on G's parts along the nominal G and across it, by angle, output and input."""
        G = self._nominal_gain
        identity = np.eye(G.shape[1])
        inverse = np.linalg.pinv(identity - self._polynomials_at(self.nominal, self.angles)[0], rcond=0)
        unit_P, unit_Q = self._polynomials_at(np.eye(len(self.nominal)), self.angles)

        largest = largest_parameters(self.posterior, len(self.nominal))
        size_P, size_Q = map(np.abs, self._polynomials_at(largest, np.zeros(1)))
        size_mismatch = np.abs(inverse) @ (identity + size_P)
        size_first_order = np.abs(inverse) @ size_Q + size_mismatch @ np.abs(G)

        turn = np.exp(-1j * np.angle(G))
        along, across = self._rectangle(inverse @ (unit_Q + unit_P @ G) * turn, size_first_order)
        mismatch = _modulus(*self._rectangle(inverse @ unit_P, size_mismatch))
        remainder = _remainder(mismatch, _modulus(along, across), G) + self.error.bound * SERIES_ALLOWANCE
        remainder[self.is_at_pole] = np.inf
        along = np.abs(G) + along[0] - remainder, np.abs(G) + along[1] + remainder
        across = across[0] - remainder, across[1] + remainder
        return along, across

    def _rectangle(self, rows: np.ndarray, term_sizes: Floats) -> tuple[Limits, Limits]:
        """Limits on the real and the imaginary part of (x − nominal) @ rows, whose terms add up to these sizes."""
        rounding = 2 * FEW_ROUNDINGS * (self.structure.order + FIXED_OPERATIONS) * term_sizes

        def limits(part: Floats) -> Limits:
            lower, upper = deviations(self.posterior, np.moveaxis(part, 0, -1), self.nominal, 0.0)
            return lower - rounding, upper + rounding

        return limits(rows.real), limits(rows.imag)


def _modulus(real: Limits, imaginary: Limits) -> Floats:
    """The largest in a rectangle of complex numbers."""
    return np.hypot(np.maximum(-real[0], real[1]), np.maximum(-imaginary[0], imaginary[1])).clip(max=HUGE)


def _remainder(mismatch: Floats, first_order: Floats, G: np.ndarray) -> Floats:
    """A bound on (I + Δ)⁻¹ e − e by the Neumann series, from bounds on |Δ| and |e|."""
    converges = np.abs(np.linalg.eigvals(mismatch)).max(axis=1)[:, None, None] < SLOWEST_SERIES
    remainder = np.linalg.solve(np.eye(G.shape[1]) - mismatch * converges, mismatch @ first_order) * SERIES_ALLOWANCE
    return np.where(converges & (remainder < LARGEST_REMAINDER * (1 + np.abs(G))), remainder, np.inf)


class Bode(_Transfer):
    """By angle: the magnitudes in decibels, and then the phases in degrees, each by output and input."""

    @property
    def _values_per_angle(self) -> int:
        return 2 * len(self.structure.outputs) * len(self.structure.inputs)

    @cached_property
    def _nominal_phase(self) -> Floats:
        return np.unwrap(np.angle(self._nominal_gain), axis=0)

    def at(self, params: Floats) -> Floats:
        return self.some(params, slice(0, len(self.angles) * self._values_per_angle))

    def some(self, params: Floats, part: slice) -> Floats:
        first_angle, skipped = divmod(part.start, self._values_per_angle)
        angles = slice(first_angle, -(-part.stop // self._values_per_angle))
        G = self._gain(params, self.angles[angles])
        decibels = _decibels(np.abs(G) + NEXT_TO_ZERO)
        # Of the phases that differ by whole turns, take the one nearest to the nominal model's.
        nominal_phase = self._nominal_phase[angles]
        degrees = np.degrees(nominal_phase + np.angle(G * np.exp(-1j * nominal_phase)))
        values = np.stack([decibels, degrees], axis=-3).reshape(*params.shape[:-1], -1)
        return values[..., skipped : skipped + part.stop - part.start]

    @np.errstate(divide="ignore", invalid="ignore")
    def as_discs(self, limits: Limits) -> Limits:
        """Probable limits, opened as far as those of a disc with their width, which may hold zero.

        A model error adds to the gain. Where the two are alike in size, few draws come near zero, though a plant may.
        """
        lower, upper = (side.reshape(len(self.angles), 2, -1) for side in limits)
        middle = (lower + upper) / 2
        along = (upper - middle)[:, 0] * np.log(10) / DECIBELS_A_DECADE
        across = np.radians(upper - middle)[:, 1]
        swing = np.where(np.maximum(along, across) < 1, np.degrees(np.arcsin(across)), np.inf)
        least = np.stack([middle[:, 0] + _decibels((1 - along).clip(0)), middle[:, 1] - swing], axis=1)
        return least.ravel(), np.stack([upper[:, 0], middle[:, 1] + swing], axis=1).ravel()

    @np.errstate(divide="ignore")
    def guaranteed(self) -> Limits:
        (near, far), (right, left) = self._enclosure()
        farthest = np.hypot(np.maximum(far, -near), np.maximum(np.abs(right), np.abs(left)))

        def swing(sideways: Floats) -> Floats:
            """A rectangle that may hold zero allows any phase."""
            return np.where(near > 0, np.arctan2(np.abs(sideways), near), np.inf)

        lower = np.stack([_decibels(near.clip(0)), np.degrees(self._nominal_phase - swing(right))], axis=1)
        upper = np.stack([_decibels(farthest), np.degrees(self._nominal_phase + swing(left))], axis=1)
        return lower.ravel() - CONVERSION_ROUNDING, upper.ravel() + CONVERSION_ROUNDING


@dataclass(eq=False)
class DCGain(_Transfer):
    """The steady gain, by output and input."""

    angles: Floats = field(default_factory=lambda: np.zeros(1))

    def at(self, params: Floats) -> Floats:
        return self._gain(params, self.angles).real.reshape(*params.shape[:-1], -1)

    def toward_pole(self) -> Floats:
        """The nominal gain if it is infinite, with the sign of the numerator."""
        numerator = self._polynomials_at(self.nominal, self.angles)[1].real
        return np.copysign(np.inf, numerator).ravel()

    def guaranteed(self) -> Limits:
        is_negative = self._nominal_gain.real.ravel() < 0
        near, far = (side.ravel() for side in self._enclosure()[0])
        lower = np.where(is_negative, -far, near)
        upper = np.where(is_negative, -near, far)
        if len(self.structure.outputs) > 1:
            return lower, upper
        least = -self._largest_ratio(-1.0)
        most = self._largest_ratio(1.0)
        if self.error.bound:
            least, most = down(least - self.error.bound), up(most + self.error.bound)
        return np.maximum(lower, least), np.minimum(upper, most)

    def _largest_ratio(self, sign: float) -> Floats:
        """An upper limit on sign × gain for one output, where the gain is a ratio N / D of linear functions.

        Any guess g gives the limit g + max(N − g D) / D, which is exact at the root of that maximum (Dinkelbach,
        1967). The maximum is convex in g, and the secant method finds its root.
        """
        P, Q = (side.real[:, 0, 0].T for side in self._polynomials_at(np.eye(len(self.nominal)), self.angles))
        denominators = 1 + np.concatenate(self.posterior.set.limits(-P)) * (1 + 4 * EPS) + np.array([-4, 4]) * EPS
        best = np.full(len(Q), np.inf)
        if not (np.isfinite(denominators).all() and denominators[0] * denominators[1] > 0):
            return best
        side = np.sign(denominators[0])
        smallest, largest = np.sort(np.abs(denominators))
        is_bounded = np.isfinite(self.posterior.set.limits(side * sign * Q)[1])

        def excess_at(guess: Floats) -> Floats:
            rounding = FEW_ROUNDINGS * np.abs(guess) * (1 + np.abs(P) @ np.abs(self.nominal))
            largest_term = self.posterior.set.limits(side * (sign * Q + guess[:, None] * P))[1]
            return np.where(is_bounded, largest_term - side * guess + rounding, 0.0)

        guess = sign * self._nominal_gain.real.ravel()
        excess = excess_at(guess)
        slope = np.full(len(Q), (smallest + largest) / 2)
        for _ in range(SECANT_STEPS):
            limit = guess + np.maximum(excess / smallest, excess / largest) + 4 * EPS * np.abs(guess)
            best = np.minimum(best, limit)
            next_guess = guess + excess / slope
            next_excess = excess_at(next_guess)
            np.divide(excess - next_excess, next_guess - guess, out=slope, where=next_guess != guess)
            slope = slope.clip(smallest, largest)
            guess = next_guess
            excess = next_excess
        return np.where(is_bounded, best, np.inf)


def _decibels(gains: Floats) -> Floats:
    return DECIBELS_A_DECADE * np.log10(gains)
