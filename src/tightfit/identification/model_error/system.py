"""The plant as A⁻¹ (B + Ã Δ): the model, and an unknown stable system Δ beside it.

Ã is the fitted A with its poles moved well inside the unit circle. So the plant is about B/A + Δ, and where the model
integrates or is unstable, Δ changes the strength of those modes too.

A *plant* is the model's parameters and then the weights of Δ's filters, by output, input and filter.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.identification.model_error.basis import OrthonormalFilters
from tightfit.identification.records import Record
from tightfit.identification.recursion import spectral_radius, with_poles_within
from tightfit.identification.structure import Structure

#: A mode that lasts for more than this share of the record cannot be told from an integrator.
SLOWEST_MODE = 0.1
#: Δ may be as slow as this share of the record, since a tail that it cannot follow passes for a drifting load.
SLOWEST_TAIL = 1 / 3
#: The work grows with that time. So it stops at so many steps, or so many times the model's own if that is longer.
LONGEST_TAIL = 1000
SLOWER_THAN_MODEL = 20
#: Δ is free at each lag up to this many past the model's last. With 10, a resonance's peak is found too low.
FURTHER_TAPS = 22
#: Its time constants are this far apart in their logarithm, which follows a resonance with a damping ratio of 0.15.
POLE_SPACING = 0.25
SHORTEST_TIME_CONSTANT = 2.0
#: An impulse response is followed for so many time constants, after which a thousandth is left.
TIME_CONSTANTS_FOLLOWED = 7


@dataclass(frozen=True)
class ModelError:
    """What Δ may be.

    Attributes:
        structure: that of the model.
        bound: the guarantee holds if each impulse response of Δ sums to at most this in magnitude. There Ã is A.
        filters: in a probable plant, Δ is a weighted sum of these. There are none if the orders are taken to be right.
        stable: the P of Ã = I − P.
        time_constant, slowest: that of Ã, and the longest of Δ, in steps.
        level: the inputs at which the model's offset was fitted, so that Δ adds nothing there.
    """

    structure: Structure
    bound: float
    filters: OrthonormalFilters
    stable: Floats
    time_constant: float
    slowest: float
    level: Floats

    @classmethod
    def within(cls, structure: Structure, bound: float) -> Self:
        """One that only the guarantee allows for."""
        stable = structure.recursion(np.zeros(len(structure.names)))
        return cls(structure, bound, OrthonormalFilters(np.empty(0)), stable, 0.0, 0.0, np.zeros(len(structure.inputs)))

    @classmethod
    def beside(cls, structure: Structure, record: Record, params: Floats) -> Self:
        """With filters that suit this fit."""
        steps = int(record.ages.max()) + 1
        stable = structure.recursion(params)
        time_constant = max(structure.order / TIME_CONSTANTS_FOLLOWED, SHORTEST_TIME_CONSTANT)
        if structure.has_feedback:
            stable = with_poles_within(stable, np.exp(-1 / max(SLOWEST_MODE * steps, SHORTEST_TIME_CONSTANT)))
            time_constant = -1 / np.log(max(spectral_radius(stable), np.exp(-1 / SHORTEST_TIME_CONSTANT)))
        affordable = max(LONGEST_TAIL, SLOWER_THAN_MODEL * time_constant)
        slowest = max(min(SLOWEST_TAIL * steps, affordable), SHORTEST_TIME_CONSTANT)
        time_constants = np.geomspace(1, slowest, int(np.log(slowest) / POLE_SPACING) + 1)
        # A direct term that the model lacks would be confused with a controller's.
        is_direct = any(term.lag == 0 for term in structure.terms)
        filters = OrthonormalFilters.of(structure.order + FURTHER_TAPS, time_constants, is_direct=is_direct)
        level = np.nanmean(record.u, axis=0) * structure.offset
        return cls(structure, 0.0, filters, stable, time_constant, slowest, level)

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of the weights."""
        return len(self.structure.outputs), len(self.structure.inputs), len(self.filters)

    @property
    def lags(self) -> int:
        """How many it takes for Δ to die away."""
        return self.structure.order + FURTHER_TAPS + int(TIME_CONSTANTS_FOLLOWED * self.slowest)

    def plant(self, params: Floats) -> Floats:
        """The one that is just this model."""
        return np.r_[params, np.zeros(np.prod(self.shape))]

    def params(self, plants: Floats) -> Floats:
        """The model's parameters in a plant, or in each row of them."""
        return plants[..., : len(self.structure.names)]

    def _weights(self, plants: Floats) -> Floats:
        return plants[..., len(self.structure.names) :].reshape(*plants.shape[:-1], *self.shape)

    @property
    def _denominator(self) -> Floats:
        """Ã, by lag."""
        return np.r_[np.eye(self.shape[0])[None], -self.stable[1:]]

    def at_angles(self, plants: Floats, angles: Floats) -> np.ndarray:
        """Ã Δ by angle, output and input, after any leading axis of `plants`."""
        if not len(self.filters):
            return np.zeros(())
        # With the real and imaginary parts side by side, this is one product of real matrices.
        outputs, inputs, _ = self.shape
        terms = np.einsum(
            "aij,af,kl->jkfail", self._denominator_at(angles), self.filters.at_angles(angles), np.eye(inputs)
        )
        terms = np.ascontiguousarray(terms).reshape(np.prod(self.shape), -1)
        responses = (plants[..., len(self.structure.names) :] @ terms.view(float)).view(complex)
        return responses.reshape(*plants.shape[:-1], len(angles), outputs, inputs)

    def in_turn(self, plants: Floats, angles: Floats) -> np.ndarray:
        """The same for each row of plants at an angle of its own."""
        responses = np.einsum("pjkf,pf->pjk", self._weights(plants), self.filters.at_angles(angles))
        return self._denominator_at(angles) @ responses

    def _denominator_at(self, angles: Floats) -> np.ndarray:
        return np.tensordot(np.exp(-1j * np.outer(angles, np.arange(len(self.stable)))), self._denominator, 1)

    def by_lag(self, plants: Floats, lags: int) -> Floats:
        """The impulse response of Ã Δ, by plant, lag, output and input."""
        responses = np.moveaxis(self._weights(plants) @ self.filters.impulse_responses(lags).T, -1, 1)
        total = responses.copy()
        for lag, term in enumerate(self._denominator[1:lags], 1):
            total[:, lag:] += term @ responses[:, :-lag]
        return total

    def disturbances(self, plants: Floats, inputs: Floats, before: Floats) -> Iterator[Floats]:
        """Ã Δ u step after step, by output and plant, for inputs that had always been at the level `before`."""
        weights = np.moveaxis(self._weights(plants), 0, 1).reshape(self.shape[0], len(plants), -1)
        denominator = self._denominator
        memory = len(denominator) - 1
        recent: deque[Floats] = deque(maxlen=len(denominator))
        for filtered in self.filters.from_level(np.r_[np.tile(before, (memory, 1)), inputs], before):
            recent.appendleft(weights @ filtered.ravel())
            if len(recent) > memory:
                yield np.sum([term @ past for term, past in zip(denominator, recent, strict=True)], axis=0)

    def matrices(self, plants: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """A, B, C and D for each row of plants. The model's states come first, and then those of the filters."""
        params = self.params(plants)
        A, B, C, D = self.structure.matrices(params)
        outputs, inputs, _ = self.shape
        own_A, own_B, own_C, own_D = (np.kron(np.eye(inputs), matrix) for matrix in self.filters.matrices())
        weights = self._weights(plants).reshape(len(plants), outputs, -1)
        # In the observer form, A⁻¹ Ã is the identity and a term that enters the states by Ã − A.
        entry = np.zeros((*A.shape[:2], outputs))
        differences = (self.structure.recursion(params) - self.stable)[:, 1:]
        entry[:, : self.structure.memory * outputs] = differences.reshape(len(plants), -1, outputs)

        def repeated(matrix: Floats) -> Floats:
            return np.broadcast_to(matrix, (len(plants), *matrix.shape))

        return (
            np.block([[A, entry @ weights @ own_C], [repeated(np.c_[np.zeros((len(own_A), A.shape[1])), own_A])]]),
            np.block([[B + entry @ weights @ own_D], [repeated(own_B)]]),
            np.block([C, weights @ own_C]),
            D + weights @ own_D,
        )
