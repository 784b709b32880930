"""The Gram route: factor ZᵀZ, and measure again, against Z itself, whatever squaring has blurred."""

from dataclasses import replace

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.implicit import Implicit, View
from svdfit.linalg.moments import GramFailure, Moments
from svdfit.linalg.rank_rule import relative_noise
from svdfit.linalg.root import TWO_STEPS, Root
from svdfit.sources.matrices import EPS, Array, beside, inner, is_sparse, squares, times, to_host

_TRUSTED_PIVOT = 1e-10  # a squared pivot this far below the squares it came from still has six digits
_UNPIVOTED = 1e4  # up to this amplification, every pivot is trusted in any order
_MOST_ERROR = 1e-2
_MOST_PASSES = 8


def gram_root(matrix: Implicit, moments: Moments) -> tuple[Root, int]:
    """The root, and how many columns were measured again.

    A pivoted Cholesky factorization takes the columns that the Gram matrix resolves. For the others, one pass forms
    what is left of them, E = Z_weak − Z_basis C, and EᵀE resolves five more digits. That repeats until each column
    is in the basis or nothing but rounding is left of it.
    """
    d, unit = matrix.n_columns, small.reciprocal(moments.magnitudes)
    if (root := _without_pivots(moments, unit)) is not None:
        return root, 0
    rows, order = small.pivoted_cholesky(moments.gram_in(unit), _TRUSTED_PIVOT)
    rank = len(rows)
    inverse = small.invert_upper(rows[:, :rank])
    error = EPS * small.norm_estimate(inverse) ** 2
    weak = rank + np.flatnonzero(unit[order[rank:]]) if rank < d else order[:0]  # positions in `order`
    remeasured, noise = len(weak), relative_noise(EPS, d, d)
    for _ in range(_MOST_PASSES):
        if not weak.size or error > _MOST_ERROR:
            break
        relations = small.solve_upper(rows[:, :rank], rows[:, weak])
        overlap, left = _what_is_left(matrix, order[:rank], order[weak], relations, unit)
        inside = small.solve_upper(rows[:, :rank], overlap, transposed=True)
        rows[:, weak] += inside
        doubt = EPS * left.diagonal() + 4 * error * squares(inside, 0)
        left = left - inside.T @ inside
        doubt = np.maximum(doubt, -2 * left.diagonal())  # a negative square shows that long sums have lost more
        real = left.diagonal() + doubt > noise**2 * (1 + squares(relations, 0))
        if not real.any():
            weak = weak[real]
            break
        weak, left, doubt = weak[real], left[np.ix_(real, real)], doubt[real].max()
        resolved = max(_TRUSTED_PIVOT * left.diagonal().max(), 1e4 * doubt, noise**2 / 2)
        new_rows, pivots = small.pivoted_cholesky(left, resolved)
        moved = np.concatenate([np.arange(rank), weak[pivots], np.setdiff1d(np.arange(rank, d), weak)])
        rows = np.vstack([rows[:, moved], np.pad(new_rows, ((0, 0), (rank, d - rank - len(weak))))])
        order, weak = order[moved], np.arange(len(rows), rank + len(weak))
        error += doubt * small.norm_estimate(small.invert_upper(new_rows[:, : len(new_rows)])) ** 2
        rank = len(rows)
    if weak.size or error > _MOST_ERROR:
        raise GramFailure("The Gram matrix does not resolve these columns. Use method='auto' or 'qr'.")
    root = Root.of_rows(rows * moments.magnitudes[order], order, moments.cross)
    if rank == len(inverse):
        root = root.revised(unit_inverse=inverse * small.lengths(rows[:, :rank])[:, None])
    return _with_errors(root, moments, error), remeasured


def _without_pivots(moments: Moments, unit: Array) -> Root | None:
    """Columns that are clearly independent need no reordering, and later passes then need not gather them."""
    triangle = small.cholesky(moments.gram_in(unit), overwrite=True)
    if triangle is None or triangle.diagonal().min() < 1 / _UNPIVOTED:
        return None
    triangle *= moments.magnitudes
    root = Root.of_rows(triangle, np.arange(len(unit)), moments.cross)
    error = EPS * (root.amplification / (root.lengths * unit).min()) ** 2
    return _with_errors(root, moments, error).revised(gram=moments.gram) if root.amplification < _UNPIVOTED else None


