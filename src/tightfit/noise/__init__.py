"""What users state about the errors q = y − X x. Each model makes its `Likelihood`, which all other code uses."""

from tightfit.noise.ball import UniformBall
from tightfit.noise.base import Noise, checked_noise
from tightfit.noise.bounded import Bounded, Rounded, Uniform
from tightfit.noise.datasheet import Datasheet
from tightfit.noise.density import Density
from tightfit.noise.gaussian import Gaussian
from tightfit.noise.learned import Learned
from tightfit.noise.plain import noise_from_plain, noise_to_plain
from tightfit.noise.shared import Shared

DEFAULT_NOISE = Learned()

__all__ = [
    "DEFAULT_NOISE",
    "Bounded",
    "Datasheet",
    "Density",
    "Gaussian",
    "Learned",
    "Noise",
    "Rounded",
    "Shared",
    "Uniform",
    "UniformBall",
    "checked_noise",
    "noise_from_plain",
    "noise_to_plain",
]
