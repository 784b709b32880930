"""The first pass: means, Zᵀy, and the Gram matrix or its diagonal. Bad cells show in these sums."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svdfit.errors import NotFiniteError, SvdfitError
from svdfit.linalg.implicit import Implicit, View
from svdfit.linalg.totals import Totals
from svdfit.sources import Block, Source
from svdfit.sources.matrices import (
    Array,
    as_float,
    find_not_finite,
    inner,
    is_sparse,
    namespace,
    scaled,
    shifted,
    squares,
    take,
    to_host,
)

SQUARES_RANGE = 1e200  # sums of squares within this factor of 1 leave room for the products that follow


class GramFailure(SvdfitError):
    """Squaring the data cannot give an accurate answer. The planner then takes a route that does not square."""


@dataclass(frozen=True)
class Moments:
    gram: Array  # ZᵀZ, or only its diagonal
    magnitudes: Array  # column lengths as multiplied, before the offset came off; rounding errors scale with these
    cross: Array  # Zᵀy
    y_lengths: Array

    def gram_in(self, units: Array) -> Array:
        """A new Gram matrix, of the columns times `units`."""
        gram = self.gram * units
        gram *= units[:, None] if gram.ndim == 2 else units
        return gram

    def rescaled(self, scale: Array | None) -> Moments:
        if scale is None:
            return self
        return Moments(self.gram_in(scale), self.magnitudes * scale, self.cross * scale[:, None], self.y_lengths)


def first_pass(source: Source, centred: bool, *, gram: bool) -> tuple[Totals, Moments]:
    d, t = source.n_columns, source.n_targets
    shift, y_shift = _guess_means(source) if centred else (np.zeros(d), np.zeros(t))
    for _ in range(2):
        totals, moments, y_magnitudes = _shifted_pass(source, centred, gram, shift, y_shift)
        # A sample that misjudged a mean shows as cancellation here.
        poor = moments.magnitudes > 8 * totals.lengths
        if not (centred and (poor.any() or (y_magnitudes > 8 * totals.y_lengths).any())):
            break
        shift, y_shift = np.where(poor, totals.mean, shift), totals.y_mean
    return totals, moments


def moments_of(matrix: Implicit) -> Moments:
    """The Gram matrix of an implicit matrix that has no targets, and whose `v`, if any, is all ones."""
    like = matrix.view(matrix.source.sample(1))
    raw, beside_ones, thin_squares, _, _ = _sums(matrix, gram=True, ones=like.v is not None)
    magnitudes = np.sqrt(raw.diagonal())
    if like.v is not None:
        half = beside_ones[:, 0] - thin_squares[0] / 2
        raw -= half
        raw -= half[:, None]
        magnitudes = np.hypot(magnitudes, np.sqrt(thin_squares[0]))
    return Moments(raw, magnitudes, np.empty((len(raw), 0)), np.empty(0)).rescaled(like.scale)


def _shifted_pass(
    source: Source, centred: bool, gram: bool, shift: Array, y_shift: Array
) -> tuple[Totals, Moments, Array]:
    x_shift = shift if shift.any() else None

    def view(block: Block) -> View:
        root = None if block.w is None else np.sqrt(block.w)[:, None]
        return View(shifted(block.x, x_shift), scaled(block.y - y_shift if centred else block.y, root), root)

    if x_shift is None and source.n_used is None:
        source = source.roomy(2 if gram else 8)
    raw, cross, thin_squares, thin_sums, count = _sums(Implicit(source, view, source.n_columns), gram, ones=True)
    weight = thin_squares[0]
    if not count:
        raise SvdfitError("No row has a weight above 0.")
    magnitudes, y_magnitudes = np.sqrt(raw.diagonal() if gram else raw), np.sqrt(thin_squares[1:])
    if centred:
        offset, y_offset = cross[:, 0] / weight, thin_sums[1:] / weight
        root_mean = np.sqrt(weight) * offset
        raw -= root_mean * (root_mean[:, None] if gram else root_mean)
        lengths = np.sqrt(np.maximum(raw.diagonal() if gram else raw, 0))
        y_lengths = np.sqrt(np.maximum(thin_squares[1:] - thin_sums[1:] * y_offset, 0))
        cross = cross[:, 1:] - cross[:, :1] * y_offset
    else:
        offset, y_offset, lengths, y_lengths, cross = shift, y_shift, magnitudes, y_magnitudes, cross[:, 1:]
    totals = Totals(centred, count, weight, shift, offset, y_shift, y_offset, lengths, y_lengths)
    return totals, Moments(raw, magnitudes, cross, y_lengths), y_magnitudes


def _sums(matrix: Implicit, gram: bool, ones: bool) -> tuple[Array, Array, Array, Array, int]:
    """With B = diag(row_scale) x and the thin columns T = [row_scale u, y]: BᵀB, BᵀT, diag(TᵀT), T₀ᵀT, and rows."""

    def sums(view: View) -> tuple[Array, Array, Array, Array, int]:
        x, n = scaled(view.x, view.row_scale), len(view.y)
        thin = np.empty((1 + view.y.shape[1], n))
        thin[0], thin[1:] = 1.0 if view.u is None else view.u[:, 0], view.y.T
        if view.row_scale is not None:
            thin[0] *= view.row_scale[:, 0]
        raw, thin_squares = inner(x, x) if gram else squares(x, 0), squares(thin, 1)
        if not (raw.trace() if gram else raw.sum()) + thin_squares.sum() < SQUARES_RANGE:
            require_finite(view.x, view.y)
            raise GramFailure("The entries are too large to square. Rescale the data, or use method='qr'.")
        cross = inner(x, thin.T) if ones else np.zeros((x.shape[1], 1))
        count = n if view.row_scale is None else int(np.count_nonzero(view.row_scale))
        return raw, cross, thin_squares, thin @ thin[0], count

    found = matrix.reduce(sums, width=matrix.n_columns if gram and matrix.source.density is None else 1)
    diagonal = found[0].diagonal() if gram else found[0]
    if diagonal.min() < 1 / SQUARES_RANGE or found[2][1:].min(initial=1) < 1 / SQUARES_RANGE:
        _refuse_underflow(matrix, np.flatnonzero(diagonal < 1 / SQUARES_RANGE), found[2][1:] < 1 / SQUARES_RANGE)
    return found


def require_finite(*matrices: Array) -> None:
    """The caller that knows the columns' names finds the cell."""
    if any(len(find_not_finite(matrix)[0]) for matrix in matrices):
        raise NotFiniteError("The data hold a missing or infinite cell.")


