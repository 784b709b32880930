"""Running a solver until its gradient, measured on the data, is small."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svdfit.errors import SvdfitError
from svdfit.linalg import small
from svdfit.linalg.iterative.descent import gradient_descent
from svdfit.linalg.iterative.equations import Equations, Solver
from svdfit.linalg.iterative.lsmr import lsmr
from svdfit.linalg.iterative.stochastic import stochastic_descent
from svdfit.linalg.solution import Solution
from svdfit.sources import Source
from svdfit.sources.inputs import as_columns
from svdfit.sources.matrices import EPS, Array

# The solver, its default tolerance, and its default limit on iterations.
METHODS: dict[str, tuple[Solver, float, int]] = {
    "gd": (gradient_descent, 1e-10, 10_000),
    "sgd": (stochastic_descent, 1e-8, 500),
    "gram-gd": (gradient_descent, 1e-10, 100_000),
    "parallel-gd": (gradient_descent, 1e-10, 100_000),
    "lsmr": (lsmr, 1e-13, 10_000),
}
_BEARABLE_GROWTH, _MOST_GROWTH = 10, 1e5


@dataclass(frozen=True)
class Iteration:
    """The user's settings; None is the method's default."""

    tol: float | None = None
    max_iter: int | None = None
    start: Array | None = None
    polish: bool = False  # go on past `tol` until the error is as small, or give up where that cannot be done


def iteration_settings(source: Source, method: str, x0: Any, tol: float | None, max_iter: int | None) -> Iteration:
    if method in ("gram", "qr", "svd") and not (x0 is None and tol is None and max_iter is None):
        raise SvdfitError(f"x0, tol and max_iter are for iterative methods, and method={method!r} is direct.")
    if tol is not None and not 0 < tol < 1:
        raise SvdfitError(f"tol must lie between 0 and 1, not {tol!r}.")
    if max_iter is not None and not max_iter >= 1:
        raise SvdfitError(f"max_iter must be at least 1, not {max_iter!r}.")
    start = None if x0 is None else as_columns(x0, "x0")[0].copy()
    if start is not None and (start.shape != (source.n_columns, source.n_targets) or not np.isfinite(start).all()):
        raise SvdfitError(
            f"x0 must hold one finite number for each of the {source.n_columns:,} columns and each target."
        )
    return Iteration(tol, max_iter, start)


def iterate(equations: Equations, method: str, settings: Iteration) -> Solution:
    """`history` holds the gradient's length relative to the first, with every column counted at length 1."""
    solver, tol, limit = METHODS[method]
    tol, limit = settings.tol or tol, settings.max_iter or limit
    unique = equations.independent or bool(equations.alpha.all())
    x = np.zeros(equations.moments.cross.shape)
    if settings.start is not None:
        x = settings.start if unique else _in_row_space(equations, settings.start)
    diagonal = equations.diagonal
    # Preconditioning leaves the row space, so it gives the minimum norm only where the solution is unique. On wide
    # data it also spreads the one eigenvalue α of the null space, which only uneven columns make up for.
    uneven, tall = small.spread(diagonal) > 100, len(diagonal) <= equations.n_rows
    if method == "lsmr" and ((tall or uneven) if unique else (uneven and has_full_rank(equations, limit, 1e-6))):
        equations = replace(equations, preconditioner=small.reciprocal(diagonal))
    x, residual_norm, history, converged = _run(equations, solver, x, tol, limit, settings.polish)
    reason = f"{len(history) - 1:,} iterations left a relative gradient of {history[-1]:.1e} (tolerance {tol:.0e})"
    return Solution(x, residual_norm, method, reason, tuple(history), converged)


