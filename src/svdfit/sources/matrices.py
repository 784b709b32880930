"""The few operations that svdfit needs of a block's matrix: NumPy, SciPy sparse, or any array API type.

A block's matrix stays where it is. Everything thin (targets, weights, summaries) is a NumPy array.
"""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Matrix: TypeAlias = Any
Array: TypeAlias = np.ndarray[Any, Any]

EPS = float(np.finfo(np.float64).eps)
LONGEST_SUM = 2**13  # terms are added one by one, in a few lanes if dense, so rounding grows with their number
_GIL_CELLS = 500
_DENSE_IS_QUICKER = 0.06  # the share of stored cells above which a Gram product is quicker on dense slabs


def is_sparse(x: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(x)


def is_operator(x: object) -> bool:
    return "scipy.sparse.linalg" in sys.modules and isinstance(x, sys.modules["scipy.sparse.linalg"].LinearOperator)


def is_dask(x: object) -> bool:
    return hasattr(x, "__dask_graph__")


def on_device(x: object) -> bool:
    """Whether `x` belongs to an array library other than NumPy and Dask, such as PyTorch or CuPy."""
    if isinstance(x, np.ndarray | np.generic) or not hasattr(x, "__dlpack__") or not hasattr(x, "device"):
        return False
    from array_api_compat import is_array_api_obj

    return is_array_api_obj(x) and not is_dask(x)


def namespace(x: Matrix) -> Any:
    if not on_device(x):
        return np
    from array_api_compat import array_namespace

    return array_namespace(x)


def to_host(x: Matrix) -> Array:
    """`x` as a dense NumPy array."""
    if type(x) is np.ndarray:
        return x
    if is_sparse(x):
        return x.toarray()
    if on_device(x):
        from array_api_compat import is_array_api_strict_namespace, to_device

        xp = namespace(x)
        cpu = xp.__array_namespace_info__().default_device() if is_array_api_strict_namespace(xp) else "cpu"
        return np.require(np.from_dlpack(to_device(x, cpu)), requirements="W")  # older NumPy makes it read-only
    return np.asarray(x)


def beside(values: Matrix, x: Matrix) -> Matrix:
    """`values` on the device of `x`."""
    if not isinstance(values, np.ndarray) or not on_device(x):
        return values
    return namespace(x).asarray(np.array(values), device=x.device)


def as_float(x: Matrix, dtype: str = "float64") -> Matrix:
    if on_device(x):
        xp = namespace(x)
        return xp.astype(x, getattr(xp, dtype), copy=False)
    if is_operator(x):
        return x
    if is_sparse(x) and x.format == "csr" and x.dtype != dtype:
        return sharing(type(x), x.shape, x.data.astype(dtype), x.indices, x.indptr)
    if type(x) is np.ndarray and x.ndim == 2 and (x.itemsize not in x.strides or min(x.strides) <= 0):
        return np.ascontiguousarray(x, dtype)  # BLAS cannot walk these strides
    return x.astype(dtype, copy=False)


def stored_precision(x: Matrix) -> float:
    """The relative spacing of the numbers that `x` can hold; whole numbers count as float64."""
    xp = namespace(x)
    inexact = x.dtype.kind == "f" if xp is np else xp.isdtype(x.dtype, "real floating")
    return max(float(xp.finfo(x.dtype).eps), EPS) if inexact else EPS


def shifted(x: Matrix, shift: Array | None) -> Matrix:
    """x - shift in float64, where `shift` is one column or one row. Sparse blocks fill only where it is not zero."""
    if shift is None:
        return as_float(x)
    if type(x) is np.ndarray:
        return np.subtract(x, shift, dtype=np.float64)
    if is_sparse(x):
        from scipy.sparse import csr_array

        column, row = (shift, np.ones(x.shape[1])) if shift.ndim == 2 else (np.ones((x.shape[0], 1)), shift)
        return as_float(x) - csr_array(column) @ csr_array(row[None, :])
    return as_float(x) - beside(shift, x)


def scaled(x: Matrix, factors: Array | None) -> Matrix:
    """x * factors, where `factors` is one column or one row."""
    if factors is None:
        return x
    if is_sparse(x):
        x = x.tocsr()
        per_cell = np.repeat(factors[:, 0], np.diff(x.indptr)) if factors.ndim == 2 else factors[x.indices]
        return sharing(type(x), x.shape, x.data * per_cell, x.indices, x.indptr)
    return as_float(x) * beside(factors, x)


def times(x: Matrix, right: Array) -> Matrix:
    """x @ right, dense and on the device of `x`."""
    if type(x) is np.ndarray:
        return _product(x, right)
    if not on_device(x):
        return x @ right
    return as_float(x, right.dtype.name) @ beside(right, x)


def _product(a: Array, b: Array) -> Array:
    """a @ b, with the GIL released. NumPy's operator holds it for a result of few cells, however long the sums are."""
    if a.size + b.size < 2**14 or (cells := len(a) * b.size // len(b)) > _GIL_CELLS or not cells:
        return a @ b
    # BLAS cuts up the sums of a product by itself, unless one factor is a vector.
    long_sum = len(b) > LONGEST_SUM and b.ndim == 2 and 1 in (len(a), b.shape[1])
    if a.flags.forc and b.flags.forc and not long_sum:
        return np.dot(a, b)  # it would copy any other layout
    count = max(_GIL_CELLS // cells + 1, len(b) // 2048)
    if b.ndim == 1 or (length := len(b) // count) < 8:
        return a @ b
    end = count * length
    parts = a[:, :end].reshape(len(a), count, length).swapaxes(0, 1) @ b[:end].reshape(count, length, -1)
    return parts.sum(axis=0) + a[:, end:] @ b[end:]


def times_upper(x: Matrix, triangle: Array, out: Array | None = None) -> Matrix:
    """x @ triangle, in panels that skip most of the zeros. SciPy's triangular product would hold the GIL."""
    if type(x) is not np.ndarray:
        return times(x, triangle)
    if len(triangle) < 128:
        return np.matmul(x, triangle, out=out)
    product = np.empty(x.shape, np.result_type(x, triangle)) if out is None else out
    for start in range(0, len(triangle), 96):
        stop = start + 96
        np.matmul(x[:, :stop], triangle[:stop, start:stop], out=product[:, start:stop])
    return product


def inner(x: Matrix, other: Matrix) -> Array:
    """xᵀ @ other as a NumPy array."""
    if type(x) is np.ndarray and type(other) is np.ndarray:
        return _gram(x) if other is x else _product(other.T, x).T  # BLAS is quicker with the thin factor first
    if other is x and is_sparse(x) and x.nnz > _DENSE_IS_QUICKER * x.shape[0] * x.shape[1]:
        slabs = (x[start : start + 1024].toarray() for start in range(0, x.shape[0], 1024))
        return sum(slab.T @ slab for slab in slabs)
    return to_host(flipped(x) @ beside(other, x))


def flipped(x: Matrix) -> Matrix:
    """xᵀ, on the same cells."""
    if is_sparse(x) and x.format == "csr":
        from scipy.sparse import csc_array

        return sharing(csc_array, x.shape[::-1], x.data, x.indices, x.indptr)
    return x.T


def _gram(x: Array) -> Array:
    """Small whole numbers, such as genotypes and counts, multiply exactly in float32, and at twice the speed."""
    if min(x.shape) >= 192 and (np.abs(x[0]) < 128).all() and (x[0] == np.rint(x[0])).all():
        with np.errstate(invalid="ignore"):
            whole = x.astype(np.int8)
        if (whole == x).all():
            single = whole.astype(np.float32)
            gram = single.T @ single
            if gram.diagonal().max() < 2**24:  # by Cauchy-Schwarz, no partial sum was larger
                return gram.astype(x.dtype)
    return _product(x.T, x)


def sharing(kind: type, shape: tuple[int, int], data: Array, indices: Array, indptr: Array) -> Matrix:
    """A sparse matrix on these very arrays. SciPy's constructor, slicing and transpose copy a view's cells."""
    matrix = kind(shape, dtype=data.dtype)
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix


def squares(x: Matrix, axis: int) -> Array:
    """Sums of squares of the columns (axis 0) or rows (axis 1)."""
    if type(x) is np.ndarray:
        return np.einsum("ij,ij->j" if axis == 0 else "ij,ij->i", x, x)
    if is_sparse(x):
        x = x.tocsr()
        squared = sharing(type(x), x.shape, np.square(x.data), x.indices, x.indptr)
        return inner(squared, np.ones((x.shape[0], 1)))[:, 0] if axis == 0 else squared @ np.ones(x.shape[1])
    return to_host(namespace(x).sum(x * x, axis=axis))


def take(x: Matrix, indices: Array, axis: int) -> Matrix:
    # NumPy's take is the quicker way to gather columns, but first copies an array that is not in C order.
    if is_sparse(x) or (type(x) is np.ndarray and not (axis == 1 and x.flags.c_contiguous)):
        return x[indices] if axis == 0 else x[:, indices]
    return namespace(x).take(x, beside(indices, x), axis=axis)


def stack(parts: Sequence[Matrix], axis: int = 0) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if any(is_sparse(part) for part in parts):
        from scipy import sparse

        return (sparse.hstack if axis else sparse.vstack)([sparse.csr_array(part) for part in parts], format="csr")
    return namespace(parts[0]).concat(list(parts), axis=axis)


def find_not_finite(x: Matrix) -> tuple[Array, Array, Array]:
    """Rows, columns and values of the cells that are NaN or infinite, row by row."""
    if is_sparse(x):
        cells = x.tocsr().tocoo()
        bad = ~np.isfinite(cells.data)
        return cells.row[bad], cells.col[bad], cells.data[bad]
    xp = namespace(x)
    bad = ~xp.isfinite(x)
    rows, columns = xp.nonzero(bad)
    return to_host(rows), to_host(columns), to_host(x[bad])


def with_gaps_filled(x: Matrix, values: Array) -> Matrix:
    """A copy of `x` in which each cell that is not finite holds its column's value."""
    if is_sparse(x):
        x = x.tocsr()
        data = np.where(np.isfinite(x.data), x.data, values[x.indices])
        return type(x)((data, x.indices, x.indptr), shape=x.shape)
    xp = namespace(x)
    return xp.where(xp.isfinite(x), as_float(x), beside(values, x))
