"""The one-pass route: each block is reduced to a small factor, and factors merge by Householder QR.

Nothing is squared without a check, so the result is as accurate as a QR of the whole. It serves data that are
costly or impossible to replay, and is the last resort for the rest.
"""

from __future__ import annotations

import functools
import threading
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from svdfit.errors import SvdfitError
from svdfit.linalg import small
from svdfit.linalg.gram import gram_root, sharpened
from svdfit.linalg.moments import GramFailure, first_pass, require_finite, snapped
from svdfit.linalg.rank_rule import apply_rule, root_of_matrix
from svdfit.linalg.root import FULL_ACCURACY, Root
from svdfit.linalg.totals import Totals
from svdfit.sources import ArraySource, Block
from svdfit.sources.base import even_slices
from svdfit.sources.matrices import EPS, Array, to_host

_ROWS_PER_COLUMN = 4  # from here up, a checked Gram matrix is the quick way to a slab's factor


@dataclass(frozen=True)
class Summary:
    """For some Q with orthonormal columns, Z = Q factor and y = Q qty + (a part of length `leftover`)."""

    totals: Totals
    factor: Array
    qty: Array
    leftover: Array
    weight_range: Array | None = None  # the smallest and the largest, if there are weights

    def root(self, noise: Array, scale: Array | None) -> Root:
        factor, qty, leftover = _triangular(np.hstack([self.factor, self.qty]), len(noise), self.leftover)
        if not (np.isfinite(factor).all() and np.isfinite(qty).all()):
            raise SvdfitError("The entries are too large for float64 arithmetic. Rescale the data.")
        factor, d = factor if scale is None else factor * scale, len(noise)
        if len(factor) < d:
            return root_of_matrix(factor, qty, leftover, noise, self.totals.dimensions)
        whole = Root(np.arange(d), np.arange(0), factor, np.empty((d, 0)), qty, leftover)
        return apply_rule(whole, noise, self.totals.dimensions)


def slab_height(n_columns: int) -> int:
    """Enough rows for the Gram route, also with a leading column of ones."""
    return _ROWS_PER_COLUMN * (n_columns + 1)


def summarize(block: Block, centred: bool, method: str) -> Summary | None:
    """None stands for a block whose weights are all 0. `method` is "gram", "qr" or "svd"."""
    n, d = block.x.shape
    # Tall slabs keep the d³ cost of a merge small beside the products.
    height = max(min(64 * d, 2**24 // d), slab_height(d), 2**21 // d)
    slabs = map(block.part, even_slices(n, 1 if method == "svd" else max(n // height, 1)))
    return functools.reduce(merge, (_of_slab(slab, centred, method) for slab in slabs))


def merge(a: Summary | None, b: Summary | None) -> Summary | None:
    if a is None or b is None:
        return a or b
    first, second = a.totals, b.totals
    weight = first.weight + second.weight
    gap = (second.shift - first.shift) + (second.offset - first.offset)
    y_gap = (second.y_shift - first.y_shift) + (second.y_offset - first.y_offset)
    # The distance between the two means is variation that neither part holds.
    between = np.sqrt(first.weight / weight * second.weight) * np.concatenate([gap, y_gap])
    stacked = np.vstack([np.hstack([a.factor, a.qty]), np.hstack([b.factor, b.qty]), between])
    heavier, toward = (first, second.weight) if first.weight >= second.weight else (second, -first.weight)
    totals = replace(
        heavier,
        count=first.count + second.count,
        weight=weight,
        offset=heavier.offset + toward / weight * gap,
        y_offset=heavier.y_offset + toward / weight * y_gap,
        rounding=float(np.hypot(max(first.rounding, second.rounding), EPS)),
    )
    factored = _triangular(stacked, len(gap), np.hypot(a.leftover, b.leftover))
    return _with_lengths(totals, *factored, small.extremes(a.weight_range, b.weight_range))


def _of_slab(block: Block, centred: bool, method: str) -> Summary | None:
    """A column of ones leads the factorization, so the means obey every relation that the columns do."""
    x, y, w = to_host(block.x), block.y, block.w
    if w is not None:
        order = np.argsort(-w, kind="stable")[: np.count_nonzero(w)]  # with heavy rows first, light ones keep digits
        x, y, w = x[order], y[order], w[order]
    (n, d), lead = x.shape, int(centred)
    if not n:
        return None
    shift, y_shift, offsets = np.zeros(d), np.zeros(y.shape[1]), np.zeros(d + y.shape[1])
    share = np.full(n, 1 / n) if w is None else w / w.sum()
    if centred:
        shift, y_shift = snapped(share @ x, x[0]), snapped(share @ y, y[0])
    z, y = np.empty((n, lead + d), order="F" if x.strides[0] < x.strides[1] else "C"), y - y_shift
    z[:, :lead] = 1.0
    np.subtract(x, shift, out=z[:, lead:])
    if w is not None:
        z, y = z * np.sqrt(w)[:, None], y * np.sqrt(w)[:, None]
    r, leftover, rounding = _factor(z, y, method)
    if centred:
        r = small.triangular(r)
        offsets, r = r[0, 1:] / r[0, 0], r[1:, 1:]
    weight = float(n if w is None else w.sum())
    totals = Totals(centred, n, weight, shift, offsets[:d], y_shift, offsets[d:], shift, y_shift, rounding)
    return _with_lengths(totals, *_triangular(r, d, leftover), small.extremes(w))


def _factor(z: Array, y: Array, method: str) -> tuple[Array, Array, float]:
    """[R, Qᵀy], the lengths of y outside Q, and the relative rounding in R."""
    n, d = z.shape
    if method == "gram" and n >= _ROWS_PER_COLUMN * d and n * d > 4096:
        with suppress(GramFailure):
            source = ArraySource(z, y)
            if threading.current_thread() is not threading.main_thread():
                source.threads = 1  # a scheduler is already spreading the blocks
            totals, moments = first_pass(source, centred=False, gram=True)
            matrix = totals.matrix(source)
            root = sharpened(matrix, gram_root(matrix, moments)[0], FULL_ACCURACY)
            return np.hstack([root.matrix(), root.qty]), root.leftover, EPS
    require_finite(z, y)
    # On repeated values, a reflection's rounding grows with its length. Short slabs, merged in a tree, bound it.
    r = np.hstack([z, y])
    height = max(128, 3 * r.shape[1])
    while len(r) > height:
        whole = len(r) // height * height
        r = np.vstack([*small.triangular(r[:whole].reshape(-1, height, r.shape[1])), r[whole:]])
    leftover, rounding = np.zeros(y.shape[1]), EPS * min(n, height) / 12
    if method != "svd":
        return r, leftover, rounding
    u = np.linalg.svd(r[:, :d] * small.reciprocal(small.lengths(r[:, :d])), full_matrices=False)[0]
    turned = u.T @ r  # diag(s) Vᵀ would give each column the rounding of the whole matrix
    return turned, small.lengths(r[:, d:] - u @ turned[:, d:]), rounding


def _triangular(z_and_y: Array, d: int, leftover: Array) -> tuple[Array, Array, Array]:
    r = small.triangular(z_and_y) if len(z_and_y) >= d else z_and_y
    return r[:d, :d], r[:d, d:], np.hypot(leftover, small.lengths(r[d:, d:]))


def _with_lengths(totals: Totals, factor: Array, qty: Array, leftover: Array, weight_range: Array) -> Summary:
    totals = replace(totals, lengths=small.lengths(factor), y_lengths=np.hypot(small.lengths(qty), leftover))
    return Summary(totals, factor, qty, leftover, weight_range)