def _refuse_underflow(matrix: Implicit, columns: Array, targets: Array) -> None:
    def any_entry(view: View) -> bool:
        x = scaled(take(view.x, columns, 1), view.row_scale)
        return bool(x.count_nonzero() if is_sparse(x) else namespace(x).any(x != 0)) or bool(view.y[:, targets].any())

    if matrix.reduce(any_entry):
        raise GramFailure("The entries are too small to square. Rescale the data, or use method='qr'.")


def _guess_means(source: Source) -> tuple[Array, Array]:
    """Shifts from a sample: the mean for columns where it dwarfs the spread, and 0 for the others."""
    sample = source.sample(max(32, min(256, 2**14 // source.n_columns)))
    x, n, w = as_float(sample.x), len(sample.y), sample.w
    even = w is None or 8 * w.min() >= w.max()
    share = np.full((n, 1), 1 / n) if w is None or even else w[:, None] / w.sum()
    mean = inner(x, share)[:, 0]
    mean_square = squares(x, 0) / n if even else squares(scaled(x, np.sqrt(share)), 0)
    large = mean * mean > 0.8 * mean_square
    shift = np.zeros(len(mean))
    if large.any():
        rows = to_host(x[: min(n, 16), :])
        shift = np.where(large, snapped(mean, rows[0]), 0)
        if sample.w is None and (rows == np.rint(rows)).all():
            shift = np.rint(shift)  # whole numbers stay whole, and their Gram product exact
    return shift, snapped(share[:, 0] @ sample.y, sample.y[0])


def snapped(mean: Array, row: Array) -> Array:
    """A constant column gets exactly its value, so that nothing at all is left of it."""
    return np.where(np.abs(mean - row) <= 1e-13 * np.abs(mean), row, mean)
