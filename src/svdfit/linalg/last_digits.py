"""Refinement with residuals in double-double arithmetic, which recovers the exact solution for the stored numbers.

Products stay in BLAS: both factors are cut into slices with so few bits that their leading products are exact.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.refine import Inverse, norm_after
from svdfit.linalg.totals import Totals
from svdfit.sources import Block, Source
from svdfit.sources.matrices import EPS, Array, as_float, to_host

Pair: TypeAlias = tuple[Array, Array]  # a value, and what rounding took from it

_MOST_STEPS = 10
_SLAB_ROWS = 4096


def to_last_digit(
    source: Source, totals: Totals, coef: Array, inverse: Inverse, penalty: Array
) -> tuple[Array, Array, Array, tuple[float, ...]]:
    """Coefficients, intercepts, residual norms and history. The first unknown is the fit's level at the shift."""
    unit = np.ldexp(1.0, np.frexp(totals.y_lengths)[1])  # with targets of length 1, no product overflows
    source = source.map(lambda block: block._replace(y=block.y / unit))
    level = totals.y_mean - totals.offset @ coef
    unknowns: Pair = np.vstack([level, coef]) / unit, np.zeros((len(coef) + 1, coef.shape[1]))
    history: list[float] = []
    while len(history) < _MOST_STEPS:
        (high, low), residual_squares = source.reduce(_summarizer(totals.shift, unknowns), _merge)
        total, gradient = high[0] + low[0], high[1:] + low[1:]
        cross = gradient - totals.offset[:, None] * total
        gradient = cross - penalty * unknowns[0][1:] - penalty * unknowns[1][1:]
        step = inverse.apply(gradient)
        rise = total / totals.weight * totals.centred
        unknowns = _add(unknowns, np.vstack([rise - totals.offset @ step, step]))
        gained = np.abs((gradient * step).sum(axis=0))
        reach = small.lengths(totals.lengths[:, None] * unknowns[0][1:])
        history.append(float((np.sqrt(gained) / np.maximum(reach, 1e-300)).max()))
        # The margin serves small coefficients, and an intercept that is a difference of large terms.
        if history[-1] * inverse.contraction * inverse.amplification < 1e-6 * EPS:
            break
        if len(history) > 1 and not history[-1] < history[-2] / 2:
            break
    intercept = _product(_slices(np.concatenate([[1.0], -totals.shift])[None, :], 0.0), unknowns)
    residual_norm = norm_after(step, residual_squares - rise * total, cross, gradient, penalty)
    return unknowns[0][1:] * unit, (intercept[0] + intercept[1])[0] * unit, residual_norm * unit, tuple(history)


def _summarizer(shift: Array, unknowns: Pair) -> Callable[[Block], tuple[Pair, Array]]:
    def of_slab(block: Block) -> tuple[Pair, Array]:
        x = to_host(as_float(block.x))
        high, low = _two_sum(x, -shift) if shift.any() else (x, None)
        design = np.ones((len(x), x.shape[1] + 1))
        design[:, 1:] = high
        sliced = _slices(design, 0.0 if low is None else np.hstack([np.zeros((len(x), 1)), low]))
        fitted = _product(sliced, unknowns)
        residual = _add(_two_sum(block.y, -fitted[0]), -fitted[1])
        weighted = residual
        if block.w is not None:
            weighted = _add(_two_product(block.w[:, None], residual[0]), block.w[:, None] * residual[1])
        return _product(sliced, weighted, transposed=True), (weighted[0] * residual[0]).sum(axis=0)

    def of_block(block: Block) -> tuple[Pair, Array]:
        n = len(block.y)
        found = of_slab(block.part(slice(min(n, _SLAB_ROWS))))
        for start in range(_SLAB_ROWS, n, _SLAB_ROWS):
            found = _merge(found, of_slab(block.part(slice(start, min(n, start + _SLAB_ROWS)))))
        return found

    return of_block


def _merge(a: tuple[Pair, Array], b: tuple[Pair, Array]) -> tuple[Pair, Array]:
    return _add(_add(a[0], b[0][0]), b[0][1]), a[1] + b[1]


def _slices(a: Array, low: Array | float, bits: int | None = None) -> tuple[Array, Array, Array, Array, int]:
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


def _product(sliced: tuple[Array, Array, Array, Array, int], right: Pair, *, transposed: bool = False) -> Pair:
    a1, a2, a3, unit, bits = sliced
    before, after = (1.0, unit[:, None]) if transposed else (unit[:, None], 1.0)
    if transposed:
        a1, a2, a3 = a1.T, a2.T, a3.T
    b1, b2, b3, right_unit, _ = _slices(right[0] * before, right[1] * before, bits)
    high, low = _two_sum(a1 @ b1, a1 @ b2 + a2 @ b1)
    low += a1 @ b3 + a2 @ (b2 + b3) + a3 @ (b1 + b2 + b3)
    return high * (after * right_unit), low * (after * right_unit)


def _two_sum(a: Array, b: Array) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _add(pair: Pair, value: Array) -> Pair:
    high, low = _two_sum(pair[0], value)
    return _two_sum(high, low + pair[1])


def _two_product(a: Array, b: Array) -> Pair:
    (a1, a2), (b1, b2), product = _halves(a), _halves(b), a * b
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def _halves(a: Array) -> Pair:
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high
