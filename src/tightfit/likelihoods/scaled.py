"""An error times a factor for each row, as when that of an input is carried over to the reading."""

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.base import ALL_ROWS, Likelihood, Rows
from tightfit.likelihoods.bounded import BoundedLikelihood
from tightfit.likelihoods.gaussian import CorrelatedGaussianLikelihood, GaussianLikelihood
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.likelihoods.uniform import RoundedLikelihood, UniformLikelihood


def scaled(name: str, source: Likelihood, factors: Floats) -> Likelihood:
    """The likelihood of factors · errors, for errors that are stated. No factor may be zero."""
    if isinstance(source, SharedLikelihood):
        return source.times(name, factors)
    center = factors * source.center
    size = np.abs(factors) * source.size
    if isinstance(source, CorrelatedGaussianLikelihood):
        return CorrelatedGaussianLikelihood(name, center, size, factors[:, None] * source.root * np.sign(factors))
    if source.is_normal:
        return GaussianLikelihood(name, source.count, center=center, size=size)
    if not source.is_flat:
        assert isinstance(source, IndependentLikelihood)
        return ScaledLikelihood(name, source, factors)
    if source.has_rounding:
        return _RoundedInput(name, source.count, limits=(center - size, center + size))
    kind = UniformLikelihood if source.has_distribution else BoundedLikelihood
    return kind(name, source.count, limits=(center - size, center + size))


class _RoundedInput(RoundedLikelihood):
    """Inputs that show the same value may differ, and so may their readings."""

    is_deterministic = False

    def notes(self) -> list[str]:
        return ["The only error is taken to be the rounding of the input."]


class ScaledLikelihood(IndependentLikelihood):
    """For a density of any shape. Where the factors have both signs, it is mixed with its mirror image."""

    def __init__(self, name: str, source: IndependentLikelihood, factors: Floats) -> None:
        self._source = source
        self._mirrored = float(np.mean(factors < 0))
        low, high = source.standard_limits
        ends = []
        if self._mirrored < 1:
            ends += [low, high]
        if self._mirrored:
            ends += [-low, -high]
        center = factors * source.center
        size = np.abs(factors) * source.size
        limits = center + min(ends) * size, center + max(ends) * size
        super().__init__(name, source.count, limits=limits, center=center, size=size)
        self.is_log_concave = source.is_log_concave and self._mirrored in (0, 1)
        self.is_multimodal = source.is_multimodal

    @property
    def standard_sd(self) -> float:
        return self._source.standard_sd

    def log_pdf(self, standardised: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            plain, mirrored = np.log([1 - self._mirrored, self._mirrored])
        return np.logaddexp(plain + self._source.log_pdf(standardised), mirrored + self._source.log_pdf(-standardised))

    def cdf(self, standardised: Floats, rows: Rows = ALL_ROWS) -> Floats:
        mirrored = 1 - self._source.cdf(-standardised, rows)
        return (1 - self._mirrored) * self._source.cdf(standardised, rows) + self._mirrored * mirrored

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return self._source.draw(shape, rng) * np.where(rng.random(shape) < self._mirrored, -1, 1)
