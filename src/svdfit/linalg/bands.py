"""An SVD from symmetric eigenproblems, which take less than half the time.

The eigenvectors of AᵀA are good singular vectors only for the band of values near the largest. So A is rotated by them,
and the columns below that band are squared and rotated again, on their own smaller scale.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from svdfit.linalg import small
from svdfit.sources.matrices import EPS, Array, squares, times_upper

WORTH_BANDS = 128  # from this many columns up, several bands are quicker than LAPACK's SVD
_BAND = 24  # the ratio of singular values within which the backward error stays at LAPACK's
_FEW = 48  # up to this many columns, LAPACK's SVD is as quick


def banded_svd(a: Array, tolerance: float = 0.0) -> tuple[Array, Array, Array] | None:
    """U, s and V of a tall or square matrix: backward stable, or within a relative `tolerance`.

    None where LAPACK's SVD is the quicker, or the matrix is close to losing rank.
    """
    if (found := _rotated(a, _Level(max(tolerance, EPS)))) is None:
        return None
    u, v = found
    s = np.sqrt(squares(u, 0))
    u /= s
    if EPS * (s[0] / s.min()) ** 2 > max(tolerance, 128 * EPS) and not _straighten(u, s):
        return None
    order = np.argsort(-s, kind="stable")
    moved = np.flatnonzero(order != np.arange(len(s)))  # ties, by rounding
    u[:, moved], v[:, moved] = u[:, order[moved]], v[:, order[moved]]
    return u, s[order], v


class _Level(NamedTuple):
    tolerance: float
    top: float = 0.0  # the whole matrix's largest squared value, once it is known
    vetted: bool = False  # whether the spectrum was found to fall gently enough

    def floor(self, largest: float) -> float:
        """The lowest eigenvalue that is in one band with `largest`."""
        return largest * max(min(largest / (self.top or largest) / _BAND**2, EPS / self.tolerance), 1e-10)


def _rotated(a: Array, level: _Level) -> tuple[Array, Array] | None:
    """A V, whose columns are all but orthogonal, and V."""
    if level.top and a.shape[1] <= _FEW:
        v = np.linalg.svd(small.triangular(a))[2].T
        return a @ v, v
    gram = a.T @ a
    if not level.vetted and len(gram) > _FEW and not _falls_gently(a, gram, level):
        return _deflated(a, gram, level)
    values, v = small.eigenpairs(gram)
    turned, head = a @ v, np.count_nonzero(values >= level.floor(values[0]))
    if head < len(v):
        tail = _rotated(turned[:, head:], level._replace(top=level.top or values[0], vetted=True)) if head else None
        if tail is None:
            return None
        turned[:, head:], v[:, head:] = tail[0], v[:, head:] @ tail[1]
    return turned, v


def _falls_gently(a: Array, gram: Array, level: _Level) -> bool:
    """Whether the first band holds a good share of the values. Cholesky's pivots have their geometric mean."""
    triangle = a if a.shape == gram.shape and scipy.linalg.bandwidth(a)[0] == 0 else small.cholesky(gram)
    if triangle is None:
        return False
    largest, typical = small.norm_estimate(triangle) ** 2, np.exp(2 * np.log(np.abs(triangle.diagonal())).mean())
    return bool(typical * min(len(a) / len(gram), 4) ** 3 > level.floor(largest))


def _deflated(a: Array, gram: Array, level: _Level) -> tuple[Array, Array] | None:
    """Reflections split off a few values that tower over the rest, as those of large means or strong factors do."""
    if len(gram) <= 2 * _FEW or (strong := _dominant(gram, level)) is None:
        return None
    head, (left, right) = strong.shape[1], small.reflection(strong)
    turned = (a @ -left) @ right.T
    turned += a
    if (tail := _rotated(turned[:, head:], level._replace(top=level.top or squares(turned[:, :1], 0)[0]))) is None:
        return None
    v = np.eye(len(gram))
    turned[:, head:], v[head:, head:] = tail
    return turned, v - left @ (right.T @ v)


def _dominant(gram: Array, level: _Level) -> Array | None:
    image = gram @ small.seeded().standard_normal((len(gram), max(16, len(gram) // 32)))
    for _ in range(12):
        block = np.linalg.qr(image)[0]
        image = gram @ block
        values, turn = small.eigenpairs(block.T @ image)
        if not values[0] > 1e-24 * level.top:
            return None
        if not (count := np.count_nonzero(values > max(100 * values[-1], level.floor(values[0])))):
            return None
        vectors = block @ turn[:, :count]
        if small.lengths(image @ turn[:, :count] - vectors * values[:count]).max() < 8 * EPS * values[0]:
            return vectors
    return None


def _straighten(u: Array, s: Array) -> bool:
    """Take out of each column of U, in place, the rounding that it has along the stronger ones."""
    for _ in range(3):
        excess = np.triu(u.T @ u)
        np.fill_diagonal(excess, (excess.diagonal() - 1) / 2)
        size = np.linalg.norm(excess)
        if not size < 1e-2:
            return False
        s *= 1 + excess.diagonal()
        u -= times_upper(u.astype(np.float32), excess.astype(np.float32))  # a correction needs few digits
        if size < 1e-8:
            return True
    return False
