"""Products at twice the speed on a float32 copy, for iterations whose result is then checked in float64."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from svdfit.linalg.implicit import Implicit, View
from svdfit.sources.base import add
from svdfit.sources.matrices import Array, as_float, inner, on_device
from svdfit.sources.memory import fits_in_memory
from svdfit.sources.threads import blas_threads, in_parallel


def _fits_float32(longest: float) -> bool:
    return 1e-6 < longest < 1e6


def _rounded(view: View) -> View:
    return View(*(None if part is None else as_float(part, "float32") for part in view))


def rough_gram(matrix: Implicit, longest: float) -> Callable[[Array], Array] | None:
    """As `rough_normal`, from a Gram matrix in place of a copy."""
    if not _fits_float32(longest):
        return None

    def squared(view: View) -> Array:
        z = as_float(_rounded(view).dense(), "float32")
        return inner(z, z)

    gram = matrix.reduce(squared, width=matrix.n_columns)
    return lambda right: gram @ right.astype(np.float32)


def rough_normal(matrix: Implicit, longest: float) -> Callable[[Array], Array] | None:
    """`matrix.normal` to about 1e-7, or None if the copy or the longest column does not fit float32."""
    source = matrix.source
    if not source.in_memory or not _fits_float32(longest):
        return None
    if not fits_in_memory(16 * source.count_rows() * source.n_columns * (source.density or 1)):
        return None
    views = matrix.reduce(lambda view: [_rounded(view)], width=1 if source.density else 256)
    threads = 1 if on_device(views[0].x) else min(blas_threads.count(), len(views))

    def product(right: Array) -> Array:
        unit = np.abs(right).max(axis=0) + 1e-300
        right = (right / unit).astype(np.float32)

        def fold(share: Iterator[View]) -> Array:
            return functools.reduce(add, (view.normal(right) for view in share))

        return functools.reduce(add, in_parallel(fold, views, threads)) * unit

    return product
