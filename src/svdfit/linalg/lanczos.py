"""The largest singular values by block Lanczos on ZᵀZ, with thick restarts.

The search runs on a float32 copy where that fits. Each round ends in float64, with a backward-stable SVD of Z V and
measured residuals. Vectors that pass are projected out of the next round, so small values keep their digits.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.implicit import Implicit, View
from svdfit.linalg.repeated import exact_normal, rough_gram, rough_normal, through_gram
from svdfit.linalg.summary import Summary, merge, summarize
from svdfit.sources import Block
from svdfit.sources.matrices import EPS, Array, to_host

_MOST_ROUNDS = 16


class Ritz(NamedTuple):
    s: Array
    vectors: Array  # d × k
    image: Array | None  # Z @ vectors, for data in memory
    residual: float  # the largest ‖Zᵀu − s v‖ / s
    converged: bool


def block_size(k: int, sparse: bool) -> int:
    """Dense products cost little more for 32 vectors than for one. Sparse ones are paid for by the vector."""
    return 8 if sparse and k < 12 else 16 if sparse or k <= 12 else 32


def top_singular(
    matrix: Implicit, k: int, tol: float, most_products: int, size: float | None, squared: bool = False
) -> Ritz:
    """Stop when ‖Zᵀu − s v‖ ≤ tol s for each of the `k` triplets. `size` is the longest column's length, if known.

    With `squared`, the first round searches a Gram matrix, whose products do not count. If that was a long search in
    float32, the second round has a float64 one.
    """
    rng, d = small.seeded(), matrix.n_columns
    starts = block = block_size(k, matrix.source.density is not None)
    budget = _Budget(most_products)
    rough = None if size is None else (rough_gram if squared else rough_normal)(matrix, size)
    locked, start = np.empty((d, 0)), rng.standard_normal((d, block))
    for _ in range(_MOST_ROUNDS):
        product = rough or (through_gram(matrix) if squared else exact_normal(matrix))
        allowance = _Budget(4 * d) if squared else budget
        found = _search(product, locked, start, k - locked.shape[1], tol / 3, 1e-7 if rough else 0.0, allowance)
        s, vectors, residuals, image = _measure(matrix, np.hstack([locked, found]))
        if squared:
            long_search = 4 * d - allowance.left > d / 5  # a second Gram matrix then pays
            squared = bool(rough) and long_search and EPS * s[0] ** 2 < tol / 30 * s[-1] ** 2
        rough = None
        rounding = 8 * d**0.5 * EPS * s[0]
        passed = (residuals <= (tol * s + rounding) * s) | (s <= rounding)
        good = k if passed.all() else int(passed.argmin())
        # A block finds no more copies of a value than it had starting vectors.
        doubt = np.minimum(residuals * small.reciprocal(s), tol * s) / 2
        tied = np.flatnonzero((s + doubt)[starts - 1 : k - 1] >= (s * (1 - 1e-4) - doubt)[: max(k - starts, 0)])
        tied = tied[s[tied] * (1 - tol) > s[-1] + rounding]
        if (good == k and not tied.size) or budget.left <= 0:
            break
        if good < k:
            locked, start = vectors[:, :good], np.hstack([vectors[:, good:], rng.standard_normal((d, 2))])
        else:
            locked, start = vectors[:, : tied[0] + starts], rng.standard_normal((d, starts))
            starts *= 2
    worst = (residuals * small.reciprocal(np.where(s > rounding, s * s, 0))).max()
    return Ritz(np.where(s > rounding, s, 0), vectors, image, float(worst), good == k and not tied.size)


class _Budget:
    def __init__(self, products: int) -> None:
        self.left = products


def _search(
    product: Callable[[Array], Array],
    locked: Array,
    start: Array,
    k: int,
    tol: float,
    resolution: float,
    budget: _Budget,
) -> Array:
    """Ritz vectors orthogonal to `locked`, good to `tol` or as far as the products' relative `resolution` allows."""
    (d, fixed), width = locked.shape, start.shape[1]
    room = min(d - fixed, max(6 * k + 4 * width, 16 * width))
    basis, projected = np.empty((fixed + room, d)), np.zeros((room, room))  # vectors are rows, so slices are contiguous
    basis[:fixed] = locked.T
    block, size, recent, next_check = _orthonormal(start.T[:room], basis[:fixed]), 0, 0, k
    while True:
        new = slice(size, size + len(block))
        basis[fixed:][new], size = block, new.stop
        image = np.ascontiguousarray(product(np.ascontiguousarray(block.T)).T, np.float64)
        budget.left -= len(block)
        near = basis[fixed + recent : fixed + size]
        projected[new, recent:size] = image @ near.T
        image -= projected[new, recent:size] @ near
        far = image @ basis[: fixed + size].T
        image -= far @ basis[: fixed + size]
        projected[new, :size] += far[:, fixed:]
        recent, free = new.start, d - fixed - size
        full = size + min(width, free) > room
        block = _orthonormal(image[:free], basis[: fixed + size], clean=True)
        if size >= next_check or full or not free:
            values, ritz = np.linalg.eigh(projected[:size, :size])  # reads the lower triangle
            values, ritz = values[::-1], ritz[:, ::-1]
            residuals = small.lengths((block @ image.T) @ ritz[new, :k])
            shortfall = (
                residuals
                / np.maximum(
                    tol * values[:k]
                    + resolution * np.sqrt(np.abs(values[0] * values[:k]))
                    + (1e-15 + resolution / 1e3) * values[0],
                    1e-300,
                )
            ).max()
            if shortfall <= 1 or budget.left <= 0 or not free:
                return (ritz[:, :k].T @ basis[fixed : fixed + size]).T
            next_check = size + width * (1 if shortfall < 1e3 else 2)
            if full:
                size = max(k, min(2 * k + width, room - 2 * width))
                basis[fixed : fixed + size] = ritz[:, :size].T @ basis[fixed : fixed + len(ritz)]
                projected[:] = 0
                projected[:size, :size] = np.diag(values[:size])
                recent, next_check = 0, size + 2 * width


