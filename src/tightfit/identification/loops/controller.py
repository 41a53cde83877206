"""A controller, from whatever the user gave, as polynomials at the plant's step."""

import numbers
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import scipy
from numpy.polynomial import polynomial

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, frozen
from tightfit.errors import InputError
from tightfit.identification.loops.polynomials import padded, product

#: A numerator and a denominator, in falling powers of z or of s.
Fraction = tuple[Floats, Floats]

#: Polynomials of a higher order lose too many digits to stand for a controller.
HIGHEST_ORDER = 200
#: A pole is taken to be on the unit circle, and a zero to cancel it, to within this. A double root has half the digits.
CANCELLATION = 1e-7


@dataclass(frozen=True)
class Controller:
    """u = N D⁻¹ (set-point − y). D is diagonal, with one denominator for each of the plant's outputs."""

    N: Floats
    D: Floats

    @classmethod
    def checked(cls, given: Any, dt: float, outputs: int, inputs: int) -> Self:
        """For a plant with this step and so many signals."""
        entries, step = _entries(given)
        if (len(entries), len(entries[0])) != (inputs, outputs):
            raise InputError(
                f"The controller has {checks.counted(len(entries[0]), 'input')} and "
                f"{checks.counted(len(entries), 'output')}, but this plant needs one with {outputs} and {inputs}."
            )
        if step and step is not True and not np.isclose(step, dt, atol=0):
            raise InputError(f"The controller has steps of {step:g}, but the fit has dt={dt:g}. They must be the same.")
        fractions = [[_proper(*entry) for entry in row] for row in entries]
        controller = cls.of(fractions if step else [[bilinear(*entry, dt) for entry in row] for row in fractions])
        controller.require_no_hidden_pole()
        return controller

    @classmethod
    def of(cls, fractions: list[list[Fraction]]) -> Self:
        """From a fraction in z for each input (down) and output (across) of the plant, with sides of equal length."""
        columns = [_over_one_denominator(column) for column in zip(*fractions, strict=True)]
        lags = max(len(denominator) for _, denominator in columns)
        N = np.zeros((lags, len(fractions), len(columns)))
        D = np.zeros((lags, len(columns), len(columns)))
        for j, (numerators, denominator) in enumerate(columns):
            N[: len(denominator), :, j] = numerators.T
            D[: len(denominator), j, j] = denominator
        return cls(N, D)

    def characteristic(self, A: Floats, B: Floats) -> Floats:
        """P = A D + B N for the plant A⁻¹ B. Its roots are the loop's poles, and the sensitivity is D P⁻¹ A."""
        lags = max(A.shape[-3], B.shape[-3]) + len(self.D) - 1
        return padded(product(A, self.D), lags) + padded(product(B, self.N), lags)

    def require_no_hidden_pole(self) -> None:
        """A pole that N cancels stays a root of P, where it would make any loop look unstable."""
        both = np.concatenate([self.D, self.N], axis=1)
        both = both / np.abs(both).sum(axis=0).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        poles = np.concatenate([np.roots(denominator) for denominator in self.D.diagonal(0, 1, 2).T])
        for pole in poles[np.abs(poles) > 1 - CANCELLATION]:
            if np.linalg.svd(polynomial.polyval(1 / pole, both), compute_uv=False)[-1] < CANCELLATION**2:
                raise InputError(
                    f"The controller's pole at z = {np.real_if_close(pole):.6g} is cancelled by a zero, or shared by "
                    "several of its inputs. Cancel it, as control.minreal does, or give each input a pole of its own."
                )

    def fractions(self) -> list[list[Fraction]]:
        """As `of` takes them."""
        return [[(row[:, j], self.D[:, j, j]) for j in range(row.shape[1])] for row in self.N.swapaxes(0, 1)]


def bilinear(numerator: Floats, denominator: Floats, dt: float) -> Fraction:
    """Tustin's rule, s = (2 / dt) (z − 1) / (z + 1), for sides of equal length. SciPy's drops small coefficients."""
    terms = _bilinear_terms(len(denominator) - 1, dt)
    bottom = denominator @ terms
    if not bottom[0]:
        raise InputError(f"The controller has a pole at s = 2 / dt = {2 / dt:g}, so it cannot be sampled.")
    return numerator @ terms / bottom[0], bottom / bottom[0]


