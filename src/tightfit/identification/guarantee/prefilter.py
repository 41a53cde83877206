"""A filter 1 / F with proved bounds on what it does, its own rounding errors included.

A computed response x̃ to a forcing f obeys F x̃ = f + ρ exactly, where |ρ| <= γ |F| |x̃| in any order of summation
(Higham, Accuracy and Stability of Numerical Algorithms, 2002, theorem 8.5). So its error is the response to ρ.
"""

import numpy as np

from tightfit._utils.arrays import TINY, Floats
from tightfit.identification.guarantee.evidence import OUTWARD
from tightfit.identification.recursion import NEGLIGIBLE, Recursion, convolved, impulse_response
from tightfit.identification.segments import Segments
from tightfit.solvers.proof import sum_error

#: An impulse response is cut off where it has fallen to this share of its peak. What is left counts as rounding.
DECAYED = 1e-9
#: A filter is of no use if its rounding errors come back as more than this share of the signal.
MOST_FEEDBACK = 0.25
#: A bound on the gain is proposed with this much room, so that it survives being checked in floating point.
GAIN_MARGIN = 1 + 1e-6


class UnusableFilter(Exception):
    """The filter grows so fast that its rounding errors cannot be bounded."""


class Prefilter:
    """1 / F along some segments, each from rest, for F = I − P.

    Attributes:
        gain: by output and output, a bound on the sum of the moduli of the impulse response.
    """

    def __init__(self, P: Floats, segments: Segments) -> None:
        self.P = P
        self._outputs = P.shape[1]
        self._recursion = Recursion(P, segments.ages)
        self._coefficients = np.eye(self._outputs) + np.abs(P[1:]).sum(axis=0)
        self._step_error = sum_error(len(P) * self._outputs) if P.any() else 0.0

        self._longest = int(segments.ages.max()) + 1
        response = np.abs(impulse_response(P, self._longest))
        if not np.isfinite(response).all():
            raise UnusableFilter
        self.gain = self._proved_gain(response.sum(axis=0))
        lasting = np.flatnonzero((response > DECAYED * response.max(axis=0)).any(axis=(1, 2)))
        self._length = min(int(lasting[-1]) + 2 * len(P), self._longest)

    def _proved_gain(self, computed: Floats) -> Floats:
        """The true gain is at most computed + gain @ feedback, so whatever that map does not enlarge is a bound."""
        feedback = self._residual(computed) * OUTWARD
        if not np.isfinite(feedback).all() or np.abs(np.linalg.eigvals(feedback)).max() > MOST_FEEDBACK:
            raise UnusableFilter
        generous = GAIN_MARGIN * (computed + computed @ feedback + NEGLIGIBLE)
        gain = generous @ np.linalg.inv(np.eye(self._outputs) - feedback)
        if not ((computed + gain @ feedback) * OUTWARD <= gain).all():
            raise UnusableFilter
        return gain

    def _residual(self, sizes: Floats) -> Floats:
        """A bound on ρ, by output, for responses of these sizes."""
        return self._coefficients @ (self._step_error * sizes + NEGLIGIBLE * self._longest)

    def response(self, polynomial: Floats) -> Floats:
        """The impulse response of F⁻¹ times a polynomial, until it has decayed."""
        return impulse_response(self.P, self._length, polynomial)

    def filtered(self, forcing: Floats) -> tuple[Floats, Floats]:
        """The responses to columns by position and output, and by output and column a bound on their errors."""
        responses = self._recursion(forcing)
        return responses, self.gain @ self._residual(np.abs(responses).max(axis=0)) * OUTWARD

    def carried(self, radii: Floats) -> Floats:
        """A bound on |w / F| by position and output, for any |w| <= radii."""
        return self.carried_through(np.eye(self._outputs)[None, None], radii)

    def carried_through(self, polynomials: Floats, radii: Floats) -> Floats:
        """A bound on |F⁻¹ D e|, for any |e| <= radii and any D = Σ t[i] polynomials[i] with |t| <= 1."""
        moduli = np.zeros((self._length, self._outputs, self._outputs))
        for polynomial in polynomials:
            moduli += np.abs(self.response(polynomial))
        residual = self._residual(moduli.sum(axis=0)) + NEGLIGIBLE * self._longest * len(polynomials)
        if self._length < self._longest:
            residual += self._coefficients @ moduli[1 - len(self.P) :].sum(axis=0)
        return (convolved(moduli, radii) + self.gain @ residual @ radii.max(axis=0)) * OUTWARD + TINY
