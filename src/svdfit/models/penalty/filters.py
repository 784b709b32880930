"""The share that a penalty takes from each direction, in a form that keeps its meaning at α = 0 and α = ∞."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from svdfit.sources.matrices import Array, Matrix, as_float, times, to_host

_CACHED_CELLS = 2**16
_BAND_WIDTH = 1.2  # in log s


class Taken(NamedTuple):
    """α / (s² + α) = level · shape, where `level` is the share for the weakest direction.

    Where the data are fitted exactly at α = 0, residuals are ratios in which `level` cancels, and `shape` remains.
    """

    level: Array  # one for each penalty
    shape: Array  # directions × penalties

    @property
    def share(self) -> Array:
        return self.level * self.shape


def taken(s: Array, alphas: Array) -> Taken:
    """Directions with s = ∞ are not penalized."""
    weakest = s.min(initial=np.inf)
    if weakest == np.inf:
        return Taken(np.ones(len(alphas)), np.zeros((len(s), len(alphas))))
    ratio, relative = np.minimum(alphas / weakest / weakest, 1e300), np.square(s / weakest)[:, None]
    return Taken(ratio / (1 + ratio), (1 + ratio) / (relative + ratio))


class Shrinkage:
    """Products left @ (shape[:, a] · coordinates), for every penalty a and every target.

    Over a band of directions with like singular values, the filter's matrix has low rank. With many targets, only
    that many products are formed for each band, and mixed afterwards. Half are so small that float32 holds them.
    """

    def __init__(self, s: Array, shape: Array, coordinates: Array) -> None:
        self.n_penalties, self.n_targets = shape.shape[1], coordinates.shape[1]
        bands, self.mix = [(slice(0, len(s)), shape)], None
        if self.n_targets >= 8 and len(s) >= 128 and self.n_penalties > 24 and (edges := _band_edges(s)):
            sizes = np.abs(coordinates).max(axis=0)
            minor = np.float32 if sizes.min() > 1e-15 and sizes.max() < 1e15 else np.float64
            parts = [(slice(a, b), *part) for a, b in pairwise(edges) for part in _low_rank(shape[a:b], minor)]
            bands, self.mix = [part[:2] for part in parts], np.vstack([part[2] for part in parts]).T
        self.bands = [(band, _by_target(left, coordinates[band])) for band, left in bands]

    def squared_errors(self, left: Matrix, base: Array, level: Array, spare: Array | None = None) -> Array:
        """Σ over rows of ((base + level · product) / spare)², penalties × targets.

        `base` is rows × targets, `spare` is rows × penalties, and `level` is that too, or just penalties.
        """
        total, (n, t) = np.zeros((self.n_penalties, self.n_targets)), base.shape
        tall = max(128, 2**21 // sum(right.shape[1] for _, right in self.bands))  # enough rows for BLAS to work well
        for first in range(0, n, tall):
            rows = slice(first, min(first + tall, n))
            found = (times(as_float(left[rows, band], right.dtype.name), right) for band, right in self.bands)
            products = [to_host(product).reshape(rows.stop - first, -1, t) for product in found]
            parts = base[rows], level if level.ndim == 1 else level[rows], None if spare is None else spare[rows]
            total += _plain_sums(products[0], *parts) if self.mix is None else _mixed_sums(products, self.mix, *parts)
        return total


def _band_edges(s: Array) -> list[int]:
    """Where bands of the falling `s` begin and end. Unpenalized directions lead, and are in no band."""
    first = int(np.isinf(s).sum())
    band = np.log(s[first:] / s[first : first + 1]) // -_BAND_WIDTH
    edges = [first]
    for edge in first + 1 + np.flatnonzero(np.diff(band)):
        if edge - edges[-1] >= 64 <= len(s) - edge:  # a short band would cost more in mixing than it saves
            edges.append(int(edge))
    return [*edges, len(s)] if first < len(s) else []


def _by_target(left: Array, coordinates: Array) -> Array:
    product = left[:, :, None] * coordinates[:, None, :].astype(left.dtype, copy=False)
    return product.reshape(len(left), left.shape[1] * coordinates.shape[1])


def _low_rank(shape: Array, minor: type) -> list[tuple[Array, Array]]:
    """Pairs of factors whose products add up to `shape`, and hold each column to the same relative error."""
    unit = np.maximum(shape.max(axis=0), 1e-300)
    _, sizes, mix = np.linalg.svd(shape / unit, full_matrices=False)
    # Strong directions have tiny entries but large coordinates, so a wide band must keep more.
    least = sizes[0] * (shape / unit).min()
    terms = (mix[sizes > 1e-3 * least], np.float64), (mix[(sizes <= 1e-3 * least) & (sizes > 1e-10 * least)], minor)
    return [((shape / unit @ rows.T).astype(dtype), rows * unit) for rows, dtype in terms if len(rows)]


def _plain_sums(residuals: Array, base: Array, level: Array, spare: Array | None) -> Array:
    residuals *= level[..., None]
    residuals += base[:, None, :]
    if spare is not None:
        residuals /= spare[:, :, None]
    return np.einsum("iat,iat->at", residuals, residuals)


def _mixed_sums(products: list[Array], mix: Array, base: Array, level: Array, spare: Array | None) -> Array:
    """One small product for each row does the mixing, the adding and the dividing, within the cache."""
    (n, t), total = base.shape, np.zeros((len(mix), base.shape[1]))
    weights = np.ones((n, len(mix), mix.shape[1] + 1))
    weights[:, :, :-1] = level[..., None] * mix
    if spare is not None:
        weights /= spare[:, :, None]
    short = max(1, _CACHED_CELLS // (len(mix) * t))
    for rows in (slice(start, start + short) for start in range(0, n, short)):
        residuals = weights[rows] @ np.concatenate([*(part[rows] for part in products), base[rows, None, :]], axis=1)
        total += np.einsum("iat,iat->at", residuals, residuals)
    return total