def _run(
    equations: Equations, solver: Solver, x: Array, tol: float, limit: int, polish: bool
) -> tuple[Array, Array, list[float], bool]:
    lengths = np.sqrt(equations.diagonal)
    unit = small.reciprocal(lengths)
    first = np.maximum(small.lengths(equations.moments.cross * unit), EPS * equations.moments.y_lengths)

    exposure = (equations.moments.magnitudes[:, None] * unit).max(axis=0).clip(max=1)  # less under a large penalty

    def relative(gradient: Array) -> Array:
        return small.lengths(gradient * unit) * small.reciprocal(first)

    gradient, residual_norm = equations.gradient(x)
    history, last_start = [float(relative(gradient).max())], np.inf
    # The most by which a step has exceeded the gradient that it removed. A direction that only the penalty holds up
    # may not have shown yet, but will within two more digits.
    growth = np.minimum(lengths.max() ** 2 * small.reciprocal(equations.alpha), 100) * (not equations.independent)
    while True:
        terms = exposure * residual_norm + small.lengths(lengths * x)
        rounding = 4 * EPS * len(x) ** 0.5 * terms * small.reciprocal(first)
        goal = np.maximum(tol, rounding)
        converged = bool((relative(gradient) <= goal).all())
        if polish and growth.max() > _MOST_GROWTH:
            return x, residual_norm, history, False
        # A short column's coefficient counts for less in the gradient than in the solution.
        if polish and converged and (excess := np.maximum(growth, 1) * small.spread(lengths)).max() > _BEARABLE_GROWTH:
            goal, converged, polish = relative(gradient) / np.minimum(excess, _MOST_GROWTH), False, False
        if converged or len(history) > limit or not np.isfinite(history[-1]):
            return x, residual_norm, history, converged
        # A target that is done stays put: further steps would follow rounding errors out of the row space.
        active = relative(gradient) > goal
        if equations.rough_normal is not None:
            if history[-1] > last_start / 100:
                equations = replace(equations, rough_normal=None)  # too ill conditioned for float32
            else:
                goal, last_start = np.maximum(goal, 1e-5 * relative(gradient)), history[-1]
        for step, estimate in solver(equations, gradient):
            x, sizes = x + step * active, relative(estimate) * active
            history.append(float(sizes.max()))
            if polish:
                removed, gradient = small.lengths((gradient - estimate) * unit), estimate
                growth = np.maximum(growth, active * small.lengths(step * lengths) * small.reciprocal(removed))
            active &= sizes > goal / 2
            if not active.any() or len(history) > limit:
                break
        gradient, residual_norm = equations.gradient(x)
        history[-1] = float(relative(gradient).max())


def _approaches(equations: Equations, known: Array, limit: int) -> Iterator[Array]:
    """Iterates for the target Z known, without a penalty. Steps from 0 reach only what the data determine."""
    equations = replace(equations, alpha=np.zeros(known.shape[1]))
    gradient, x = equations.product(known), np.zeros(known.shape)
    unit = small.reciprocal(np.sqrt(equations.diagonal))
    goal = 1e-13 * small.lengths(gradient * unit)
    active = goal > 0
    for _, (step, estimate) in zip(range(limit), lsmr(equations, gradient)):
        x += step * active
        yield x
        active &= small.lengths(estimate * unit) > goal
        if not active.any():
            break


def _in_row_space(equations: Equations, start: Array) -> Array:
    """No gradient ever corrects the part of a warm start that the data do not determine."""
    *_, last = _approaches(equations, start, METHODS["lsmr"][2])
    return last


def has_full_rank(equations: Equations, limit: int, margin: float) -> bool:
    """Whether the data give back a random vector, which shows that no direction of the columns in use is missing or
    too weak for the gradient to show. The chance of a fluke is about `margin`."""
    lengths = np.sqrt(replace(equations, alpha=np.zeros(1)).diagonal)
    if np.count_nonzero(lengths) > equations.n_rows:
        return False
    unit = small.reciprocal(lengths)
    probe = small.seeded().standard_normal(unit.shape) * unit
    iterates = _approaches(replace(equations, preconditioner=unit**2), probe, limit)
    return any(small.lengths((x - probe) * lengths)[0] < margin for x in iterates)
