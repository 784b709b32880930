"""The result of `linalg.svd`. The longer of the two sets of vectors is computed when first asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.bands import WORTH_BANDS, banded_svd
from svdfit.linalg.implicit import Implicit, View
from svdfit.linalg.lanczos import block_size, top_singular
from svdfit.linalg.leading import Leading, spectrum_leading, straightened
from svdfit.linalg.moments import require_finite
from svdfit.linalg.planner import Problem
from svdfit.linalg.preconditioned import preconditioned_svd
from svdfit.linalg.root import FULL_ACCURACY, TWO_STEPS
from svdfit.sources import ArraySource, Source
from svdfit.sources.caching import cached_property
from svdfit.sources.matrices import Array, Matrix, as_float, beside, to_host


class SVD:
    """A ≈ U diag(s) Vt. It unpacks as `U, s, Vt`. `method` and `reason` say which route ran, and why."""

    def __init__(self, leading: Leading, long_side: Callable[[Array], Matrix], wide: bool, like: Matrix) -> None:
        """`leading` is of A, or of Aᵀ if A is wide. `long_side` gives its left vectors for its signed right ones."""
        self.s = beside(leading.s, like)
        self.method, self.reason, self.converged = leading.method, leading.reason, leading.converged
        self._short, self._long_side, self._wide, self._like = leading.vectors(len(leading.s)), long_side, wide, like

    @cached_property
    def _long(self) -> Matrix:
        with small.numerics(None, len(self._short)):
            return self._long_side(self._short)

    @cached_property
    def _flips(self) -> Array:
        return small.signs(to_host(self._long))

    @cached_property
    def U(self) -> Matrix:
        return beside(self._short * self._flips if self._wide else self._long, self._like)

    @cached_property
    def Vt(self) -> Matrix:
        if not self._wide:
            return beside(self._short.T, self._like)
        long = self._long
        long *= beside(self._flips, long)  # in place: it is as large as A
        return beside(long, self._like).T

    def __iter__(self) -> Iterator[Matrix]:
        return iter((self.U, self.s, self.Vt))

    def __getitem__(self, index: int) -> Matrix:
        return getattr(self, ("U", "s", "Vt")[index])

    def __repr__(self) -> str:
        return f"SVD(s={self.s!r}, method={self.method!r})"


def decompose(tall: Source, k: int, tol: float) -> tuple[Leading, Callable[[Array], Matrix]]:
    d = tall.n_columns
    plain = tall if isinstance(tall, ArraySource) and type(tall.data.x) is np.ndarray and 2 * k > d else None
    if plain and (found := _as_it_stands(plain.data.x, k)):  # it makes no passes, so BLAS keeps its threads
        return found
    with small.numerics(tall.n_rows, d):
        return (plain and preconditioned_svd(plain, k)) or _by_planner(tall, k, tol)


def _by_planner(tall: Source, k: int, tol: float) -> tuple[Leading, Callable[[Array], Matrix]]:
    d, problem = tall.n_columns, Problem(tall)
    leading = spectrum_leading(problem.spectrum(FULL_ACCURACY), k) if 2 * k > d else problem.leading(k, tol)
    rank = int(np.count_nonzero(leading.s))

    def left(right: Array) -> Matrix:
        if leading.left is None:
            problem.require_unchanged()
        if leading.rest is None or leading.error:
            return _left_of(leading.left or problem.matrix.times, right, leading.s)
        spectrum = problem.spectrum()
        flips = np.sign((spectrum.right_vectors(rank) * right[:, :rank]).sum(axis=0))
        u = spectrum.left(np.eye(spectrum.rank, rank) * flips).rows(lambda block: block.x, width=spectrum.rank)
        if spectrum.root.polished_from is None and spectrum.root.amplification >= TWO_STEPS:
            u = straightened(u, leading.s[:rank])
        return u if rank == k else small.completed(to_host(u), k)

    return leading, left


def decompose_operator(operator: Matrix, k: int, tol: float) -> tuple[Leading, Callable[[Array], Matrix]]:
    d = operator.shape[1]
    if d < 3 * k + 4 * block_size(k, sparse=False):
        return decompose(ArraySource(operator @ np.eye(d)), k, tol)
    matrix = Implicit(ArraySource(operator), lambda block: View(block.x, block.y), d)
    leading = Leading.of_ritz(top_singular(matrix, k, tol, 10**6, None), tol, None)
    return leading, lambda right: _left_of(leading.left or matrix.times, right, leading.s)


def _left_of(times: Callable[[Array], Matrix], right: Array, s: Array) -> Matrix:
    kept = s > 0
    u = times(right[:, kept] / s[kept])
    if kept.all():
        return straightened(u, s)
    return small.completed(straightened(to_host(u), s[kept]), len(s))


def _as_it_stands(x: Array, k: int) -> tuple[Leading, Callable[[Array], Matrix]] | None:
    """For a matrix that is tiny or not far from square, where reducing it to a triangle first would save nothing."""
    (n, d), found = x.shape, None
    if n >= 32 * d and n * d >= 4096:
        return None
    x = as_float(x)
    lengths = small.lengths(x)
    if not np.isfinite(lengths).all():
        require_finite(x)
    even = small.spread(lengths) <= small.GRADED  # otherwise, short columns would lose their digits
    if even and (d >= WORTH_BANDS or (n >= 2 * d and n * d >= 2**14)) and 1e-100 < lengths.max() < 1e100:
        found = banded_svd(x)
    method, reason = "gram", "each band of singular values was squared on its own scale"
    if found is None:
        if not (n * d < 4096 or n < 1.2 * d or (even and n < 4 * d)):
            return None
        u, s, vt = np.linalg.svd(x, full_matrices=False)
        found, method, reason = (u, s, vt.T), "svd", "the matrix is tiny or not far from square"
    u, s, v = found
    rank = int(np.count_nonzero(s[:k]))
    flips = small.signs(v[:, :rank]) if rank else 1.0
    leading = Leading(s[:k], lambda count: v[:, :count], method, reason, 0.0)
    return leading, lambda right: small.completed(u[:, :rank] * flips, k)
