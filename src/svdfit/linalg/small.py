"""LAPACK on the small matrices that summarize the data."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
from scipy.linalg import lapack

from svdfit.sources.matrices import Array, times_upper
from svdfit.sources.threads import blas_threads

# Beyond this ratio of column lengths, an ordinary SVD loses the short columns' digits.
GRADED = 1e3


def quiet_pool(order: int = 0) -> AbstractContextManager[Any]:
    """Keep BLAS on one thread for a middling matrix: NumPy's and SciPy's idle threads spin, and slow each other."""
    return blas_threads.single() if order < 2400 and not blas_threads.held else nullcontext()


@contextmanager
def numerics(n_rows: int | None, n_columns: int) -> Iterator[None]:
    """The setting for a whole computation. Overflow and NaN are found in its results, so NumPy need not warn.

    Passes over the data bring their own threads, and only a large square matrix gains from those of BLAS.
    """
    order = min(n_rows or n_columns, n_columns)
    with np.errstate(all="ignore"), quiet_pool(4 * order):
        yield


def seeded(stream: int = 0) -> np.random.Generator:
    """The seed is one that users' own data were not drawn from: a probe must not be a row of the matrix."""
    return np.random.default_rng([0x5DF17_A93C_61E7, stream])


def lengths(a: Array) -> Array:
    """Column lengths, safe from overflow and underflow."""
    found = np.sqrt(np.einsum("ij,ij->j", a, a))
    if found.size and not (found.min() > 1e-140 and found.max() < 1e140):
        unit = np.maximum(np.abs(a).max(axis=0, initial=0), 1e-300)
        return unit * np.sqrt(np.square(a / unit).sum(axis=0))
    return found


