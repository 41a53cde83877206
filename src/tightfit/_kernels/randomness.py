"""Random numbers inside kernels. Each chain owns one 64-bit state, so threads cannot change a result."""

import math

import numpy as np

from tightfit._kernels.jit import helper
from tightfit._utils.arrays import Ints


def seeds(rng: np.random.Generator, count: int) -> Ints:
    """A state for each of `count` chains."""
    return rng.integers(0, 2**64, count, dtype=np.uint64)


@helper
def bits(states: Ints, chain: int) -> np.uint64:
    """The chain's next 64 bits (SplitMix64: Steele, Lea and Flood, 2014)."""
    z = states[chain] + np.uint64(0x9E3779B97F4A7C15)
    states[chain] = z
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@helper
def uniform(states: Ints, chain: int) -> float:
    """Uniform on (0, 1), never either end."""
    return (float(np.int64(bits(states, chain) >> np.uint64(12))) + 0.5) * 2.0**-52


@helper
def normal_pair(states: Ints, chain: int) -> tuple[float, float]:
    """Two independent standard normals, by the polar method."""
    while True:
        z = bits(states, chain)
        a = (float(np.int32(z >> np.uint64(32))) + 0.5) * 2.0**-31
        b = (float(np.int32(z)) + 0.5) * 2.0**-31
        square = a * a + b * b
        if square < 1:
            factor = math.sqrt(-2 * math.log(square) / square)
            return a * factor, b * factor
