"""ZᵀZ @ right for iterations, which repeat it so often that it pays to prepare the blocks once.

The rough products run at twice the speed in float32, for iterations whose result is then checked in float64.
"""

import functools
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from svdfit.linalg.implicit import Implicit, View
from svdfit.sources.base import add
from svdfit.sources.matrices import Array, Matrix, as_float, flipped, inner, is_sparse, on_device
from svdfit.sources.memory import fits_in_memory
from svdfit.sources.threads import blas_threads, in_parallel

Product: TypeAlias = Callable[[Array], Array]


def exact_normal(matrix: Implicit) -> Product:
    """Dense blocks are quick to prepare, and keeping them could mean a copy of the data."""
    return (matrix.source.density and _on_kept_blocks(matrix, lambda view: view)) or matrix.normal


def rough_normal(matrix: Implicit, longest: float) -> Product | None:
    """To about 1e-7, or None if the copy or the longest column does not fit float32."""
    if not _fits_float32(longest) or (rough := _on_kept_blocks(matrix, _rounded)) is None:
        return None

    def product(right: Array) -> Array:
        unit = np.abs(right).max(axis=0) + 1e-300
        return rough((right / unit).astype(np.float32)) * unit

    return product


def rough_gram(matrix: Implicit, longest: float) -> Product | None:
    """As `rough_normal`, from a Gram matrix in place of a copy."""
    return through_gram(matrix, "float32") if _fits_float32(longest) else None


def through_gram(matrix: Implicit, dtype: str = "float64") -> Product:
    def squared(view: View) -> Array:
        z = as_float((_rounded(view) if dtype == "float32" else view).dense(), dtype)
        return inner(z, z)

    gram = matrix.reduce(squared, width=matrix.n_columns)
    return lambda right: gram @ right.astype(dtype)


def _fits_float32(longest: float) -> bool:
    return 1e-6 < longest < 1e6


def _rounded(view: View) -> View:
    return View(*(None if part is None else as_float(part, "float32") for part in view))


def _on_kept_blocks(matrix: Implicit, convert: Callable[[View], View]) -> Product | None:
    source = matrix.source
    if not source.in_memory or not fits_in_memory(16 * source.count_rows() * source.n_columns * (source.density or 1)):
        return None
    views = matrix.reduce(lambda view: [convert(view)], width=1 if source.density else 256)
    blocks = [(view, flipped(view.x) if is_sparse(view.x) else None) for view in views]
    threads = 1 if on_device(views[0].x) else min(blas_threads.count(), len(views))

    def product(right: Array) -> Array:
        def fold(share: Iterator[tuple[View, Matrix]]) -> Array:
            return functools.reduce(add, (view.normal(right, transpose) for view, transpose in share))

        return functools.reduce(add, in_parallel(fold, blocks, threads))

    return product
