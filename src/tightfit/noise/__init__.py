"""What is known about the errors q = y − X x. Each size is a number, one value a row, or a column's name."""

from tightfit.noise.base import Noise, checked_noise
from tightfit.noise.bounded import Bounded, Rounded, Uniform
from tightfit.noise.datasheet import Datasheet
from tightfit.noise.elliptical import Gaussian, UniformBall
from tightfit.noise.shaped import Density, Learned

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
    "Uniform",
    "UniformBall",
    "checked_noise",
]