def reciprocal(values: Array) -> Array:
    """1 / values, with 0 for 0."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values != 0)


def spread(values: Array) -> float:
    """The ratio of the largest value to the smallest that is not zero."""
    values = values[values > 0]
    return min(float(values.max() / values.min()), 1e150) if values.size else 1.0


def extremes(*parts: Array | None) -> Array:
    """The smallest and the largest of the values above 0, if there are any."""
    values = np.concatenate([[] if part is None else part[part > 0] for part in parts])
    return np.array([values.min(), values.max()]) if values.size else values


def norm_estimate(a: Array) -> float:
    """The largest singular value, to some tens of percent, by power steps from the longest column."""
    sizes = np.einsum("ij,ij->j", a, a)
    if not sizes.size or not 0 < sizes.max() < 1e100:
        return float(np.sqrt(sizes.sum()))
    with quiet_pool():
        v = a[:, sizes.argmax()] @ a
        u = a @ (v / np.sqrt(v @ v))
        v = u @ a
    return float(np.sqrt((v @ v) / (u @ u)))


def solve_upper(triangle: Array, right: Array, *, transposed: bool = False) -> Array:
    if not right.size:
        return np.zeros(right.shape)
    with quiet_pool(len(triangle)):
        return lapack.dtrtrs(triangle, right, trans=transposed)[0]


def invert_upper(triangle: Array, *, overwrite: bool = False) -> Array:
    """The inverse, or infinities for a singular triangle."""
    if not triangle.size:
        return triangle
    with quiet_pool(len(triangle)):
        inverse, singular = lapack.dtrtri(triangle, overwrite_c=overwrite)
    return np.full(triangle.shape, np.inf) if singular else inverse


def product_of_triangles(left: Array, right: Array) -> Array:
    """Of two upper ones, in panels that skip most of the zeros."""
    product = np.zeros(left.shape, order="F")
    for stop in range(128, len(left) + 128, 128):
        product[:stop, stop - 128 : stop] = left[:stop, :stop] @ right[:stop, stop - 128 : stop]
    return product


def cholesky(gram: Array, *, overwrite: bool = False) -> Array | None:
    """The upper factor, or None where `gram` is not positive definite."""
    with quiet_pool(len(gram)):
        triangle, failed = lapack.dpotrf(gram.T, overwrite_a=overwrite)
    return None if failed else triangle


def inverse_norm(triangle: Array) -> float:
    """An estimate of ‖(triangleᵀ triangle)⁻¹‖₁."""
    with quiet_pool(len(triangle)):
        # LAPACK's estimate starts from a vector of ones, and can miss a difference of two columns.
        return 1 / max(min(lapack.dpocon(triangle, 1.0)[0], triangle.diagonal().min() ** 2), 1e-300)


def solve_cholesky(triangle: Array, right: Array) -> Array:
    """(triangleᵀ triangle)⁻¹ right."""
    return solve_upper(triangle, solve_upper(triangle, right, transposed=True))


def pivoted_cholesky(gram: Array, tolerance: float) -> tuple[Array, Array]:
    """Rows of the upper factor whose squared pivots exceed `tolerance`, and the order of its columns."""
    if not len(gram) or gram.diagonal().max() <= tolerance:  # LAPACK does not test its first pivot
        return np.empty((0, len(gram))), np.arange(len(gram))
    with quiet_pool(len(gram)):
        factor, pivots, rank, _ = lapack.dpstrf(gram.T, tol=tolerance)
    return np.tril(factor[:rank].T).T, pivots - 1


def triangular(a: Array) -> Array:
    """The R of a Householder QR."""
    if a.ndim == 2 and len(a) <= a.shape[1] and not np.tril(a, -1).any():
        return a
    return np.asarray(np.linalg.qr(a, mode="r"))


def reflection(vectors: Array) -> tuple[Array, Array]:
    """L and R for which I − L Rᵀ is orthogonal, and has first columns that span these independent vectors."""
    with quiet_pool(len(vectors)):
        reflectors, mix, _ = lapack.dgeqrt(vectors.shape[1], vectors)
    reflectors = np.tril(reflectors, -1) + np.eye(*vectors.shape)
    return times_upper(reflectors, np.triu(mix)), reflectors


def complement(vectors: Array) -> Array:
    """An orthonormal basis for all that is orthogonal to these independent vectors."""
    d, r = vectors.shape
    if not 0 < r < d:
        return np.eye(d, d - r)
    left, right = reflection(vectors)
    basis = (-right[r:] @ left.T).T
    basis[np.arange(r, d), np.arange(d - r)] += 1
    return basis


def pivoted_qr(a: Array) -> tuple[Array, Array]:
    """R, and the order of its columns: the one with most length left comes next each time."""
    with quiet_pool(len(a)):
        factor, pivots, *_ = lapack.dgeqp3(a, lwork=64 * (a.shape[1] + 1))
    return np.triu(factor[: a.shape[1]]), pivots - 1


def eigenpairs(gram: Array, count: int | None = None) -> tuple[Array, Array]:
    """The `count` largest eigenvalues, descending, and their vectors."""
    order = len(gram)
    if count is not None and order > 100 and count < order // 8:
        with quiet_pool(order):
            values, vectors, found, _, failed = lapack.dsyevr(gram.T, range="I", il=order - count + 1, iu=order)
        if not failed and found == count:
            return values[:count][::-1], np.ascontiguousarray(vectors[:, ::-1])
    values, vectors = np.linalg.eigh(gram)
    return values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count])


def graded_svd(square: Array) -> tuple[Array, Array, Array]:
    """U, s and V. Where columns differ widely in length, Jacobi rotations keep the small values' digits."""
    if len(square) > 1 and spread(lengths(square)) > GRADED:
        with quiet_pool(len(square)):
            s, u, v, work, _, failed = lapack.dgejsv(square, joba=0, jobr=0, jobp=0)
        if not failed:
            return u, s * (work[0] / work[1]), v
    u, s, vt = np.linalg.svd(square)
    return u, s, vt.T


def signs(vectors: Array) -> Array:
    """The sign rule: the first entry that is (all but) the largest in each column becomes positive."""
    highest, lowest = vectors.max(axis=0), -vectors.min(axis=0)
    found, near = np.where(highest < lowest, -1.0, 1.0), (1 - 1e-5) * np.maximum(highest, lowest)
    for j in np.flatnonzero(np.minimum(highest, lowest) >= near):
        found[j] = -1.0 if vectors[(np.abs(vectors[:, j]) >= near[j]).argmax(), j] < 0 else 1.0
    return found


def completed(vectors: Array, count: int) -> Array:
    """Orthonormal `vectors`, followed by seeded ones that bring them up to `count`."""
    if vectors.shape[1] >= count:
        return vectors
    extra = seeded().standard_normal((len(vectors), count - vectors.shape[1]))
    for _ in range(2):
        extra -= vectors @ (vectors.T @ extra)
        triangle = cholesky(extra.T @ extra) if len(vectors) > 2 * count else None
        extra = np.linalg.qr(extra)[0] if triangle is None else extra @ invert_upper(triangle)
    return np.hstack([vectors, extra])
