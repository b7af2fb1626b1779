"""Logarithms, powers and random draws in plain arithmetic, so that loops over them vectorise."""

import math

import numpy as np
from numpy import float32, int32, uint64

from .jit import inline
from .vectors import bits_of, float_of

LN2 = math.log(2)
_ROOT_HALF_BITS = int(float32(math.sqrt(0.5)).view(int32))


@inline
def log2(value: float32) -> float32:
    """Return the base-2 logarithm of a positive normal float, to single precision."""
    bits = bits_of(value)
    exponent = int32(int32(bits - _ROOT_HALF_BITS) >> 23)
    mantissa = float_of(int32(bits - (exponent << 23)))
    ratio = (mantissa - float32(1)) / (mantissa + float32(1))
    square = ratio * ratio
    series = float32(2 / 7 / LN2) + square * float32(2 / 9 / LN2)
    series = float32(2 / 5 / LN2) + square * series
    series = float32(2 / 3 / LN2) + square * series
    return float32(exponent) + ratio * (float32(2 / LN2) + square * series)


@inline
def exp2(value: float32) -> float32:
    """Return 2 to a power from -126 to 127, to single precision."""
    whole = np.floor(value + float32(0.5))
    rest = (value - whole) * float32(LN2)
    series = float32(1 / 120) + rest * float32(1 / 720)
    series = float32(1 / 24) + rest * series
    series = float32(1 / 6) + rest * series
    series = float32(1 / 2) + rest * series
    series = float32(1) + rest * (float32(1) + rest * series)
    return series * float_of(int32((int32(whole) + 127) << 23))


@inline
def uniform(key: uint64, item: int) -> float32:
    """Draw from [0, 1) by SplitMix64, from the key and the item's number alone."""
    state = key + uint64(item) * uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> uint64(27))) * uint64(0x94D049BB133111EB)
    return float32(int32(state >> uint64(40))) * float32(2.0**-24)
