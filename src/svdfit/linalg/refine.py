"""Iterative refinement: correct a solution by the true residual until only rounding is left."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.gram import residual_sums
from svdfit.linalg.implicit import Implicit, View
from svdfit.linalg.moments import GramFailure
from svdfit.sources.matrices import EPS, Array, squares, to_host

_MOST_AMPLIFICATION = 1e11  # beyond this, rounding in long sums can stop corrections from shrinking
_MOST_STEPS = 16


class Inverse(NamedTuple):
    """An approximation to (Gram + α I)⁺."""

    apply: Callable[[Array], Array]
    error: float  # its relative error from squaring
    amplification: float  # 1 / its smallest singular value, with columns at length 1

    @property
    def contraction(self) -> float:
        """The share of an error that one correction may leave."""
        return min(1.0, 16 * self.error + EPS * self.amplification)


Refined = tuple[Array, Array, tuple[float, ...]]  # coefficients, residual norms, history


def refine_tall(matrix: Implicit, coef: Array, alpha: Array, inverse: Inverse, lengths: Array) -> Refined:
    """`lengths` are those of the columns."""
    progress = _Progress(inverse)
    while True:
        cross, residual_squares = residual_sums(matrix, coef)
        gradient = cross - alpha * coef
        step = inverse.apply(gradient)
        coef = coef + step
        size = np.sqrt(np.abs((gradient * step).sum(axis=0)))
        residual_norm = norm_after(step, residual_squares, cross, gradient, alpha)
        if progress.settled(size, small.lengths(lengths[:, None] * coef) + inverse.amplification * residual_norm):
            return coef, residual_norm, tuple(progress.history)


def norm_after(step: Array, residual_squares: Array, cross: Array, gradient: Array, alpha: Array) -> Array:
    """The residual norms after a `step` that solves for `gradient`, from their squares and Zᵀr before it."""
    return np.sqrt(np.maximum(residual_squares - (step * (2 * cross - gradient + alpha * step)).sum(axis=0), 0))


def refine_wide(
    transposed: Implicit, y: Array, alpha: Array, inverse: Inverse, norm: float, leftover: Array | float = 0.0
) -> Refined:
    """Coefficients are built as sums of Zᵀa, so they stay in the row space.

    `norm` is about that of Z, and `leftover` is the length of the part of y that no coefficients reach.
    """
    progress, residual = _Progress(inverse), y
    coef, dual, step = np.zeros(()), np.zeros(y.shape), inverse.apply(y)
    while True:

        def lift(view: View, step: Array = step) -> tuple[list[Array], Array]:
            part = view.times(step)
            return [to_host(part)], view.inner(part)

        parts, fitted = transposed.reduce(lift, width=y.shape[1])
        change = np.concatenate(parts)
        coef, dual, residual = coef + change, dual + step, residual - fitted
        size = np.sqrt(squares(change, 0) + alpha * squares(step, 0))
        reach = np.sqrt(squares(coef, 0) + alpha * squares(dual, 0))
        reach = reach + inverse.amplification * np.hypot(leftover, alpha * small.lengths(dual)) / norm
        if progress.settled(size, reach, floor=inverse.amplification):
            return coef, small.lengths(residual), tuple(progress.history)
        step = inverse.apply(residual - alpha * dual)


class _Progress:
    def __init__(self, inverse: Inverse) -> None:
        if inverse.amplification > _MOST_AMPLIFICATION:
            raise GramFailure("The columns are too nearly dependent for the Gram route. Use method='auto' or 'qr'.")
        self.contraction = inverse.contraction
        self.history: list[float] = []
        self._previous: Array | float = np.inf

    def settled(self, size: Array, reach: Array, floor: float = 1.0) -> bool:
        """Whether a correction of `size` leaves no more than the rounding of `reach`.

        Corrections that stop shrinking are accepted if they are down to `floor` roundings.
        """
        reach = np.maximum(reach, 1e-300)
        relative = float((size / reach).max())
        stalled, self._previous = not relative < (self._previous / reach).max() / 2, size
        self.history.append(relative)
        if relative * self.contraction <= EPS or (stalled and relative <= 256 * EPS * floor):
            return True
        if stalled or len(self.history) == _MOST_STEPS or not np.isfinite(relative):
            raise GramFailure("Refinement of the Gram route does not converge. Use method='auto' or 'qr'.")
        return False
