"""A centred, weighted and scaled matrix that is never formed: its products are corrected on their thin side."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svdfit.sources import Block, Source
from svdfit.sources.base import Summary, add
from svdfit.sources.matrices import (
    Array,
    Matrix,
    beside,
    inner,
    is_sparse,
    scaled,
    take,
    times,
    times_upper,
    to_host,
)


class View(NamedTuple):
    """One block of Z = diag(row_scale) (x − u vᵀ) diag(scale), with its targets.

    `u` (a column) is all ones when None. Without `v`, nothing is subtracted.
    """

    x: Matrix
    y: Array
    row_scale: Array | None = None
    u: Array | None = None
    v: Array | None = None
    scale: Array | None = None

    def times(self, right: Array, *, upper: bool = False) -> Matrix:
        """Z @ right. `upper` promises that `right` is upper triangular, which saves most of half the work."""
        if self.scale is not None:
            right = self.scale[:, None] * right
        product = times_upper(self.x, right) if upper else times(self.x, right)
        if self.v is not None:
            product -= beside(self.v @ right if self.u is None else self.u * (self.v @ right), product)
        if self.row_scale is not None:
            product *= beside(self.row_scale, product)
        return product

    def inner(self, left: Matrix, transpose: Matrix = None) -> Array:
        """Zᵀ @ left. A sparse xᵀ takes a while to set up, so a caller that has it may pass it."""
        left = scaled(left, self.row_scale)
        product = inner(self.x, left) if transpose is None else transpose @ left
        if self.v is not None:
            product = product - self.v[:, None] * inner(left, self.left_factor()).T
        return product if self.scale is None else self.scale[:, None] * product

    def left_factor(self) -> Array:
        return np.ones((self.x.shape[0], 1), self.y.dtype) if self.u is None else self.u

    def level(self) -> Array:
        """√w for a tall centred block, whose columns are orthogonal to it but for rounding in the means. Else 0."""
        return scaled(np.full((len(self.y), 1), float(self.v is not None and self.u is None)), self.row_scale)

    def columns(self, indices: Array) -> View:
        if len(indices) == self.x.shape[1] and (indices[1:] > indices[:-1]).all():
            return self
        return self._replace(
            x=take(self.x, indices, 1),
            v=None if self.v is None else self.v[indices],
            scale=None if self.scale is None else self.scale[indices],
        )

    def rows(self, indices: Array) -> View:
        return self._replace(
            x=take(self.x, indices, 0),
            y=self.y[indices],
            row_scale=None if self.row_scale is None else self.row_scale[indices],
            u=None if self.u is None else self.u[indices],
        )

    def normal(self, right: Array, transpose: Matrix = None) -> Array:
        """ZᵀZ @ right."""
        return self.inner(self.times(right), transpose)

    def dense(self) -> Matrix:
        """The block of Z itself. It may be the caller's own array, so it is not to be changed."""
        z = to_host(self.x) if is_sparse(self.x) else self.x
        if self.v is not None:
            z = z - beside(self.v if self.u is None else self.u * self.v, z)
        return scaled(scaled(z, self.row_scale), self.scale)


@dataclass(frozen=True)
class Implicit:
    """All blocks of Z."""

    source: Source
    view: Callable[[Block], View]
    n_columns: int

    def reduce(
        self,
        summarize: Callable[[View], Summary],
        merge: Callable[[Summary, Summary], Summary] = add,
        *,
        width: int = 1,
    ) -> Summary:
        view = self.view
        return self.source.reduce(lambda block: summarize(view(block)), merge, width=width)

    def rows(self, compute: Callable[[View], Matrix], *, width: int = 1) -> Matrix:
        view = self.view
        return self.source.rows(lambda block: compute(view(block)), width=width)

    def times(self, right: Array) -> Matrix:
        return self.rows(lambda view: view.times(right), width=right.shape[1])

    def normal(self, right: Array) -> Array:
        """ZᵀZ @ right, in one pass."""
        return self.reduce(lambda view: view.normal(right), width=right.shape[1])
