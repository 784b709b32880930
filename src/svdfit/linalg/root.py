"""The triangular factor that every direct route arrives at."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.bands import WORTH_BANDS, banded_svd
from svdfit.linalg.implicit import View
from svdfit.sources.caching import cached_property
from svdfit.sources.matrices import EPS, Array, Matrix, beside, times, times_upper

FULL_ACCURACY = 64 * EPS  # as close as Householder QR comes
TWO_STEPS = 100  # beyond this amplification, Z R⁻¹ in one product is visibly not orthonormal


@dataclass(frozen=True)
class Factors:
    """R = P diag(s) Vᵀ. Wide ridge needs no P, so that may be left until it is asked for."""

    s: Array
    v: Array
    _p: Callable[[], Array]

    @cached_property
    def p(self) -> Array:
        return self._p()


@dataclass(frozen=True)
class Root:
    """Z[:, basis] = Q triangle and Z[:, dependent] = Z[:, basis] relations, for a Q that is never stored.

    So Z = Q triangle M, where M = [I relations] with its columns back in their own order.
    """

    basis: Array  # r column numbers
    dependent: Array  # the other d − r
    triangle: Array  # r × r
    relations: Array  # r × (d − r)
    qty: Array  # Qᵀy, r × t
    leftover: Array  # the length of the part of each target outside Q
    error: float = EPS  # how far QᵀQ may be from the identity because the data were squared
    leftover_error: float = EPS  # the relative error of `leftover`
    # (A, B, m) for which Q = (Z[:, basis] A − √w mᵀ) B is orthonormal, and orthogonal to √w if Z is centred
    polished_from: tuple[Array, Array, Array] | None = None
    # ZᵀZ, as long as `triangle` is its Cholesky factor without pivots. `replace` resets it.
    gram: Array | None = field(default=None, init=False)

    @classmethod
    def of_rows(cls, rows: Array, order: Array, cross: Array | None = None) -> Root:
        """From the rows of a pivoted Cholesky factor, the order of its columns, and Zᵀy. `leftover` is left at 0."""
        rank, cross = len(rows), np.empty((len(order), 0)) if cross is None else cross
        triangle = rows[:, :rank]
        qty = small.solve_upper(triangle, cross[order[:rank]], transposed=True)
        relations = small.solve_upper(triangle, rows[:, rank:])
        return cls(order[:rank], order[rank:], triangle, relations, qty, np.zeros(qty.shape[1]))

    @property
    def rank(self) -> int:
        return len(self.basis)

    @property
    def n_columns(self) -> int:
        return len(self.basis) + len(self.dependent)

    @cached_property
    def lengths(self) -> Array:
        return small.lengths(self.triangle)

    @cached_property
    def unit_inverse(self) -> Array:
        """The inverse of the triangle with its columns at length 1."""
        return small.invert_upper(self.triangle * small.reciprocal(self.lengths), overwrite=True)

    @cached_property
    def inverse(self) -> Array:
        return self.unit_inverse / self.lengths[:, None]

    @cached_property
    def amplification(self) -> float:
        """1 / the smallest singular value of the basis columns at length 1."""
        return small.norm_estimate(self.unit_inverse)

    def revised(self, **fields: Any) -> Root:
        """A copy with the same triangle, which keeps what was computed from it. The relations may only be tidied."""
        other = object.__new__(Root)
        vars(other).update(vars(self), **fields)
        vars(other).pop("_overlap", None)
        return other

    def matrix(self) -> Array:
        """R, of shape r × d, with RᵀR = ZᵀZ."""
        return self.in_column_order(self.triangle.T, (self.triangle @ self.relations).T).T

    def in_column_order(self, of_basis: Array, of_dependent: Array | float = 0.0) -> Array:
        whole = np.empty((self.n_columns, of_basis.shape[1]))
        whole[self.basis], whole[self.dependent] = of_basis, of_dependent
        return whole

    def rescaled(self, scale: Array | None) -> Root:
        if scale is None:
            return self
        relations = self.relations / scale[self.basis, None] * scale[self.dependent]
        return replace(self, triangle=self.triangle * scale[self.basis], relations=relations, polished_from=None)

    @cached_property
    def _overlap(self) -> Array:
        """F with FᵀF = MMᵀ. The rank rule keeps the relations small, so MMᵀ is well conditioned."""
        return np.linalg.cholesky(np.eye(self.rank) + self.relations @ self.relations.T).T

    def _solve_overlap(self, right: Array) -> Array:
        return small.solve_cholesky(self._overlap, right)

    def shortest(self, on_basis: Array) -> Array:
        """M⁺ on_basis: the shortest coefficients that fit as `on_basis` does on the basis columns alone."""
        if not self.dependent.size:
            return self.in_column_order(on_basis)
        part = self._solve_overlap(on_basis)
        part += self._solve_overlap(on_basis - part - self.relations @ (self.relations.T @ part))
        return self.in_column_order(part, self.relations.T @ part)

    def nearest(self, vectors: Array) -> Array:
        """M⁺ᵀ vectors: the basis entries of their projection on the row space."""
        if not self.dependent.size:
            return vectors[self.basis]
        return self._solve_overlap(vectors[self.basis] + self.relations @ vectors[self.dependent])

    def project(self, vectors: Array) -> Array:
        """The projection on the row space."""
        on_basis = self.nearest(vectors)
        return self.in_column_order(on_basis, self.relations.T @ on_basis)

    def row_space(self) -> Array:
        """An orthonormal basis, d × r."""
        inverse = small.invert_upper(self._overlap)
        return self.in_column_order(inverse, self.relations.T @ inverse)

    def null_vectors(self) -> Array:
        """One for each relation, d × (d − r)."""
        return self.in_column_order(-self.relations, np.eye(len(self.dependent)))

    def solve_normal(self, on_basis: Array) -> Array:
        """(triangleᵀ triangle)⁻¹ on_basis."""
        return small.solve_cholesky(self.triangle, on_basis)

    def svd(self, tolerance: float) -> Factors:
        """Within `tolerance`, the quicker symmetric eigensolver serves."""
        if not self.rank:
            return Factors(np.empty(0), np.empty((self.n_columns, 0)), lambda: np.empty((0, 0)))
        if self.gram is not None and tolerance > FULL_ACCURACY:
            condition = small.norm_estimate(self.triangle) / self.lengths.min() * self.amplification
            if condition < (tolerance / EPS) ** 0.5:
                values, vectors = small.eigenpairs(self.gram)
                sizes = np.sqrt(values)
                return Factors(sizes, vectors, lambda: self.triangle @ (vectors / sizes))
        square = self.triangle @ self._overlap.T if self.dependent.size else self.triangle
        spread, found = small.spread(self.lengths), None
        one_band = EPS * (self.amplification**2 + spread**2) < tolerance
        if 1e-100 < self.lengths.min() < 1e100 and (one_band or (spread <= small.GRADED and self.rank >= WORTH_BANDS)):
            found = banded_svd(square, tolerance)
        p, s, v = found or small.graded_svd(square)
        return Factors(s, self.row_space() @ v if self.dependent.size else self.in_column_order(v), lambda: p)

    def left_product(self, right: Array | None) -> Callable[[View], Matrix]:
        """The function that gives a block's rows of Q @ right, or of Q itself."""
        basis, upper = self.basis, right is None
        if self.polished_from is None or self.amplification < TWO_STEPS:
            if right is None or 2 * self.rank < self.n_columns:
                on_basis = self.inverse if right is None else self.inverse @ right
                return lambda view: view.columns(basis).times(on_basis, upper=upper)
            whole = self.in_column_order(self.inverse @ right)
            return lambda view: view.times(whole)
        # The polishing pass measured this very product, rounding errors included, so the result is orthonormal.
        first, second, mean = self.polished_from
        right = second if right is None else second @ right

        def product(view: View) -> Matrix:
            q = view.columns(basis).times(first, upper=True)
            q = q - beside(view.level() * mean, q) if mean.any() else q
            return times_upper(q, right) if upper else times(q, right)

        return product
