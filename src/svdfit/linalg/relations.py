"""The relations that express the dependent columns by the basis, in the form in which minimum norm keeps its digits."""

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.root import Root
from svdfit.sources.matrices import EPS, Array

_LARGEST_RELATION = 8.0


def on_basis(z: Array, y: Array, leftover: Array, order: Array, rank: int) -> Root:
    """The root of `z` whose basis is the first `rank` columns in `order`."""
    basis, dependent = order[:rank], order[rank:]
    q, triangle = np.linalg.qr(z[:, basis])
    qty = q.T @ y
    if rank < len(z):
        leftover = np.hypot(leftover, small.lengths(y - q @ qty))
    return Root(basis, dependent, triangle, small.solve_upper(triangle, q.T @ z[:, dependent]), qty, leftover)


def tidied(root: Root, noise: Array, few_rows: bool) -> Root:
    """Minimum norm is in the columns' own units. It keeps its digits only if no relation holds a term of mere noise
    (on a short column, that is a huge multiplier), and if long columns serve as the basis."""
    if not root.relations.size:
        return root
    root = _without_noise_terms(root, noise, few_rows)
    if np.abs(root.relations).max() <= _LARGEST_RELATION:
        return root
    order = _long_basis_first(root, noise)
    moved = on_basis(root.matrix(), root.qty, root.leftover, order, root.rank)
    return _without_noise_terms(moved.revised(error=root.error, leftover_error=root.leftover_error), noise, few_rows)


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


def _without_noise_terms(root: Root, noise: Array, few_rows: bool) -> Root:
    """Zero the terms that a relation holds just as well without."""
    relations = root.relations
    terms = np.abs(relations) * root.lengths[:, None]
    slack = np.hypot(noise[root.dependent], small.lengths(relations * noise[root.basis, None]))
    # Dropping a term costs only what the other basis columns cannot stand in for.
    inflation = np.sqrt(np.square(root.unit_inverse).sum(axis=1))[:, None]
    strength = (root.lengths / noise[root.basis])[:, None] / inflation
    idle = (terms <= slack * inflation) & (strength > 2)  # on a column that barely counts, every term looks idle
    # Too few distinct rows force dense relations, and in a weak direction their terms can be that small by chance.
    weak = (strength <= 1e5) & (few_rows | (inflation > 1e4))
    idle &= ~weak | (2 * idle.sum(axis=0) > root.rank) | (8 * terms <= slack * inflation)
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
