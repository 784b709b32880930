"""The one rank rule.

Each column is divided by the rounding noise that it carries: a small multiple of the input's precision times the
column's length before centring. A direction counts when its singular value then exceeds 1. The rule does not depend
on the columns' units or grow with the number of rows, and it allows for float32 and for large means.
"""

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.relations import on_basis, tidied
from svdfit.linalg.root import Root
from svdfit.linalg.totals import Totals
from svdfit.sources.matrices import EPS, Array

LIKE_WEIGHTS = 64  # up to this ratio, weights move a singular value by less than the rule's own margin


def relative_noise(precision: float | Array, n_rows: int, n_columns: int) -> Array:
    """Room for columns that were computed from others, and for float64 text cut to 15 digits."""
    terms = min(n_rows, n_columns) ** 0.5
    return _crowding(n_rows, n_columns) * np.maximum(precision * (1 + terms / 4), EPS * (16 + 2 * terms))


def _crowding(n_rows: int, n_columns: int) -> float:
    """The noise of many columns adds up in a few directions."""
    return max(1.0, n_columns / max(n_rows, 1)) ** 0.5


def column_noise(totals: Totals, precision: float | Array) -> Array:
    before_centring = np.hypot(totals.lengths, totals.weight**0.5 * totals.mean)
    stored = relative_noise(precision, totals.count, len(before_centring)) * before_centring
    return np.maximum(stored, totals.rounding * totals.lengths)


def apply_rule(root: Root, noise: Array, most: int) -> Root:
    """`root` without its directions of noise, and with a rank of at most `most`."""
    # The Frobenius norm bounds the inverse, so this proves that every direction counts.
    if root.rank <= most and np.square(root.unit_inverse.T * (noise[root.basis] / root.lengths)).sum() < 1:
        return _tidied(root, noise, most)
    found = root_of_matrix(root.matrix(), root.qty, root.leftover, noise, most)
    return found.revised(error=root.error, leftover_error=root.leftover_error)


def root_of_matrix(z: Array, y: Array, leftover: Array, noise: Array, most: int) -> Root:
    """The rule applied to a matrix that is small enough to hold."""
    rank, order = 0, np.arange(z.shape[1])
    if z.size:
        rows, pivots = small.pivoted_qr(z * small.reciprocal(noise))
        # An SVD's own rounding can pass for a direction. What the strong pivots leave is small, and bounds the rest.
        strong = int(np.count_nonzero(np.abs(rows.diagonal()) > 1e6))
        rank = min(most, _count_above_one(rows), strong + _count_above_one(rows[strong:, strong:]))
        order = pivots if rank else order
    return _tidied(on_basis(z, y, leftover, order, rank), noise, most)


def _count_above_one(a: Array) -> int:
    return int(np.count_nonzero(np.linalg.svd(a, compute_uv=False) > 1)) if a.size else 0


def _tidied(root: Root, noise: Array, most: int) -> Root:
    noise = noise / _crowding(most + 1, len(noise))  # a relation is about one column, not about them all
    return tidied(root, noise, few_rows=root.rank == most)
