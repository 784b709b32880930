"""Ridge at one given penalty needs no SVD, as long as the penalty leaves the Gram matrix well conditioned."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.last_digits import is_cheap
from svdfit.linalg.moments import GramFailure, Moments
from svdfit.linalg.refine import Inverse, refine_tall, refine_wide
from svdfit.linalg.solution import Solution
from svdfit.linalg.stiff import STIFF, HiddenRank
from svdfit.sources.matrices import EPS, Array

if TYPE_CHECKING:
    from svdfit.linalg.planner import Problem


def by_cholesky(problem: Problem, alpha: Array) -> Solution | None:
    """`alpha` holds the same penalty for each target."""
    moments = problem.gram_moments
    if (inverse := _penalized_inverse(moments, alpha[0])) is None:
        return None
    if problem.wide:
        rows = problem.transposed
        coef, residual_norm, history = refine_wide(rows.matrix, rows.y, alpha, inverse, moments.magnitudes.max())
    else:
        start = inverse.apply(moments.cross)
        coef, residual_norm, history = refine_tall(problem.matrix, start, alpha, inverse, moments.magnitudes)
    solution = Solution(coef, residual_norm, "gram", "the penalized Gram matrix is well conditioned", history)
    with suppress(HiddenRank):
        return _clear_of_redundancies(problem, solution, alpha, inverse.amplification)
    return solution


def _penalized_inverse(moments: Moments, alpha: float) -> Inverse | None:
    """None where the penalized Gram matrix is ill conditioned: redundancies must then be found and removed."""
    unit = 1 / np.sqrt(moments.magnitudes**2 + alpha)[:, None]
    penalized = moments.gram_in(unit[:, 0])
    penalized.flat[:: len(unit) + 1] += alpha * unit[:, 0] ** 2
    triangle = small.cholesky(penalized, overwrite=True)
    if triangle is None or (size := small.inverse_norm(triangle)) > 1e6:
        return None
    return Inverse(lambda g: unit * small.solve_cholesky(triangle, unit * g), EPS * size, size**0.5)


def _clear_of_redundancies(problem: Problem, solution: Solution, alpha: Array, amplification: float) -> Solution:
    """Along a redundancy only the penalty holds rounding back. Where that could show, the redundancy is found."""
    coef, totals = solution.coef, problem.totals
    sizes = np.sqrt(problem.in_scaled_units(totals.lengths) ** 2 + alpha[0])[:, None]
    growth = amplification**2 * (solution.residual_norm * small.reciprocal(small.lengths(sizes * coef))).max()
    exposed = growth > 300 or problem.weight_spread > STIFF
    if growth > 1e5 or (exposed and is_cheap(problem, coef)):
        return problem.spectrum().solve(alpha)
    if exposed and totals.count >= 20 * len(coef):  # the root then costs little beside the Gram matrix
        try:
            cleared = problem.spectrum().root.project(coef)
        except GramFailure:  # method="gram" has no other route, and the solution is within its conditioning
            return solution
        # More than rounding means that the solution used a direction that the rank rule drops.
        if (small.lengths(sizes * (cleared - coef)) > 1e-10 * small.lengths(sizes * coef)).any():
            return problem.spectrum().solve(alpha)
        return replace(solution, coef=cleared)
    return solution
