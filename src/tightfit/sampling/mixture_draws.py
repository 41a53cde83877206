"""Independent draws from a mixture of Student distributions, within some half-spaces."""

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.sampling.chains import chains_beyond
from tightfit.sampling.draws import CHAINS, Draws, Sampler, by_rejection, independent_draws
from tightfit.sampling.proposals import HalfSpaces, within
from tightfit.sampling.student_mixture import WINSORISED_WEIGHT, StudentMixture

#: Draws are made in batches of at most this many numbers.
_BATCH_NUMBERS = 2**22


class MixtureDraws(Sampler):
    """Independent draws of origin + basis @ u, for u from a `standard` mixture, by rejection within some `facets`.

    `share` is about the share of the mixture that lies within them.
    """

    independent = True
    confinable = True

    def __init__(
        self,
        standard: StudentMixture,
        frame: tuple[Floats, Floats],
        rng: np.random.Generator,
        facets: HalfSpaces | None = None,
        share: float = 1.0,
    ) -> None:
        self.origin, self.basis = frame
        self.is_standardised = facets is None or bool(share > 1 - 4 * WINSORISED_WEIGHT and (facets[1] > 0).all())
        self._mixture = standard
        self._rng = rng
        self._facets = facets
        self._share = share

    @property
    def unconfined(self) -> StudentMixture | None:
        """The distribution of the points, unless facets cut it."""
        return self._mixture if self._facets is None else None

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        facets = self._facets
        if facets is None:
            return independent_draws(self._mixture.draws(max(count, CHAINS), self._rng))

        def accepted(tries: int) -> Floats:
            points = self._mixture.draws(tries, self._rng)
            return points[within(facets, points)]

        return by_rejection(accepted, count, self._share, _BATCH_NUMBERS // self.basis.shape[1])

    def beyond(self, normal: Floats, level: float, starts: Floats) -> Sampler:
        return chains_beyond(self._mixture.log_density, self._facets, normal, level, starts, self._rng)
