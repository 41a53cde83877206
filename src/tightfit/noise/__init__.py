"""What is known about the errors q = y − X x. Each size is a number, or one value for each row."""

from tightfit.noise.base import Noise
from tightfit.noise.bounded import Bounded, Rounded, Uniform

__all__ = ["Bounded", "Noise", "Rounded", "Uniform"]
