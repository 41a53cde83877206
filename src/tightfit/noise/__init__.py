"""What is known about the errors q = y − X x. Each size is a number, or one value for each row."""

from tightfit.noise.base import Noise
from tightfit.noise.bounded import Bounded, Rounded, Uniform
from tightfit.noise.elliptical import Gaussian, UniformBall
from tightfit.noise.shaped import Density, Learned

DEFAULT_NOISE = Learned()

__all__ = [
    "DEFAULT_NOISE",
    "Bounded",
    "Density",
    "Gaussian",
    "Learned",
    "Noise",
    "Rounded",
    "Uniform",
    "UniformBall",
]
