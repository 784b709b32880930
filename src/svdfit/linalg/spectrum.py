"""The factorization that every model reads."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from svdfit.errors import UnavailableError
from svdfit.linalg import small
from svdfit.linalg.gram import polished, sharpened
from svdfit.linalg.implicit import Implicit
from svdfit.linalg.refine import Inverse, refine_tall
from svdfit.linalg.root import FULL_ACCURACY, TWO_STEPS, Factors, Root
from svdfit.linalg.solution import Solution
from svdfit.linalg.totals import Totals
from svdfit.sources import Block, Source
from svdfit.sources.caching import cached_property
from svdfit.sources.matrices import EPS, Array, Matrix


@dataclass(frozen=True)
class Spectrum(ABC):
    """The thin SVD Z = U diag(s) Vᵀ of the centred, weighted and scaled data, without the directions that the rank
    rule drops. It is held as a triangular root, and the SVD is taken when something needs it."""

    totals: Totals
    root: Root
    matrix: Implicit | None  # what `root` is the root of; None for data that were seen once
    method: str
    reason: str
    tolerance: float = FULL_ACCURACY  # the relative error that s, U and V may have

    @property
    def rank(self) -> int:
        return self.root.rank

    @property
    def saturated(self) -> bool:
        """Whether the columns can fit any target exactly."""
        return self.rank == self.totals.dimensions

    @cached_property
    def _svd(self) -> Factors:
        return self.root.svd(self.tolerance)

    @property
    def s(self) -> Array:
        return self._svd.s

    @property
    @abstractmethod
    def uty(self) -> Array:
        """Uᵀy, r × t."""

    @property
    @abstractmethod
    def leftover(self) -> Array:
        """The length of the part of each target outside U."""

    @abstractmethod
    def v_times(self, right: Array) -> Array:
        """V @ right."""

    @abstractmethod
    def right_vectors(self, count: int) -> Array:
        """The first columns of V."""

    @abstractmethod
    def row_space(self) -> Array:
        """An orthonormal basis for the span of V."""

    def null_space(self) -> Array:
        """An orthonormal basis for what is outside the span of V."""
        return small.complement(self.row_space())

    @abstractmethod
    def null_tests(self, mix: Callable[[], Array]) -> Array:
        """Null vectors to which a row is orthogonal only if it lies in the span of V (but for a fluke).

        For wide data, one that is made from the random vector `mix()` may do the work of them all.
        """

    @abstractmethod
    def left(self, rotation: Array | None = None) -> Source:
        """The rows of U @ rotation, with the centred and weighted targets, and with weights and groups."""

    @abstractmethod
    def thin(self) -> Block:
        """The targets, weights and groups of all rows."""

    @abstractmethod
    def coordinates_of(self, columns: Array) -> Array:
        """Uᵀ Z[:, columns]."""

    @abstractmethod
    def whitening(self) -> Array:
        """F, of shape d × r, with F Fᵀ = (ZᵀZ)⁺."""

    @abstractmethod
    def whitened(self) -> tuple[Source, Array]:
        """As `left` and `uty`, but for the orthonormal basis Z F, which needs no SVD."""

    @abstractmethod
    def solve(self, alpha: Array) -> Solution:
        """V diag(s / (s² + α)) Uᵀy with one α for each target, refined as far as the route needs."""

    @abstractmethod
    def pinv_transposed(self) -> Matrix:
        """U diag(1 / s) Vᵀ."""

    def _skewed(self, tolerance: float) -> bool:
        """Whether the rows of U would show rounding that a cheap pass can remove."""
        cheap = self.method == "gram" and self.matrix is not None and self.matrix.source.resident
        return cheap and tolerance < 1e-8 and self.root.polished_from is None and self.root.amplification >= TWO_STEPS

    def is_sharp(self, tolerance: float) -> bool:
        return self.root.leftover_error <= tolerance and not self._skewed(tolerance)

    def sharpened(self, tolerance: float) -> Spectrum:
        root = self.root
        if self.matrix is not None:
            root = polished(self.matrix, root) if self._skewed(tolerance) else sharpened(self.matrix, root, tolerance)
        if root is self.root and (tolerance >= self.tolerance and "_svd" in vars(self)):
            return self
        return replace(self, root=root, tolerance=tolerance)

    def _penalized_inverse(self, alpha: Array) -> Inverse:
        s, v = self._svd.s, self._svd.v
        denominator = s[:, None] + alpha / s[:, None]
        error = self.root.error + self.tolerance
        amplification = min(self.root.amplification, 1 + self.root.lengths.max(initial=0) / np.sqrt(alpha.min()))
        return Inverse(lambda g: v @ (v.T @ g / s[:, None] / denominator), error, amplification)


class TallSpectrum(Spectrum):
    """V is small and explicit. The rows of U are computed from the data, block by block."""

    @cached_property
    def uty(self) -> Array:
        return self._svd.p.T @ self.root.qty

    @property
    def leftover(self) -> Array:
        return self.root.leftover

    def v_times(self, right: Array) -> Array:
        return self._svd.v @ right

    def right_vectors(self, count: int) -> Array:
        return self._svd.v[:, :count]

    def row_space(self) -> Array:
        return self.root.row_space()

    def null_space(self) -> Array:
        few = 2 * self.rank >= self.root.n_columns
        return np.linalg.qr(self.root.null_vectors())[0] if few else super().null_space()

    def null_tests(self, mix: Callable[[], Array]) -> Array:
        root = self.root
        if self.matrix is None or not self.totals.wide or root.n_columns * len(root.dependent) <= 2**20:
            return root.null_vectors()
        free = mix()[root.dependent]
        return root.in_column_order(-root.relations @ free, free)

    def left(self, rotation: Array | None = None) -> Source:
        right = self._svd.p if rotation is None else self._svd.p @ rotation
        return self.orthonormal_rows(right)

    def orthonormal_rows(self, right: Array | None) -> Source:
        """The rows of Q @ right, where Q is the root's orthonormal factor."""
        if self.matrix is None:
            raise UnavailableError(
                "This needs the rows again, and they were seen only once. Fit from an array or a file."
            )
        view_of, product = self.matrix.view, self.root.left_product(right)

        def to_left(block: Block) -> Block:
            view = view_of(block)
            return Block(product(view), view.y, block.w, block.groups)

        return self.matrix.source.map(to_left, n_columns=self.rank if right is None else right.shape[1], density=None)

    def thin(self) -> Block:
        assert self.matrix is not None
        return self.matrix.source.thin()

    def coordinates_of(self, columns: Array) -> Array:
        return self._svd.p.T @ self.root.matrix()[:, columns]

    def whitening(self) -> Array:
        return self.root.shortest(self.root.inverse)

    def whitened(self) -> tuple[Source, Array]:
        return self.orthonormal_rows(None), self.root.qty

    def pinv_transposed(self) -> Matrix:
        right = self.whitening().T
        return self.orthonormal_rows(right).rows(lambda block: block.x, width=right.shape[1])

    def inverse(self, alpha: Array) -> Inverse:
        if alpha.any():
            return self._penalized_inverse(alpha)
        root = self.root
        return Inverse(lambda g: root.shortest(root.solve_normal(g[root.basis])), root.error, root.amplification)

    def unrefined(self) -> Array:
        return self.root.shortest(small.solve_upper(self.root.triangle, self.root.qty))

    def solve(self, alpha: Array) -> Solution:
        root = self.root
        if alpha.any():
            s = self.s[:, None]
            coef = self.v_times(self.uty / (s + alpha / s))
            residual_norm = np.hypot(root.leftover, small.lengths(self.uty / (1 + s / alpha * s)))
            squared = min(self.tolerance, EPS * small.spread(self.s) ** 2)  # what the eigensolver may have lost
            # With far more columns than directions, V holds the rounding of long sums.
            crowded = len(root.dependent) > 64 * root.rank > 0 and root.amplification < 1e8
            rough = max(root.leftover_error, squared) > FULL_ACCURACY or crowded
        else:
            coef, residual_norm = self.unrefined(), root.leftover
            rough = root.leftover_error > FULL_ACCURACY
        if not rough or self.matrix is None:
            return Solution(coef, residual_norm, self.method, self.reason)
        lengths = root.in_column_order(root.lengths[:, None])[:, 0]
        finite = np.where(np.isinf(alpha), 0, alpha)  # an infinite penalty gives zeros by itself
        coef, residual_norm, history = refine_tall(self.matrix, coef, finite, self.inverse(alpha), lengths)
        return Solution(coef, residual_norm, self.method, self.reason, history)
