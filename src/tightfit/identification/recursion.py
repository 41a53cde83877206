"""The filter 1 / A, for one output or several, as a banded triangular system."""

import numpy as np
import scipy
from scipy.linalg import lapack

from tightfit._utils.arrays import Floats, Ints

#: Results under this are set to zero, because subnormal numbers would slow all later arithmetic a hundredfold.
NEGLIGIBLE = 1e-200
#: Covers the rounding of a convolution by FFT, as a share of its largest possible value, for up to 10⁸ steps.
FFT_ROUNDING = 1e-8
#: Up to this many lags a direct convolution is faster, and has no such rounding to allow for.
DIRECT_LAGS = 40


class Recursion:
    """x[k] = forcing[k] + Σ P[lag] x[k − lag], where the sum at position k stops at the lag `reach[k]`.

    Args:
        P: by lag from 0, output and output. That of lag 0 is not read.
        reach: with the ages of some segments, each segment is filtered from rest.
    """

    def __init__(self, P: Floats, reach: Ints) -> None:
        outputs = P.shape[1]
        band = np.zeros((len(reach), outputs, len(P) * outputs))
        for lag in range(1, min(len(P), len(reach))):
            reached = reach[lag:, None] >= lag
            for j in range(outputs):
                below_diagonal = lag * outputs - j
                band[:-lag, j, below_diagonal : below_diagonal + outputs] = -P[lag, :, j] * reached
        self._band = band.reshape(len(reach) * outputs, -1).T

    def __call__(self, forcing: Floats) -> Floats:
        """x for a forcing by position, output and any further axis."""
        columns = forcing.reshape(self._band.shape[1], -1)
        if not columns.size:
            return forcing
        solved = lapack.dtbtrs(self._band, columns, uplo="L", diag="U")[0]
        solved[np.abs(solved) < NEGLIGIBLE] = 0.0
        return solved.reshape(forcing.shape)


def spectral_radius(P: Floats) -> float:
    """The largest modulus of a pole of the recursion."""
    outputs = P.shape[1]
    states = (len(P) - 1) * outputs
    companion = np.eye(states, k=outputs)
    companion[:, :outputs] = P[1:].reshape(states, outputs)
    return float(np.abs(np.linalg.eigvals(companion)).max())


def with_poles_within(P: Floats, radius: float) -> Floats:
    """A recursion like this one with no pole beyond `radius`, which is at most 1.

    For one output only the poles that must move do so, and an unstable one is first mirrored in the unit circle,
    which keeps the shape of the magnitude response. For several, all the poles shrink alike.
    """
    largest = spectral_radius(P)
    if largest <= radius:
        return P
    if P.shape[1] > 1:
        return P * ((radius / largest) ** np.arange(len(P)))[:, None, None]
    poles = np.roots(np.r_[1.0, -P[1:, 0, 0]])
    poles = poles / np.maximum(np.abs(poles), 1.0) ** 2
    poles = np.minimum(np.abs(poles), radius) * np.exp(1j * np.angle(poles))
    return np.r_[0.0, -np.poly(poles).real[1:]][:, None, None]


def for_each_output(regressors: Floats, outputs: int) -> Floats:
    """By position, output and parameter: the regressors where the parameter is that output's, and otherwise zero."""
    return np.einsum("ab,kj->kabj", np.eye(outputs), regressors).reshape(len(regressors), outputs, -1)


def impulse_response(P: Floats, steps: int, polynomial: Floats | None = None) -> Floats:
    """That of 1 / A by lag, output and output; or that of 1 / A times a polynomial, by lag, output and source."""
    polynomial = np.eye(P.shape[1])[None] if polynomial is None else polynomial
    forcing = np.zeros((steps, *polynomial.shape[1:]))
    forcing[: len(polynomial)] = polynomial[:steps]
    return Recursion(P, np.arange(steps))(forcing)


@np.errstate(all="ignore")
def output_deviations(P: Floats, colour: Floats, steps: int) -> Floats:
    """The standard deviation of each output after so many steps, if the forcing is this moving average of sources."""
    squares = np.square(impulse_response(P, steps, colour)).sum(axis=(0, 2))
    return np.nan_to_num(np.sqrt(squares), nan=np.inf, posinf=np.inf)


def convolved(moduli: Floats, radii: Floats) -> Floats:
    """An upper bound on Σ moduli[lag] @ radii[k − lag], where nothing is negative."""
    if len(moduli) <= DIRECT_LAGS:
        total = np.zeros(radii.shape)
        for lag, weights in enumerate(moduli):
            total[lag:] += radii[: len(radii) - lag] @ weights.T
        return total
    size = scipy.fft.next_fast_len(len(moduli) + len(radii), real=True)
    spectrum = np.einsum("kij,kj->ki", scipy.fft.rfft(moduli, size, axis=0), scipy.fft.rfft(radii, size, axis=0))
    return scipy.fft.irfft(spectrum, size, axis=0)[: len(radii)] + FFT_ROUNDING * moduli.sum(axis=0) @ radii.max(axis=0)
