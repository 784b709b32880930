"""Errors on held-out groups of rows, from the one factorization.

Small groups use the block form of leave-one-out. Large ones are each summarized once, and the training problem for
a group is the sum of the others' summaries.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svdfit.errors import SvdfitError
from svdfit.linalg import small
from svdfit.linalg.rank_rule import apply_rule
from svdfit.linalg.root import Root
from svdfit.linalg.spectrum import Spectrum
from svdfit.models.inference import level_column
from svdfit.models.penalty.directions import Directions
from svdfit.models.penalty.filters import Shrinkage, taken
from svdfit.sources import Block, Source
from svdfit.sources.matrices import Array, squares, to_host
from svdfit.sources.memory import fits_in_memory

_ABSENT = 1e-10  # a direction with less of its squared length in the training rows counts as absent from them


def deal(thin: Block, count: int) -> Array:
    """A fold for each row, at random but seeded. Groups stay whole, and the order of the rows does not matter."""
    in_use = np.isfinite(thin.y).all(axis=1) & (True if thin.w is None else thin.w > 0)
    if thin.groups is None:
        units = np.empty(len(in_use), np.intp)
        units[np.lexsort((thin.y[:, 0], ~in_use))] = np.arange(len(in_use))
    else:
        units = np.searchsorted(np.unique(thin.groups[in_use]), thin.groups)
    n_units = int(units[in_use].max(initial=-1)) + 1
    if n_units < 2:
        raise SvdfitError(f"Cross-validation needs at least 2 {'rows' if thin.groups is None else 'groups'}.")
    return (small.seeded().permutation(n_units) % count)[np.minimum(units, n_units - 1)]


def held_out(spectrum: Spectrum, directions: Directions) -> SmallGroups | LargeGroups:
    """The cheaper of the two forms."""
    totals, uty = spectrum.totals, directions.uty
    s = np.concatenate([np.full(int(totals.centred), np.inf), directions.s])

    def with_level(block: Block) -> Block:
        u = to_host(block.x)
        return block._replace(x=np.hstack([level_column(block, totals), u]), y=block.y - u @ uty)

    rows = spectrum.left(directions.rotation).map(with_level, n_columns=len(s))
    coordinates = np.vstack([np.zeros((int(totals.centred), uty.shape[1])), uty])
    thin = spectrum.thin()
    assert thin.groups is not None
    sizes = np.unique(thin.groups if thin.w is None else thin.groups[thin.w > 0], return_counts=True)[1].astype(float)
    if len(sizes) < 2:
        raise SvdfitError("All rows are in one group, so none can be left out. Give at least 2 groups.")
    if _prefer_small(sizes, *coordinates.shape):
        return SmallGroups(rows.collect("Leaving out many small groups"), s, coordinates, totals.weight)
    return LargeGroups(rows, s, coordinates, totals.weight)


def _prefer_small(sizes: Array, r: int, t: int) -> bool:
    """By rough counts of operations, for groups of these sizes, r directions, t targets and some 60 penalties."""
    small_cost = 60 * (sizes * (2 * sizes * r + 2 * sizes**2 + 2 * r * t + 2000)).sum()
    large_cost = len(sizes) * (r * r * (40 * r + 60 * t) + 2e7)
    return small_cost < large_cost or not fits_in_memory(24 * len(sizes) * r * (r + t))


def _free_only_in_group() -> SvdfitError:
    return SvdfitError(
        "An unpenalized column varies in only one group or fold, so the others cannot estimate it. "
        "Give it a penalty, or drop it."
    )


class SmallGroups:
    """The held-out residuals of a group are (I − H_gg)⁻¹ e_g. Groups of one size are solved together."""

    def __init__(self, rows: Block, s: Array, coordinates: Array, weight: float) -> None:
        assert rows.groups is not None
        self.s, self.coordinates, self.weight = s, coordinates, weight
        order = np.argsort(rows.groups, kind="stable")
        order = order if rows.w is None else order[rows.w[order] > 0]
        _, starts, sizes = np.unique(rows.groups[order], return_index=True, return_counts=True)
        self.batches = []
        for size in np.unique(sizes):
            members = order[starts[sizes == size, None] + np.arange(size)]
            for at in np.array_split(members, min(len(members), -(-members.size * len(s) // 2**18))):
                u = rows.x[at]
                spare, turn = np.linalg.eigh(np.eye(size) - u @ u.mT)
                exact = spare < _ABSENT
                u = turn.mT @ u
                overlap = u[..., np.isfinite(s)] * exact[..., None]
                if np.isinf(s).sum() > 1 and (np.linalg.matrix_rank(overlap, 1e-7) < exact.sum(axis=1)).any():
                    raise _free_only_in_group()
                self.batches.append((u, turn.mT @ rows.y[at] * ~exact[..., None], spare * ~exact, exact))

    def errors(self, alphas: Array) -> Array:
        return np.stack([self._errors_at(alpha, self.coordinates, slice(None)) for alpha in alphas])

    def paired_errors(self, alpha: Array) -> Array:
        errors = np.empty(len(alpha))
        for value in np.unique(alpha):
            errors[alpha == value] = self._errors_at(value, self.coordinates[:, alpha == value], alpha == value)
        return errors

    def _errors_at(self, alpha: float, coordinates: Array, targets: Array | slice) -> Array:
        filters, total = taken(self.s, np.array([alpha])), np.zeros(coordinates.shape[1])
        for u, residual, spare, exact in self.batches:
            lost = u * filters.shape[:, 0] * np.where(exact, 1.0, filters.level)[..., None]
            system = lost @ u.mT + spare[..., None] * np.eye(spare.shape[1])
            total += np.square(np.linalg.solve(system, residual[..., targets] + lost @ coordinates)).sum(axis=(0, 1))
        return total / self.weight


class _Sums(NamedTuple):
    """Over a group's rows, with e the residual of the unpenalized fit to all rows."""

    gram: Array  # UᵀU
    cross: Array  # Uᵀe
    squared: Array  # diag(eᵀe)