@lru_cache(maxsize=16)
def _bilinear_terms(order: int, dt: float) -> Floats:
    """A row for each falling power of s, times (z + 1) to the power of the order."""
    powers = [(2 / dt) ** (order - k) * np.poly([1.0] * (order - k) + [-1.0] * k) for k in range(order + 1)]
    return frozen(np.reshape(powers, (order + 1, order + 1)))


def _entries(given: Any) -> tuple[list[list[Any]], Any]:
    """The fractions by output and input; and the step, which is 0 in continuous time and True if it is the plant's."""
    if isinstance(given, numbers.Real):
        return [[([given], [1.0])]], True
    if isinstance(given, tuple | list):
        return [[checks.pair(given, "controller", "(numerator, denominator), or a linear system")]], True
    if isinstance(given, scipy.signal.ZerosPolesGain):
        return [[scipy.signal.zpk2tf(given.zeros, given.poles, given.gain)]], given.dt
    if isinstance(given, scipy.signal.TransferFunction):
        return [[(numerator, given.den)] for numerator in np.atleast_2d(given.num)], given.dt
    if all(hasattr(given, name) for name in (*"ABCD", "dt")):
        entries = _state_space_entries(*(checks.finite(np.asarray(getattr(given, m)), "controller") for m in "ABCD"))
    elif hasattr(given, "num") and hasattr(given, "isctime"):
        entries = [list(zip(*row, strict=True)) for row in zip(given.num, given.den, strict=True)]
    else:
        raise InputError(
            "controller must be a linear system of python-control or SciPy, a pair (numerator, denominator) or a "
            f"gain, not {given!r:.80}."
        )
    is_dynamic = any(np.size(side) > 1 for row in entries for entry in row for side in entry)
    if hasattr(given, "isctime") and given.dt is None and is_dynamic:
        raise InputError("The controller has dt=None. Make it with dt=0 if it is continuous, or else with its step.")
    return entries, given.dt


def _state_space_entries(A: Floats, B: Floats, C: Floats, D: Floats) -> list[list[Fraction]]:
    """Each input keeps only the states that it reaches, so that separate loops do not take each other's poles."""
    columns = []
    for j in range(D.shape[1]):
        reached = B[:, j] != 0
        for _ in A:
            reached = reached | (A[:, reached] != 0).any(axis=1)
        numerators, denominator = D[:, [j]], np.ones(1)
        if reached.any():
            numerators, denominator = scipy.signal.ss2tf(A[np.ix_(reached, reached)], B[reached], C[:, reached], D, j)
        columns.append([(numerator, denominator) for numerator in numerators])
    return [list(row) for row in zip(*columns, strict=True)]


def _proper(numerator: Any, denominator: Any) -> Fraction:
    """With sides of equal length, and a denominator that starts with 1."""
    top = _coefficients(numerator, "The controller's numerator")
    bottom = _coefficients(denominator, "The controller's denominator")
    if not len(bottom):
        raise InputError("The controller's denominator is zero.")
    if len(top) > len(bottom):
        raise InputError(
            "The controller has more zeros than poles, so it would need future readings. Give a derivative its filter, "
            "and give a pair (numerator, denominator) in falling powers of z."
        )
    return np.pad(top, (len(bottom) - len(top), 0)) / bottom[0], bottom / bottom[0]


def _coefficients(given: Any, name: str) -> Floats:
    coefficients = np.atleast_1d(checks.finite(checks.numeric(given, name), name))
    if coefficients.ndim > 1 or len(coefficients) > HIGHEST_ORDER + 1:
        raise InputError(f"{name} must be a list of at most {HIGHEST_ORDER + 1} coefficients.")
    return np.trim_zeros(coefficients, "f")


def _over_one_denominator(column: tuple[Fraction, ...]) -> Fraction:
    """The numerators in rows, over the product of the denominators that differ."""
    distinct = dict.fromkeys(tuple(denominator) for numerator, denominator in column if numerator.any())

    def times_all_but(factor: Floats, left_out: tuple[float, ...]) -> Floats:
        for denominator in distinct:
            if denominator != left_out:
                factor = np.convolve(factor, denominator)
        return factor

    common = times_all_but(np.ones(1), ())
    numerators = [times_all_but(top, tuple(bottom)) if top.any() else 0 * common for top, bottom in column]
    return np.array(numerators), common
