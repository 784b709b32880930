"""The thin SVD of a very tall array, in one pass for s and V and one more for U.

A sample of the rows has nearly the triangular factor R of the whole, so Q = A R⁻¹ is well conditioned whatever A is,
and its Gram matrix loses nothing. Q is kept, and becomes U in place.
"""

from collections.abc import Callable

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.leading import Leading
from svdfit.linalg.planner import Problem
from svdfit.linalg.root import FULL_ACCURACY, Root
from svdfit.sources import ArraySource, Block
from svdfit.sources.matrices import Array, as_float, inner, times_upper

_SAMPLE_ROWS = 8  # for each column, which leaves Q with a condition number near 2
_MOST_CONDITION = 6


def preconditioned_svd(tall: ArraySource, k: int) -> tuple[Leading, Callable[[Array], Array]] | None:
    """None where the plain Gram route is quicker, or where the sample does not stand for the whole."""
    n, d = tall.data.x.shape
    if n < 4 * _SAMPLE_ROWS * d or n * d < 2**20:
        return None
    sample = Problem(ArraySource(as_float(tall.sample(_SAMPLE_ROWS * d).x))).spectrum().root
    if sample.rank < d or sample.error <= 2 * FULL_ACCURACY or sample.amplification > 1e11:
        return None
    if not 1e-100 < sample.lengths.min() <= sample.lengths.max() < 1e100:
        return None
    rough = small.triangular(sample.matrix())
    inverse, q = small.invert_upper(rough), np.empty((n, d))
    beside_q = tall.attach(y=q)  # so that each block comes with its rows of Q

    def fill(block: Block) -> Array:
        times_upper(as_float(block.x), inverse, out=block.y)
        return inner(block.y, block.y)

    gram = beside_q.reduce(fill, width=d)
    correction = small.cholesky(gram) if np.isfinite(gram).all() else None
    if correction is None:
        return None
    undo = small.invert_upper(correction)
    if not small.norm_estimate(correction) * small.norm_estimate(undo) < _MOST_CONDITION:
        return None
    factors = Root.of_rows(small.product_of_triangles(correction, rough), np.arange(d)).svd(FULL_ACCURACY)
    p, s, v = factors.p, factors.s, factors.v

    def left(right: Array) -> Array:
        rotation = undo @ (p[:, :k] * np.sign((v[:, :k] * right).sum(axis=0)))
        beside_q.reduce(lambda block: np.copyto(block.y[:, :k], block.y @ rotation), lambda a, b: None, width=d)
        return np.ascontiguousarray(q[:, :k])

    reason = "a sample of the rows made the Gram matrix well conditioned"
    return Leading(s[:k], lambda count: v[:, :count], "gram", reason, 0.0), left
