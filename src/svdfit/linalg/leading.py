"""The largest singular values with their right vectors, from whichever route found them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from svdfit.errors import ConvergenceWarning, warn
from svdfit.linalg import small
from svdfit.linalg.lanczos import Ritz
from svdfit.linalg.moments import Moments
from svdfit.linalg.spectrum import Spectrum
from svdfit.linalg.wide import Transposed
from svdfit.sources.matrices import EPS, Array, Matrix, inner, times, to_host


@dataclass(frozen=True)
class Leading:
    s: Array  # padded with zeros beyond the rank
    _vectors: Callable[[int], Array]  # the first so many, up to the rank
    method: str
    reason: str
    error: float  # s[0] may be off by this share of itself, and s[j] by this times (s[0] / s[j])²
    rest: float | None = None  # the length of all further singular values, where they are known
    converged: bool = True
    left: Callable[[Array], Array] | None = None  # from V to Z V, where the route has that already

    def vectors(self, count: int) -> Array:
        """V, d × count, under the sign rule."""
        vectors = small.completed(self._vectors(min(count, int(np.count_nonzero(self.s)))), count)
        return vectors * small.signs(vectors)

    @classmethod
    def of_ritz(cls, ritz: Ritz, tol: float, rows: Transposed | None) -> Leading:
        reason = f"block Lanczos reached a relative residual of {ritz.residual:.1e} (tolerance {tol:.0e})"
        if not ritz.converged:
            warn(f"The singular values did not converge: {reason}. Raise tol.", ConvergenceWarning)
        s, vectors, image = ritz.s, ritz.vectors, ritz.image
        found = cls(s, _right_vectors(s, vectors, rows), "lanczos", reason, 0.0, None, ritz.converged)
        if image is None:
            return found
        if rows is not None:
            return replace(found, _vectors=lambda count: straightened(image[:, :count] / s[:count], s[:count]))
        return replace(found, left=lambda right: image @ (vectors.T @ right))


def gram_leading(moments: Moments, rows: Transposed | None, k: int, accuracy: float, floor: float) -> Leading | None:
    """None unless squaring leaves each value within `accuracy` of itself, and above the rank rule's `floor`."""
    values, vectors = small.eigenpairs(moments.gram, k)
    if not values[-1] > max(EPS / accuracy * max(values[0], moments.magnitudes.max() ** 2), floor**2):
        return None
    s = _padded(np.sqrt(values), k)
    reason = "the Gram matrix holds these singular values accurately"
    rest = 0.0 if k >= len(moments.gram) else None
    return Leading(s, _right_vectors(s, vectors, rows), "gram", reason, EPS, rest)


def spectrum_leading(spectrum: Spectrum, k: int) -> Leading:
    s = _padded(spectrum.s[:k], k)
    rest = float(small.lengths(spectrum.s[k:, None])[0])
    return Leading(s, spectrum.right_vectors, spectrum.method, spectrum.reason, 0.0, rest)


def _padded(s: Array, k: int) -> Array:
    return np.concatenate([s, np.zeros(k - len(s))])


def _right_vectors(s: Array, vectors: Array, rows: Transposed | None) -> Callable[[int], Array]:
    """For wide data, `vectors` are the left ones."""
    if rows is None:
        return lambda count: vectors[:, :count]
    return lambda count: straightened(to_host(rows.matrix.times(vectors[:, :count] / s[:count])), s[:count])


def straightened(vectors: Matrix, s: Array) -> Matrix:
    """Z v / s picks up rounding along the stronger directions. This removes it, where it would show."""
    if not len(s) or s[0] < 30 * s[-1]:
        return vectors
    triangle = small.cholesky(inner(vectors, vectors))
    return vectors if triangle is None else times(vectors, small.invert_upper(triangle))
