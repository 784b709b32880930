"""The normal equations, as the iterative solvers see them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.gram import residual_sums
from svdfit.linalg.implicit import Implicit
from svdfit.linalg.moments import Moments
from svdfit.linalg.repeated import Product
from svdfit.sources.matrices import Array


@dataclass(frozen=True)
class Equations:
    matrix: Implicit
    normal: Product  # ZᵀZ @ x, from the data or from the Gram matrix
    moments: Moments
    alpha: Array  # one for each target
    n_rows: int
    independent: bool = False  # whether the columns in use are known to be
    preconditioner: Array | float = 1.0
    rough_normal: Product | None = None  # stands in for the matrix in products, never in gradients

    @property
    def diagonal(self) -> Array:
        gram = self.moments.gram
        return np.maximum(gram if gram.ndim == 1 else gram.diagonal(), 0)[:, None] + self.alpha

    def product(self, x: Array) -> Array:
        return (self.rough_normal or self.normal)(x) + self.alpha * x

    def gradient(self, x: Array) -> tuple[Array, Array]:
        """The downhill gradient Zᵀ(y − Z x) − α x and the residual norms, both measured on the data."""
        if not x.any():
            return self.moments.cross, self.moments.y_lengths
        cross, residual_squares = residual_sums(self.matrix, x)
        return cross - self.alpha * x, np.sqrt(residual_squares)


# From the equations and a gradient: each step, with the gradient after it.
Solver: TypeAlias = Callable[[Equations, Array], Iterator[tuple[Array, Array]]]


def dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)


def best_step(equations: Equations, gradient: Array, direction: Array) -> tuple[Array, Array]:
    """The step along `direction` that lowers the loss most, and the gradient after it."""
    image = equations.product(direction)
    length = dots(gradient, direction) * small.reciprocal(dots(direction, image))
    return length * direction, gradient - length * image
