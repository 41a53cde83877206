"""Random numbers inside kernels. Each chain owns one 64-bit state, so threads cannot change a result."""

import math

import numpy as np

from tightfit._kernels.jit import helper
from tightfit._utils.arrays import Ints

# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)
_SHIFTS = (np.uint64(30), np.uint64(27), np.uint64(31))

_HALF_WORD = np.uint64(32)
_BEYOND_MANTISSA = np.uint64(12)  # leaves 52 bits, to which a half can be added exactly


def seeds(rng: np.random.Generator, count: int) -> Ints:
    """A state for each of `count` chains."""
    return rng.integers(0, 2**64, count, dtype=np.uint64)


@helper
def bits(states: Ints, chain: int) -> np.uint64:
    """The chain's next 64 bits."""
    z = states[chain] + _INCREMENT
    states[chain] = z
    z = (z ^ (z >> _SHIFTS[0])) * _FIRST_MULTIPLIER
    z = (z ^ (z >> _SHIFTS[1])) * _SECOND_MULTIPLIER
    return z ^ (z >> _SHIFTS[2])


@helper
def uniform(states: Ints, chain: int) -> float:
    """Uniform on (0, 1), never either end."""
    return (float(np.int64(bits(states, chain) >> _BEYOND_MANTISSA)) + 0.5) * 2.0**-52


@helper
def normal_pair(states: Ints, chain: int) -> tuple[float, float]:
    """Two independent standard normals, by the polar method (Marsaglia and Bray, 1964)."""
    while True:
        word = bits(states, chain)
        first = (float(np.int32(word >> _HALF_WORD)) + 0.5) * 2.0**-31
        second = (float(np.int32(word)) + 0.5) * 2.0**-31
        square = first * first + second * second
        if square < 1:
            factor = math.sqrt(-2 * math.log(square) / square)
            return first * factor, second * factor
