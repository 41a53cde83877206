"""The one place where a linear model's posterior is chosen, by the traits of the likelihood."""

from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.shared import shared_sources
from tightfit.noise import Noise, checked_noise
from tightfit.observations.readings import Readings
from tightfit.posteriors.base import Posterior
from tightfit.posteriors.density import DensityPosterior
from tightfit.posteriors.elliptical import BallPosterior, NormalPosterior
from tightfit.posteriors.learned import LearnedPosterior
from tightfit.posteriors.learned_long import LongLearnedPosterior
from tightfit.posteriors.linear import LinearPosterior
from tightfit.posteriors.outliers import MixturePosterior, OutlierPosterior, TrimmedPosterior
from tightfit.posteriors.shared import SharedPosterior
from tightfit.posteriors.uniform import UniformPosterior


def posterior_for(readings: Readings, noise: Noise, outliers: int = 0) -> Posterior:
    """What the readings say about the parameters, under this noise with up to `outliers` wrong rows."""
    noise = checked_noise(noise).resolved(readings.y)
    likelihood = noise.likelihood(len(readings.y))
    if shared_sources(likelihood) and not likelihood.is_normal:
        return SharedPosterior(readings, noise, outliers, _by_traits)
    return _by_traits(readings, noise, outliers)


def _by_traits(readings: Readings, noise: Noise, outliers: int) -> LinearPosterior:
    likelihood = noise.likelihood(len(readings.y))
    if likelihood.learns_shape and readings.dropped is not None:
        return LongLearnedPosterior(readings, noise)
    if not outliers:
        return _kind_for(likelihood)(readings, noise)
    if not likelihood.has_distribution:
        return OutlierPosterior(readings, noise, outliers)
    if likelihood.is_stated:
        return MixturePosterior(readings, noise, outliers)
    return TrimmedPosterior(readings, noise, outliers, _kind_for(likelihood))


def _kind_for(likelihood: Likelihood) -> type[LinearPosterior]:
    if likelihood.radius is not None:
        return BallPosterior
    if likelihood.is_flat:
        return UniformPosterior
    if likelihood.is_normal:
        return NormalPosterior
    if likelihood.learns_shape:
        return LearnedPosterior
    return DensityPosterior