class _Fold(NamedTuple):
    """A group's residuals, in as few rows as keep their length, are base + left @ (share taken · coordinates)."""

    s: Array
    coordinates: Array
    left: Array
    base: Array
    rest: Array  # squared length that no fit changes


class LargeGroups:
    def __init__(self, rows: Source, s: Array, coordinates: Array, weight: float) -> None:
        self.weight = weight
        sums = [group for group in rows.reduce(_sums_by_group, _merge, width=4 * len(s)).values() if group.gram.any()]
        gram, cross = sum(group.gram for group in sums), sum(group.cross for group in sums)
        self.folds = [_fold(gram - own.gram, cross - own.cross, own, s, coordinates) for own in sums]

    def errors(self, alphas: Array) -> Array:
        total: Array = np.zeros(())
        for fold in self.folds:
            filters = taken(fold.s, alphas)
            shrinkage = Shrinkage(fold.s, filters.shape, fold.coordinates)
            total = total + fold.rest + shrinkage.squared_errors(fold.left, fold.base, filters.level)
        return total / self.weight

    def paired_errors(self, alpha: Array) -> Array:
        residuals = (f.base + f.left @ (taken(f.s, alpha).share * f.coordinates) for f in self.folds)
        return (
            np.sum([fold.rest + squares(found, 0) for fold, found in zip(self.folds, residuals)], axis=0) / self.weight
        )


def _sums_by_group(block: Block) -> dict[int, _Sums]:
    assert block.groups is not None
    parts = ((int(group), block.part(block.groups == group)) for group in np.unique(block.groups))
    return {group: _Sums(part.x.T @ part.x, part.x.T @ part.y, squares(part.y, 0)) for group, part in parts}


def _merge(a: dict[int, _Sums], b: dict[int, _Sums]) -> dict[int, _Sums]:
    return a | b | {group: _Sums(*map(np.add, a[group], b[group])) for group in a.keys() & b.keys()}


def _fold(gram: Array, cross: Array, own: _Sums, s: Array, coordinates: Array) -> _Fold:
    """Fit the training sums `gram` and `cross`, and apply the fit to the held-out sums `own`."""
    free = int(np.isinf(s).sum())  # these come first
    right, s = gram @ coordinates + cross, s[free:]
    if free and np.linalg.eigvalsh(gram[:free, :free])[0] < _ABSENT:
        raise _free_only_in_group()
    to_free = np.linalg.solve(gram[:free, :free], np.hstack([gram[:free, free:], right[:free]]))
    carried, level = np.hsplit(to_free, [len(s)])
    rows, order = small.pivoted_cholesky(gram[free:, free:] - gram[free:, :free] @ carried, _ABSENT)
    training = Root.of_rows(rows * s[order], order, s[:, None] * (right[free:] - carried.T @ right[:free]))
    root = apply_rule(training, 1e-11 * s, len(s))
    fold = root.svd(1e-10)
    # From the fold's own directions to the coordinates of U.
    lift = s[:, None] * fold.v / fold.s
    lift = np.vstack([-carried @ lift, lift])
    fold_coordinates = fold.p.T @ root.qty
    missed = coordinates - lift @ fold_coordinates
    missed[:free] -= level

    own_rows, own_order = small.pivoted_cholesky(own.gram, 1e-14)
    count = len(own_rows)
    own_residual = small.solve_upper(own_rows[:, :count], own.cross[own_order[:count]], transposed=True)
    rest = np.maximum(own.squared - squares(own_residual, 0), 0)
    return _Fold(
        fold.s, fold_coordinates, own_rows @ lift[own_order], own_residual + own_rows @ missed[own_order], rest
    )
