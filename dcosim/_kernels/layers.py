"""What a transformer does between its matrix products. Each kernel works in place on float32."""

import math

import numpy as np
from numpy import float32

from .._types import Array
from .jit import inline, kernel, summing_kernel
from .vectors import LN2, exp2


@inline
def _decay(value: float32) -> float32:
    """Return exp(-value), for a value of 0 or more; never so small as to be slow to multiply."""
    return exp2(max(value * float32(-1 / LN2), float32(-60)))


@kernel
def add_and_gelu(rows: Array, bias: Array) -> None:
    """Add the bias, then apply GELU, with erfc from Abramowitz and Stegun, 7.1.26."""
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(row)):
            value = row[j] + bias[j]
            size = abs(value) * float32(math.sqrt(0.5))
            t = float32(1) / (float32(1) + float32(0.3275911) * size)
            series = float32(-1.453152027) + t * float32(1.061405429)
            series = float32(1.421413741) + t * series
            series = float32(-0.284496736) + t * series
            erfc = t * (float32(0.254829592) + t * series) * _decay(size * size)
            row[j] = max(value, float32(0)) - float32(0.5) * abs(value) * erfc


@summing_kernel
def layer_norm(rows: Array, scale: Array, shift: Array, epsilon: float) -> None:
    """Give each row mean 0 and variance 1, then scale and shift it."""
    width = rows.shape[1]
    for i in range(len(rows)):
        row, total, squares = rows[i], float32(0), float32(0)
        for j in range(width):
            total += row[j]
        mean = total / float32(width)
        for j in range(width):
            squares += (row[j] - mean) * (row[j] - mean)
        factor = float32(1 / np.sqrt(squares / width + epsilon))
        for j in range(width):
            row[j] = (row[j] - mean) * factor * scale[j] + shift[j]


@summing_kernel
def softmax(rows: Array, peaks: Array) -> None:
    """Apply softmax to each row, given its largest value."""
    for i in range(len(rows)):
        row, peak, total = rows[i], peaks[i], float32(0)
        for j in range(len(row)):
            row[j] = _decay(peak - row[j])
            total += row[j]
        factor = float32(1) / total
        for j in range(len(row)):
            row[j] *= factor