def _orthonormal(rows: Array, against: Array, *, clean: bool = False) -> Array:
    """Orthonormal rows that span `rows` outside `against`. `clean` says that `against` is already projected out."""
    if not len(rows):
        return rows
    if clean:
        values, vectors = np.linalg.eigh(rows @ rows.T)
        if values[0] > 1e-3 * values[-1] > 1e-200:
            quick = (vectors / np.sqrt(values)).T @ rows
            if np.abs(quick[0] @ against.T).max() < 1e-12:
                return quick
    # Where the Krylov space is exhausted, a trace of noise supplies new directions.
    unit = np.abs(rows).max() or 1.0
    rows = rows / unit + 1e-14 * small.seeded(1 + len(against)).standard_normal(rows.shape)
    for _ in range(3):
        rows = np.linalg.qr((rows - rows @ against.T @ against).T)[0].T
    return rows


def _measure(matrix: Implicit, vectors: Array) -> tuple[Array, Array, Array, Array | None]:
    """Singular values and vectors within the span of `vectors`, the lengths of ZᵀZ v − s² v, and Z v if it is cheap."""
    keep = matrix.source.in_memory

    def summary_of(image: Array) -> Summary | None:
        return summarize(Block(image, image[:, :0]), False, "gram")

    def of_block(view: View) -> tuple[Summary | None, Array, list[Array]]:
        image = view.times(vectors)
        return None if keep else summary_of(to_host(image)), view.inner(image), [to_host(image)] if keep else []

    summary, normal, images = matrix.reduce(
        of_block,
        lambda a, b: (merge(a[0], b[0]), a[1] + b[1], a[2] + b[2]),
        width=vectors.shape[1] if matrix.source.density or keep else 512,
    )
    image = np.concatenate(images) if keep else None
    summary = summary if image is None else summary_of(image)
    assert summary is not None
    _, s, rotation = np.linalg.svd(summary.factor)
    s = np.pad(s, (0, len(rotation) - len(s)))
    normal = normal @ rotation.T
    for _ in range(2):
        normal -= vectors @ (vectors.T @ normal)
    return s, vectors @ rotation.T, small.lengths(normal), None if image is None else image @ rotation.T