def _with_pivots(root: Root) -> Root:
    """A product with the triangle's inverse keeps its digits only if the strong columns come first."""
    if root.gram is None or root.amplification < TWO_STEPS:
        return root
    rows, order = small.pivoted_cholesky(root.gram / root.lengths / root.lengths[:, None], 0.0)
    return Root.of_rows(rows * root.lengths[order], order, root.triangle.T @ root.qty)


def _with_errors(root: Root, moments: Moments, error: float) -> Root:
    total = moments.y_lengths**2
    unexplained = np.maximum(total - squares(root.qty, 0), EPS * total)
    cancellation = (total / np.maximum(unexplained, 1e-300)).max(initial=1)
    return root.revised(leftover=np.sqrt(unexplained), error=error, leftover_error=error * cancellation)


def _what_is_left(matrix: Implicit, basis: Array, weak: Array, relations: Array, unit: Array) -> tuple[Array, Array]:
    """Z_basisᵀE and EᵀE, with the columns of Z multiplied by `unit`."""
    combination = np.zeros((matrix.n_columns, len(weak)))
    combination[basis], combination[weak, np.arange(len(weak))] = -relations * unit[basis, None], unit[weak]
    on_basis = combination[basis]

    def measure(view: View) -> tuple[Array, Array, Array, float]:
        if len(weak) < 64 or is_sparse(view.x):  # gathering columns would cost more than it saves
            left = view.times(combination)
            overlap = view.inner(left)[basis]
        else:
            strong = view.columns(basis)
            left = strong.times(on_basis)
            left += view.columns(weak).dense() * beside(unit[weak], left)
            overlap = strong.inner(left)
        level = view.level()
        return overlap, inner(left, left), inner(left, level), squares(level, 0)[0]

    overlap, left, total, weight = matrix.reduce(measure, width=len(weak))
    # The means were summed with rounding, which would pass for a direction of its own.
    return overlap * unit[basis, None], left - total @ total.T / weight if weight else left


def sharpened(matrix: Implicit, root: Root, tolerance: float) -> Root:
    """`root` with errors within `tolerance`, or as small as Householder QR would leave them."""
    if root.error > tolerance and root.rank:
        return polished(matrix, root)
    if root.leftover_error > tolerance and root.qty.shape[1]:
        coef = root.in_column_order(small.solve_upper(root.triangle, root.qty))
        gradient, residual_squares = residual_sums(matrix, coef)
        missed = small.solve_upper(root.triangle, gradient[root.basis], transposed=True)
        return _with_targets(root, root.qty, missed, residual_squares)
    return root


def residual_sums(matrix: Implicit, coef: Array) -> tuple[Array, Array]:
    """Zᵀr and the sums of squares of r = y − Z coef."""

    def sums(view: View) -> tuple[Array, Array]:
        residual = view.y - to_host(view.times(coef))
        return view.inner(residual), squares(residual, 0)

    return matrix.reduce(sums, width=coef.shape[1])


def polished(matrix: Implicit, root: Root) -> Root:
    """CholeskyQR2: Z R⁻¹ is nearly orthonormal, so its Gram matrix loses nothing."""
    root = _with_pivots(root)
    basis, inverse, qty = root.basis, root.inverse, root.qty

    def sums(view: View) -> tuple[Array, Array, Array]:
        q = view.columns(basis).times(inverse, upper=True)
        thin = np.hstack([view.level(), view.y - to_host(times(q, qty)) if qty.size else view.y])
        return inner(q, q), inner(q, thin), squares(thin, 0)

    gram, cross, thin_squares = matrix.reduce(sums, width=root.rank)
    mean = cross[:, 0] / (thin_squares[0] or 1)
    gram, cross, residual_squares = gram - np.outer(mean, cross[:, 0]), cross[:, 1:], thin_squares[1:]
    correction = small.cholesky(gram)
    if correction is None or correction.diagonal().min() < 0.25:
        raise GramFailure("A second Gram pass does not agree with the first. Use method='auto' or 'qr'.")
    polished_from = inverse, small.invert_upper(correction), mean
    better = replace(
        root, triangle=small.product_of_triangles(correction, root.triangle), error=EPS, polished_from=polished_from
    )
    return _with_targets(better, correction @ qty, polished_from[1].T @ cross, residual_squares)


def _with_targets(root: Root, qty: Array, missed: Array, residual_squares: Array) -> Root:
    leftover = np.sqrt(np.maximum(residual_squares - squares(missed, 0), 0))
    return root.revised(qty=qty + missed, leftover=leftover, leftover_error=EPS)
