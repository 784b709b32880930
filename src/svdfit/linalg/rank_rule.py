"""The one rank rule.

Each column is divided by the rounding noise that it carries: a small multiple of the input's precision times the
column's length before centring. A direction counts when its singular value then exceeds 1. The rule does not depend
on the columns' units or grow with the number of rows, and it allows for float32 and for large means.
"""

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.root import Root
from svdfit.linalg.totals import Totals
from svdfit.sources.matrices import EPS, Array

LIKE_WEIGHTS = 64  # up to this ratio, weights move a singular value by less than the rule's own margin
_LARGEST_RELATION = 8.0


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
    return _tidied(_on_basis(z, y, leftover, order, rank), noise, most)


def _count_above_one(a: Array) -> int:
    return int(np.count_nonzero(np.linalg.svd(a, compute_uv=False) > 1)) if a.size else 0


def _on_basis(z: Array, y: Array, leftover: Array, order: Array, rank: int) -> Root:
    basis, dependent = order[:rank], order[rank:]
    q, triangle = np.linalg.qr(z[:, basis])
    qty = q.T @ y
    if rank < len(z):
        leftover = np.hypot(leftover, small.lengths(y - q @ qty))
    return Root(basis, dependent, triangle, small.solve_upper(triangle, q.T @ z[:, dependent]), qty, leftover)


def _tidied(root: Root, noise: Array, most: int) -> Root:
    """Minimum norm is in the columns' own units. It keeps its digits only if no relation holds a term of mere noise
    (on a short column, that is a huge multiplier), and if long columns serve as the basis."""
    if not root.relations.size:
        return root
    noise = noise / _crowding(most + 1, len(noise))  # a relation is about one column, not about them all
    root = _without_noise_terms(root, noise)
    if np.abs(root.relations).max() <= _LARGEST_RELATION:
        return root
    order = _long_basis_first(root, noise)
    moved = _on_basis(root.matrix(), root.qty, root.leftover, order, root.rank)
    return _without_noise_terms(moved.revised(error=root.error, leftover_error=root.leftover_error), noise)


def _long_basis_first(root: Root, noise: Array) -> Array:
    combinations = root.in_column_order(np.eye(root.rank), root.relations.T).T
    combinations /= np.abs(combinations).max(axis=1, keepdims=True)
    in_noise_units, order = root.matrix() * small.reciprocal(noise), small.pivoted_qr(combinations)[1]
    for _ in range(root.rank):
        q, triangle = np.linalg.qr(in_noise_units[:, order[: root.rank]])
        if not (weak := np.abs(triangle.diagonal()) < 0.25).any():
            break
        # The rounding in a copy of a long column can outweigh all of a short one. Such copies are struck out.
        sound = int(weak.argmax())
        spanned = small.lengths(q[:, sound:].T @ in_noise_units) < 0.25
        spanned[order[:sound]], spanned[order[sound]] = False, True
        combinations[:, spanned] = 0
        rows, other = small.pivoted_qr(combinations)
        if not rows.diagonal().all():
            break
        order = other
    basis = order[: root.rank]
    order[: root.rank] = basis[small.pivoted_qr(in_noise_units[:, basis])[1]]
    return order


def _without_noise_terms(root: Root, noise: Array) -> Root:
    """Zero the terms that a relation holds just as well without."""
    relations = root.relations
    terms = np.abs(relations) * root.lengths[:, None]
    slack = np.hypot(noise[root.dependent], small.lengths(relations * noise[root.basis, None]))
    # Dropping a term costs only what the other basis columns cannot stand in for.
    inflation = np.sqrt(np.square(root.unit_inverse).sum(axis=1))[:, None]
    strength = (root.lengths / noise[root.basis])[:, None] / inflation
    idle = (terms <= slack * inflation) & (strength > 2)  # on a column that barely counts, every term looks idle
    # Too few distinct rows force dense relations, and in a weak direction their terms can be that small by chance.
    idle &= (strength > 1e5) | (2 * idle.sum(axis=0) > root.rank) | (8 * terms <= slack * inflation)
    tidy = np.where(idle, 0.0, relations)
    columns = root.triangle @ relations
    copies, originals, factors = _multiples(root, columns, terms.argmax(axis=0))
    tidy[:, copies], tidy[originals, copies] = 0.0, factors
    misfit = small.lengths(root.triangle @ (relations - tidy))
    misfit[copies] = 0
    for j in np.flatnonzero(misfit > slack):
        whole, kept = columns[:, j], ~idle[:, j]
        q, triangle = np.linalg.qr(root.triangle[:, kept])
        tidy[kept, j] = small.solve_upper(triangle, q.T @ whole)
        if small.lengths((root.triangle @ tidy[:, j] - whole)[:, None])[0] > slack[j]:
            tidy[:, j] = np.where(terms[:, j] <= slack[j] / root.rank**0.5, 0.0, relations[:, j])
    return root.revised(relations=tidy)


def _multiples(root: Root, columns: Array, suspects: Array) -> tuple[Array, Array, Array]:
    """Which `columns` repeat their suspect in the basis to float64's last digits, those suspects, and the factors."""
    unit = root.triangle[:, suspects] / root.lengths[suspects]
    along = np.einsum("ij,ij->j", unit, columns)
    copies = np.flatnonzero(small.lengths(columns - unit * along) < (4 + root.rank**0.5) * EPS * np.abs(along))
    return copies, suspects[copies], (along / root.lengths[suspects])[copies]
