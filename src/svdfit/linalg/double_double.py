"""Arithmetic on pairs of float64, which hold about 32 digits.

Products stay in BLAS: both factors are cut into slices with so few bits that their leading products are exact.
"""

from typing import TypeAlias

import numpy as np

from svdfit.sources.matrices import Array

Pair: TypeAlias = tuple[Array, Array]  # a value, and what rounding took from it


def slices(a: Array, low: Array | float, bits: int | None = None) -> tuple[Array, Array, Array, Array, int]:
    """a + low = (first + second + rest) * unit, where `first` and `second` hold `bits` bits on a common grid."""
    bits = bits or (52 - max(a.shape).bit_length()) // 2
    unit = np.ldexp(1.0, np.frexp(np.abs(a).max(axis=0))[1])
    rest = a / unit
    coarse, fine = 1.5 * 2.0 ** (52 - bits), 1.5 * 2.0 ** (52 - 2 * bits)
    first = (rest + coarse) - coarse
    rest -= first
    second = (rest + fine) - fine
    rest -= second
    return first, second, rest + low / unit, unit, bits


def product(sliced: tuple[Array, Array, Array, Array, int], right: Pair, *, transposed: bool = False) -> Pair:
    a1, a2, a3, unit, bits = sliced
    before, after = (1.0, unit[:, None]) if transposed else (unit[:, None], 1.0)
    if transposed:
        a1, a2, a3 = a1.T, a2.T, a3.T
    b1, b2, b3, right_unit, _ = slices(right[0] * before, right[1] * before, bits)
    high, low = two_sum(a1 @ b1, a1 @ b2 + a2 @ b1)
    low += a1 @ b3 + a2 @ (b2 + b3) + a3 @ (b1 + b2 + b3)
    return high * (after * right_unit), low * (after * right_unit)


def two_sum(a: Array, b: Array) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def add(pair: Pair, value: Array) -> Pair:
    high, low = two_sum(pair[0], value)
    return two_sum(high, low + pair[1])


def two_product(a: Array, b: Array) -> Pair:
    (a1, a2), (b1, b2), rounded = _halves(a), _halves(b), a * b
    return rounded, ((a1 * b1 - rounded) + a1 * b2 + a2 * b1) + a2 * b2


def _halves(a: Array) -> Pair:
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high
