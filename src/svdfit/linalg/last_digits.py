"""Refinement with residuals in double-double arithmetic, which recovers the exact solution for the stored numbers."""

from collections.abc import Callable

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.columns import Columns
from svdfit.linalg.double_double import Pair, add, product, slices, two_product, two_sum
from svdfit.linalg.refine import Inverse, norm_after
from svdfit.linalg.solution import Solution
from svdfit.linalg.spectrum import TallSpectrum
from svdfit.linalg.stiff import STIFF, HiddenRank
from svdfit.linalg.totals import Totals
from svdfit.sources import Block, Source
from svdfit.sources.matrices import EPS, Array, as_float, to_host

_CHEAP_CELLS = 250_000  # refining this many takes a few milliseconds
_MOST_STEPS = 10
_SLAB_ROWS = 4096


def is_cheap(columns: Columns, coef: Array) -> bool:
    return columns.totals.count * coef.size <= _CHEAP_CELLS and columns.source.in_memory


def digits_at_risk(columns: Columns, spectrum: TallSpectrum, coef: Array, alpha: Array) -> bool:
    """Whether the refinement is worth its cost."""
    totals, root = columns.totals, spectrum.root
    # Rounding in heavy rows can outweigh all that light rows say, whatever the conditioning of the rows as such.
    if columns.weight_spread > STIFF:
        leaks = columns.summarized and small.spread(root.lengths) > small.GRADED  # no true residual corrects a summary
        return is_cheap(columns, coef) or leaks or root.amplification > 1e5
    if alpha.any() or not is_cheap(columns, coef) or columns.source.density:
        return False
    # The factor by which rounding may grow unchecked: less where the cure is all but free.
    bearable = 4 if 16 * totals.count * coef.size < _CHEAP_CELLS else 1e3
    cancelled = np.abs(totals.mean) @ np.abs(coef) > bearable * np.abs(totals.intercept(coef))
    return root.amplification >= bearable or bool(cancelled.any())


def to_last_digit(columns: Columns, spectrum: TallSpectrum, solution: Solution, alpha: Array) -> Solution:
    """`solution` is in the columns' own units, and so is the result."""
    inverse, scale = spectrum.inverse(alpha), np.reshape(1.0 if columns.scale is None else columns.scale, (-1, 1))
    in_own_units = inverse._replace(apply=lambda gradient: scale * inverse.apply(scale * gradient))
    coef, intercept, residual_norm, history = _refined(
        columns.source, columns.totals, solution.coef, in_own_units, alpha / scale**2
    )
    if not (np.isfinite(residual_norm).all() and np.isfinite(coef).all()):
        return solution
    if columns.weight_spread > STIFF and history[-1] > max(1e-6 / inverse.amplification, 1e-3 * EPS):
        raise HiddenRank.by(columns.weight_spread)
    reason = f"{solution.reason}; refined in double-double arithmetic"
    return Solution(coef, residual_norm, solution.method, reason, solution.history + history, True, intercept)


def _refined(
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
        unknowns = add(unknowns, np.vstack([rise - totals.offset @ step, step]))
        gained = np.abs((gradient * step).sum(axis=0))
        reach = small.lengths(totals.lengths[:, None] * unknowns[0][1:])
        history.append(float((np.sqrt(gained) / np.maximum(reach, 1e-300)).max()))
        # The margin serves small coefficients, and an intercept that is a difference of large terms.
        if history[-1] * inverse.contraction * inverse.amplification < 1e-6 * EPS:
            break
        if len(history) > 1 and not history[-1] < history[-2] / 2:
            break
    intercept = unknowns
    if totals.shift.any():
        intercept = product(slices(np.concatenate([[1.0], -totals.shift])[None, :], 0.0), unknowns)
    residual_norm = norm_after(step, residual_squares - rise * total, cross, gradient, penalty)
    return unknowns[0][1:] * unit, (intercept[0][0] + intercept[1][0]) * unit, residual_norm * unit, tuple(history)


def _summarizer(shift: Array, unknowns: Pair) -> Callable[[Block], tuple[Pair, Array]]:
    def of_slab(block: Block) -> tuple[Pair, Array]:
        x = to_host(as_float(block.x))
        high, low = two_sum(x, -shift) if shift.any() else (x, None)
        design = np.ones((len(x), x.shape[1] + 1))
        design[:, 1:] = high
        sliced = slices(design, 0.0 if low is None else np.hstack([np.zeros((len(x), 1)), low]))
        fitted = product(sliced, unknowns)
        residual = add(two_sum(block.y, -fitted[0]), -fitted[1])
        weighted = residual
        if block.w is not None:
            weighted = add(two_product(block.w[:, None], residual[0]), block.w[:, None] * residual[1])
        return product(sliced, weighted, transposed=True), (weighted[0] * residual[0]).sum(axis=0)

    def of_block(block: Block) -> tuple[Pair, Array]:
        n = len(block.y)
        found = of_slab(block.part(slice(min(n, _SLAB_ROWS))))
        for start in range(_SLAB_ROWS, n, _SLAB_ROWS):
            found = _merge(found, of_slab(block.part(slice(start, min(n, start + _SLAB_ROWS)))))
        return found

    return of_block


def _merge(a: tuple[Pair, Array], b: tuple[Pair, Array]) -> tuple[Pair, Array]:
    return add(add(a[0], b[0][0]), b[0][1]), a[1] + b[1]
