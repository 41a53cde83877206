"""The one place where a noise model chooses its posterior. Each is imported only when it is chosen."""

from tightfit.errors import InputError
from tightfit.noise import Bounded, Density, Gaussian, Learned, Noise, Rounded, Uniform, UniformBall, checked_noise
from tightfit.observations.readings import Readings
from tightfit.posteriors.base import Posterior


def posterior_for(readings: Readings, noise: Noise, outliers: int = 0) -> Posterior:
    """What the readings say about the parameters, under this noise with up to `outliers` wrong rows."""
    noise = checked_noise(noise).resolved(readings.y)
    if outliers:
        from tightfit.posteriors.outliers import outlier_posterior

        return outlier_posterior(readings, noise, outliers)
    if isinstance(noise, Bounded | Uniform | Rounded):
        from tightfit.posteriors.uniform import UniformPosterior

        return UniformPosterior(readings, noise)
    if isinstance(noise, Gaussian | UniformBall):
        from tightfit.posteriors.elliptical import BallPosterior, GaussianPosterior

        return GaussianPosterior(readings, noise) if isinstance(noise, Gaussian) else BallPosterior(readings, noise)
    if isinstance(noise, Density | Learned):
        from tightfit.posteriors.learned import LearnedPosterior
        from tightfit.posteriors.stated import StatedPosterior

        return LearnedPosterior(readings, noise) if isinstance(noise, Learned) else StatedPosterior(readings, noise)
    raise InputError(f"{noise!r} is not one of tightfit's noise models.")
