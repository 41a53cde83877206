"""The one place where a noise model chooses its posterior."""

from tightfit.errors import InputError
from tightfit.noise import Bounded, Noise, Rounded, Uniform
from tightfit.posteriors.base import Posterior
from tightfit.posteriors.readings import Readings
from tightfit.posteriors.uniform import UniformPosterior


def posterior_for(readings: Readings, noise: Noise) -> Posterior:
    """What the readings say about the parameters, under this noise."""
    if isinstance(noise, Bounded | Uniform | Rounded):
        return UniformPosterior(readings, noise)
    raise InputError(f"noise must be a noise model such as tf.Uniform(bound=0.5), not {noise!r}.")
