"""Orthonormal filters, whose sum can follow any impulse response that is quick at first and smooth later.

They are a chain of all-pass sections with real poles (Takenaka and Malmquist; see Ninness and Gustafsson, 1997).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from tightfit._utils.arrays import Floats

#: The phase of the last filter, which turns fastest, is followed on so many angles for each filter.
ANGLES_A_FILTER = 30


@dataclass(frozen=True)
class OrthonormalFilters:
    """One filter for each pole, with a delay of one step. If `is_direct`, the signal itself comes before them."""

    poles: Floats
    is_direct: bool = False

    @classmethod
    def of(cls, taps: int, time_constants: Floats, *, is_direct: bool = False) -> Self:
        """So many plain delays, and then these time constants, in steps."""
        return cls(np.r_[np.zeros(taps), np.exp(-1 / time_constants)], is_direct)

    def __len__(self) -> int:
        return len(self.poles) + self.is_direct

    def _sections(self) -> Iterator[tuple[float, float]]:
        """The pole and the gain of each."""
        return zip(self.poles, np.sqrt(1 - self.poles**2), strict=True)

    @property
    def gains(self) -> Floats:
        """The steady gain of each filter."""
        return np.r_[np.ones(int(self.is_direct)), np.sqrt((1 + self.poles) / (1 - self.poles))]

    def from_rest(self, signals: Floats) -> Floats:
        """The responses to signals that run down the rows, with the filters along a new last axis."""
        responses = [signals] * self.is_direct
        for pole, gain in self._sections():
            responses.append(scipy.signal.lfilter([0, gain], [1, -pole], signals, axis=0))
            signals = gain * responses[-1] - pole * signals
        return np.stack(responses, axis=-1) if responses else np.empty((*signals.shape, 0))

    def from_level(self, signals: Floats, level: Floats) -> Floats:
        """The same if the signals had always been at this level before."""
        return self.from_rest(signals - level) + np.multiply.outer(level, self.gains)

    def impulse_responses(self, steps: int) -> Floats:
        """By lag and filter."""
        return self.from_rest(np.eye(steps, 1)[:, 0])

    def at_angles(self, angles: Floats) -> np.ndarray:
        """The frequency responses, by angle and filter."""
        z = np.exp(1j * angles)
        passed = np.ones(len(z), complex)
        responses = [passed] * self.is_direct
        for pole, gain in self._sections():
            responses.append(passed * gain / (z - pole))
            passed = gain * responses[-1] - pole * passed
        return np.reshape(responses, (len(self), len(z))).T

    def resolving_angles(self) -> Floats:
        """A grid on which no filter turns by more than an eighth of a circle from one point to the next."""
        dense = np.geomspace((1 - self.poles.max()) / len(self.poles) ** 2, np.pi, ANGLES_A_FILTER * len(self))
        lags = -np.unwrap(np.angle(self.at_angles(dense)[:, -1]))
        return np.interp(np.arange(0, lags[-1], np.pi / 4), lags, dense)

    def matrices(self) -> tuple[Floats, Floats, Floats, Floats]:
        """A, B, C and D of a system with one input, and an output for each filter."""
        states = len(self.poles)
        *own_states, passed = np.eye(states + 1)
        rows = np.zeros((states, states + 1))
        for row, state, (pole, gain) in zip(rows, own_states, self._sections(), strict=True):
            row[:] = pole * state + gain * passed
            passed = gain * state - pole * passed
        outputs = np.roll(np.eye(len(self), states + 1), -int(self.is_direct), axis=1)
        return rows[:, :-1], rows[:, -1:], outputs[:, :-1], outputs[:, -1:]
