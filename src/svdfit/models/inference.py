"""Sampling variation of least squares, in the coordinates of an orthonormal basis [√w / ‖√w‖, Q] for the columns."""

from typing import NamedTuple

import numpy as np

from svdfit.linalg.implicit import View
from svdfit.linalg.planner import Problem
from svdfit.linalg.root import Root
from svdfit.linalg.small import reciprocal
from svdfit.linalg.totals import Totals
from svdfit.sources import Block, Source
from svdfit.sources.matrices import Array, beside, inner, scaled, squares, stack, times, to_host

ROBUST_KINDS = ("HC0", "HC1", "HC2", "HC3")
FULL_LEVERAGE = 1 - 1e-9


class Estimate(NamedTuple):
    """A combination of coefficients. Everything but `estimable` is NaN if the data do not determine it."""

    estimate: Array
    stderr: Array
    t: Array
    p: Array
    low: Array
    high: Array
    estimable: bool


def level_column(block: Block, totals: Totals) -> Array:
    """The block's rows of the unit vector along the intercept; it has no column if there is no intercept."""
    w = np.ones(len(block.y)) if block.w is None else block.w
    return np.sqrt(w / totals.weight)[:, None][:, : int(totals.centred)]


def leverages(block: Block, totals: Totals) -> Array:
    """`block.x` holds rows of Q."""
    return squares(block.x, 1) + squares(level_column(block, totals), 1)


def highest_exact_leverage(problem: Problem, root: Root, coef: Array, residual_norm: Array) -> float:
    """Among the rows that are fitted all but exactly. A row's residual is at most √(1 − h) times the length of all."""
    totals = problem.totals
    rounding = 1e-9 * totals.y_lengths + (1e-9 * totals.lengths + 4 * problem.noise) @ np.abs(coef)
    bound, rows_of_q = 2 * (1 - FULL_LEVERAGE) ** 0.5 * residual_norm + rounding, root.left_product(None)

    def highest(view: View) -> float:
        exact = np.flatnonzero((np.abs(view.y - to_host(view.times(coef))) <= bound).all(axis=1))
        if not exact.size:
            return 0.0
        view = view.rows(exact)
        w = None if view.row_scale is None else view.row_scale[:, 0] ** 2
        return float(leverages(Block(rows_of_q(view), view.y, w), totals).max())

    return problem.matrix_of_rows().reduce(highest, max, width=root.rank)


def robust_covariance(rows: Source, qty: Array, totals: Totals, sd: Array, kind: str) -> Array:
    """Σ q qᵀ ω over the rows of the basis, for each target, where ω is the row's noise variance over `sd`²."""
    n, dof = totals.count, totals.dimensions - len(qty)

    def of_block(block: Block) -> Array:
        spare = 1 - leverages(block, totals)[:, None]
        noise = ((block.y - to_host(times(block.x, qty))) * reciprocal(sd)) ** 2
        if kind in ("HC2", "HC3"):
            # A row that fits itself says nothing of its own noise, so it gets the pooled estimate.
            noise = np.where(spare > 1 - FULL_LEVERAGE, noise / spare ** (1 + (kind == "HC3")), 1.0)
        basis = stack([beside(level_column(block, totals), block.x), block.x], axis=1)
        parts = (scaled(basis, np.sqrt(column)[:, None]) for column in noise.T)
        return np.stack([inner(part, part) for part in parts])

    return rows.reduce(of_block, width=len(qty)) * (n / np.float64(dof) if kind == "HC1" else 1)


def two_sided_p(t: Array, dof: int) -> Array:
    from scipy.special import stdtr

    return 2 * stdtr(dof, -np.abs(t))
