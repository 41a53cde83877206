"""Responses in frequency, with guaranteed limits by the identity of `responses`, one frequency at a time."""

from functools import cached_property

import numpy as np

from tightfit._utils.arrays import EPS, Floats
from tightfit.estimation.bands.quantities import Limits, Quantities
from tightfit.identification.responses import HUGE, deviations
from tightfit.identification.structure import Structure
from tightfit.posteriors.base import Posterior


class _Transfer(Quantities):
    """The transfer matrix at some angles, in radians a step."""

    def __init__(self, posterior: Posterior, structure: Structure, nominal: Floats, angles: Floats) -> None:
        self.posterior, self.structure, self.nominal, self.angles = posterior, structure, nominal, angles

    def _sides(self, params: Floats, angles: Floats) -> tuple[np.ndarray, np.ndarray]:
        """P and Q by angle, output and signal, after any leading axis of `params`."""
        P, Q = self.structure.polynomials(params)
        delays = np.exp(-1j * np.outer(np.arange(P.shape[-3]), angles))
        return np.moveaxis(np.tensordot(P, delays, (-3, 0)), -1, -3), np.moveaxis(
            np.tensordot(Q, delays, (-3, 0)), -1, -3
        )

    def _gain(self, params: Floats, angles: Floats) -> np.ndarray:
        P, Q = self._sides(params, angles)
        A = np.eye(P.shape[-1]) * (1 + 1e-300j) - P
        return Q / A if P.shape[-1] == 1 else np.linalg.solve(A, Q)

    def _enclosure(self) -> tuple[Limits, Limits]:
        """Limits on G's parts along the nominal G and across it, by angle, output and input."""
        nominal, G, slip = self.nominal, self._gain(self.nominal, self.angles), 16 * EPS * (self.structure.order + 8)
        unit_P, unit_Q = self._sides(np.eye(len(nominal)), self.angles)
        A = np.eye(G.shape[1]) - self._sides(nominal, self.angles)[0]
        W, turn = np.linalg.pinv(A, rcond=0), np.exp(-1j * np.angle(G))
        extent = np.abs(self.posterior.limits(np.eye(len(nominal)))).max(axis=0).clip(max=1e150)
        size_P, size_Q = (np.abs(side) for side in self._sides(extent, np.zeros(1)))

        def parts(rows: np.ndarray, room: Floats) -> list[Floats]:
            found = [
                deviations(self.posterior, np.moveaxis(part, 0, -1), nominal, 0.0) for part in (rows.real, rows.imag)
            ]
            return [side + sign * slip * room for pair in found for side, sign in zip(pair, (-1, 1), strict=True)]

        size_A = np.abs(W) @ (np.eye(G.shape[1]) + size_P)
        e = parts(W @ (unit_Q + unit_P @ G) * turn, np.abs(W) @ size_Q + size_A @ np.abs(G))
        reach, spread = (
            np.hypot(np.maximum(-x[0], x[1]), np.maximum(-x[2], x[3])) for x in (e, parts(W @ unit_P, size_A))
        )
        spread, reach = spread.clip(max=HUGE), reach.clip(max=HUGE)
        small = np.abs(np.linalg.eigvals(spread)).max(axis=1)[:, None, None] < 0.999
        rest = np.linalg.solve(np.eye(G.shape[1]) - spread * small, spread @ reach) * (1 + 1e-9)
        rest = np.where(small & (rest < HUGE / 1e20 * (1 + np.abs(G))), rest, np.inf)
        return (np.abs(G) + e[0] - rest, np.abs(G) + e[1] + rest), (e[2] - rest, e[3] + rest)


class Bode(_Transfer):
    """By angle: the magnitudes in decibels, and then the phases in degrees, each by output and input."""

    def at(self, params: Floats) -> Floats:
        return self.some(
            params, slice(0, 2 * len(self.angles) * len(self.structure.outputs) * len(self.structure.inputs))
        )

    @cached_property
    def _phase(self) -> Floats:
        return np.unwrap(np.angle(self._gain(self.nominal, self.angles)), axis=0)

    def some(self, params: Floats, part: slice) -> Floats:
        each = 2 * len(self.structure.outputs) * len(self.structure.inputs)
        angles = slice(part.start // each, -(-part.stop // each))
        G, phase = self._gain(params, self.angles[angles]), self._phase[angles]
        both = 20 * np.log10(np.abs(G) + 1e-300), np.degrees(phase + np.angle(G * np.exp(-1j * phase)))
        values = np.stack(both, axis=-3).reshape(*params.shape[:-1], -1)
        return values[..., part.start % each :][..., : part.stop - part.start]

    def guaranteed(self) -> Limits:
        (near, far), across = self._enclosure()
        with np.errstate(divide="ignore"):
            magnitudes = (
                20 * np.log10(near.clip(0)),
                20 * np.log10(np.hypot(np.maximum(far, -near), np.abs(across).max(axis=0))),
            )
        limits = []
        for sign, magnitude, side in zip((-1, 1), magnitudes, across, strict=True):
            swing = np.where(near > 0, np.arctan2(np.abs(side), near), np.inf)
            limits.append(np.stack([magnitude, np.degrees(self._phase + sign * swing)], axis=1).ravel() + sign * 1e-10)
        return limits[0], limits[1]


class DCGain(_Transfer):
    """The steady gain, by output and input."""

    def __init__(self, posterior: Posterior, structure: Structure, nominal: Floats) -> None:
        super().__init__(posterior, structure, nominal, np.zeros(1))

    def at(self, params: Floats) -> Floats:
        return self._gain(params, self.angles).real.reshape(*params.shape[:-1], -1)

    def guaranteed(self) -> Limits:
        gain = self.at(self.nominal)
        near, far = (side.ravel() for side in self._enclosure()[0])
        lower, upper = np.where(gain < 0, -far, near), np.where(gain < 0, -near, far)
        if len(self.structure.outputs) > 1:
            return lower, upper
        return np.maximum(lower, -self._most(-1.0)), np.minimum(upper, self._most(1.0))

    def _most(self, sign: float) -> Floats:
        """For one output the gain is a ratio N / D, and any g gives the limit g + max(N − g D) / D."""
        P, Q = (side.real[:, 0, 0].T for side in self._sides(np.eye(len(self.nominal)), self.angles))
        D = 1 + np.concatenate(self.posterior.limits(-P)) * (1 + 4 * EPS) + np.array([-4, 4]) * EPS
        best, way = np.full(len(Q), np.inf), np.sign(D[0])
        if not (np.isfinite(D).all() and D[0] * D[1] > 0):
            return best
        g, slope, last = sign * self.at(self.nominal), np.full(len(Q), np.abs(D).mean()), None
        for _ in range(8):  # the secant method on a convex function
            excess = self.posterior.limits(way * (sign * Q + g[:, None] * P))[1] - way * g
            excess += 8 * EPS * np.abs(g) * (1 + np.abs(P) @ np.abs(self.nominal))
            best = np.minimum(best, g + np.maximum(excess / abs(D[0]), excess / abs(D[1])) + 4 * EPS * np.abs(g))
            if last is not None:
                slope = np.divide(last[1] - excess, g - last[0], out=slope, where=g != last[0]).clip(
                    *np.sort(np.abs(D))
                )
            g, last = g + excess / slope, (g, excess)
        return best
