"""The public functions on matrices: no intercept and no centring, as in numpy.linalg."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from svdfit.errors import NotFiniteError, SvdfitError
from svdfit.linalg import small
from svdfit.linalg.decomposition import SVD, decompose, decompose_operator
from svdfit.linalg.iterative.run import iteration_settings
from svdfit.linalg.planner import Problem
from svdfit.linalg.root import FULL_ACCURACY
from svdfit.linalg.solution import Solution
from svdfit.sources import Source
from svdfit.sources.gaps import refuse_not_finite
from svdfit.sources.inputs import as_columns, as_source
from svdfit.sources.matrices import EPS, Matrix, beside, is_operator
from svdfit.sources.memory import require_memory


class LstsqResult:
    """`x` is the shortest vector that minimizes ‖b − A x‖, and `residual_norm` is that minimum.

    `method` and `reason` say which route ran, and why. `history` holds the relative size of each correction, or of
    the gradient at each iteration.
    """

    def __init__(self, problem: Problem, solution: Solution, rank: int | None, vector: bool, like: Matrix) -> None:
        self.x = beside(solution.coef[:, 0] if vector else solution.coef, like)
        self.residual_norm = float(solution.residual_norm[0]) if vector else solution.residual_norm
        self.method, self.reason, self.converged = solution.method, solution.reason, solution.converged
        self.history = np.array(solution.history)
        self._rank, self._problem = rank, problem if rank is None else None

    @property
    def rank(self) -> int | None:
        """After an iterative method this takes a factorization, and is None where that is out of reach."""
        if self._problem is not None:
            self._rank, self._problem = self._problem.rank_if_affordable(), None
        return self._rank

    def __repr__(self) -> str:
        rank = "" if self._rank is None else f"rank {self._rank}, "
        return f"LstsqResult(x={self.x!r}, {rank}residual norm {self.residual_norm}, {self.method}: {self.reason})"


def lstsq(
    A: Any,
    b: Any,
    *,
    method: str = "auto",
    rcond: float | None = None,
    precise: bool | None = None,
    x0: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
) -> LstsqResult:
    """The minimum-norm least-squares solution, for any shape and rank and for one or many right-hand sides.

    method: "auto", "gram", "qr" or "svd", or the iterative "gd", "sgd", "gram-gd", "parallel-gd" or "lsmr".
    rcond: treat singular values up to this share of the largest as zero, in place of the rank rule.
    precise: refine in double-double arithmetic. By default that happens where it is cheap and digits are at risk.
    x0, tol, max_iter: the warm start, relative gradient and iteration limit of an iterative method.
    """
    y, vector = as_columns(b, "b")
    source = as_source(A, "A")
    if len(y) != source.n_rows:
        raise SvdfitError(f"A has {source.n_rows:,} rows but b has {len(y):,}. Give one value for each row.")
    source = source.attach(y=y)
    if rcond is not None:
        source.precision = EPS
    settings = iteration_settings(source, method, x0, tol, max_iter)
    with _naming_bad_cells(source):
        problem = Problem(source, method=method)
        if rcond is not None:
            return LstsqResult(problem, *_truncated(problem, rcond), vector, A)
        solution = problem.solve(precise=precise, settings=settings)
        return LstsqResult(problem, solution, problem.known_rank, vector, A)


def _truncated(problem: Problem, rcond: float) -> tuple[Solution, int]:
    if not rcond >= 0:
        raise SvdfitError(f"rcond must be 0 or more, not {rcond!r}. Leave it out to use the rank rule.")
    spectrum = problem.spectrum(FULL_ACCURACY)
    kept = (spectrum.s > rcond * spectrum.s[:1])[:, None]
    coef = spectrum.v_times(kept * spectrum.uty / spectrum.s[:, None])
    residual_norm = np.hypot(spectrum.leftover, small.lengths(~kept * spectrum.uty))
    return Solution(coef, residual_norm, spectrum.method, f"cut at rcond={rcond:g}"), int(kept.sum())


def svd(A: Any, k: int | None = None, *, tol: float = 1e-6) -> SVD:
    """The thin SVD, or its `k` largest singular values with their vectors.

    A may also be a SciPy LinearOperator. Where an iteration is quicker than the exact route, it stops once
    ‖Aᵀu − s v‖ ≤ tol s for every triplet. In each row of Vt, the first entry of largest size is positive.
    """
    source = as_source(A, "A", operators=True)
    n, d = source.count_rows(), source.n_columns
    k = min(n, d) if k is None else whole_number(k, "k")
    if not 1 <= k <= min(n, d):
        raise SvdfitError(f"k must lie between 1 and {min(n, d):,}, the shorter side of A, but is {k:,}.")
    if not 0 < tol < 1:
        raise SvdfitError(f"tol must lie between 0 and 1, not {tol!r}.")
    if source.in_memory:
        require_memory(8 * k * (n + d), f"Holding {k:,} pairs of singular vectors", "Pass a smaller k.")
    with _naming_bad_cells(source, quiet=False):
        if is_operator(A):
            return SVD(*decompose_operator(A.T if n < d else A, k, tol), n < d, A)
        tall = source.transposed() if n < d else source
        tall.precision = EPS  # small singular values are reported, not judged
        return SVD(*decompose(tall, k, tol), n < d, A)


def rank(A: Any) -> int:
    """The number of directions that stand above rounding, whatever the columns' units."""
    source = as_source(A, "A")
    with _naming_bad_cells(source):
        return Problem(source).spectrum().rank


def null_space(A: Any) -> Matrix:
    """An orthonormal basis, d × (d − rank), for the vectors that A takes to zero."""
    source = as_source(A, "A")
    d = source.n_columns
    require_memory(24 * d * d, f"The null space of {d:,} columns", "Use linalg.rank for its size.")
    with _naming_bad_cells(source):
        problem = Problem(source)
        spectrum = problem.spectrum(FULL_ACCURACY if problem.wide else None)
        if spectrum.rank == d:
            return beside(np.empty((d, 0)), A)
        null = spectrum.null_space()
        null *= small.signs(null)
        return beside(null, A)


def pinv(A: Any) -> Matrix:
    """The Moore-Penrose inverse under the rank rule, so that `pinv(A) @ b` is `lstsq(A, b).x`."""
    source = as_source(A, "A")
    if source.in_memory:
        require_memory(8 * source.count_rows() * source.n_columns, "The pseudo-inverse", "Use lstsq.")
    with _naming_bad_cells(source):
        return beside(Problem(source).spectrum(FULL_ACCURACY).pinv_transposed(), A).T


def whole_number(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise SvdfitError(f"{name} must be a whole number, not {value!r}.") from None


@contextmanager
def _naming_bad_cells(source: Source, *, quiet: bool = True) -> Iterator[None]:
    with small.numerics(source.n_rows, source.n_columns) if quiet else np.errstate(all="ignore"):
        try:
            yield
        except NotFiniteError:
            names = [f"column {j + 1:,} of A" for j in range(source.n_columns)] + ["b"] * source.n_targets
            refuse_not_finite(source, names, "Fill it, or use svdfit.fit or svdfit.pca, which accept gaps.")
            raise
