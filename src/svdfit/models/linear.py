"""What least squares and ridge share: coefficients, predictions, and the span of the training rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from svdfit.errors import NotFiniteError, SvdfitError, UnavailableError, warn
from svdfit.linalg import small
from svdfit.linalg.implicit import View
from svdfit.linalg.planner import Problem
from svdfit.linalg.root import FULL_ACCURACY
from svdfit.linalg.solution import Solution
from svdfit.linalg.spectrum import Spectrum
from svdfit.models.data import Data, new_rows
from svdfit.models.missing import REMEDY
from svdfit.models.result import Result, lazy
from svdfit.sources import Block
from svdfit.sources.gaps import refuse_not_finite
from svdfit.sources.matrices import (
    Array,
    Matrix,
    as_float,
    beside,
    find_not_finite,
    is_dask,
    squares,
    take,
    times,
    to_host,
    with_gaps_filled,
)

_SPAN_SLACK = 1e-8  # the share of a column's spread by which a row may miss the span unremarked


class LinearResult(Result):
    _SAVED = (
        *Result._SAVED,
        *("target_names", "method", "reason", "converged", "history", "rank", "missing"),
        *("_coef", "_intercept", "_residual_norm", "_one_target", "_totals", "_scale", "_fill", "_span"),
        *("_noise", "_null"),
    )
    _SAVED_FOR_ROWS: ClassVar[tuple[str, ...]] = ("_residuals", "_observed", *Result._SAVED_FOR_ROWS)
    _UNSEEN: ClassVar[str]

    def __init__(self, data: Data, problem: Problem, solution: Solution, missing: str) -> None:
        super().__init__(data)
        self._problem, self._totals, self._scale, self._noise = problem, problem.totals, problem.scale, problem.noise
        self.target_names, self._one_target, self.missing = data.target_names, data.one_target, missing
        self.n_rows = problem.totals.count
        self._fill = problem.totals.mean if data.fill is None else data.fill
        self._adopt(solution)

    def _adopt(self, solution: Solution) -> None:
        assert solution.intercept is not None
        self._coef, self._intercept, self._residual_norm = solution.coef, solution.intercept, solution.residual_norm
        self.method, self.reason, self.converged = solution.method, solution.reason, solution.converged
        self.history = np.array(solution.history)
        if self._problem is not None and (rank := self._problem.known_rank) is not None:
            self.rank = rank
            if rank == len(self._coef):
                self._null = np.empty((rank, 0))
            elif self._unpenalized:
                self._null  # noqa: B018  # now, so that predictions never need the training data

    @property
    def _unpenalized(self) -> bool:
        return True

    def _shaped(self, per_target: Matrix) -> Any:
        """Without the last axis, if y was a vector."""
        if not self._one_target:
            return per_target
        return float(per_target[0]) if per_target.ndim == 1 else per_target[..., 0]

    @property
    def coef(self) -> Matrix:
        """One for each of `names`, by one for each target if there are several."""
        return beside(self._shaped(self._coef).copy(), self._device)

    @property
    def intercept(self) -> Any:
        return self._shaped(self._intercept)

    @property
    def has_intercept(self) -> bool:
        return self._totals.centred

    @property
    def column_sd(self) -> Array:
        """Each column's standard deviation, or its root mean square without an intercept."""
        return self._totals.lengths / self._totals.weight**0.5

    @lazy
    def rank(self) -> int | None:
        """Of the (centred) columns. None for data that are too large to factor."""
        return self._live(reread=False).rank_if_affordable()

    @property
    def r_squared(self) -> Any:
        """Around the mean, or around 0 without an intercept."""
        with np.errstate(all="ignore"):
            return self._shaped(1 - (self._residual_norm / self._totals.y_lengths) ** 2)

    def _spectrum(self, tolerance: float | None = FULL_ACCURACY) -> Spectrum:
        problem = self._live(reread=False)
        if not problem.gram_fits:
            raise UnavailableError("This needs a factorization, and the data are too large for one.")
        if not problem.has_spectrum(tolerance):
            problem.require_unchanged()
        return problem.spectrum(tolerance)

    # The training rows

    @lazy
    def _residuals(self) -> Matrix:
        coef = self._coef if self._scale is None else self._coef / self._scale[:, None]
        return self._live().matrix_of_rows().rows(lambda view: unweighted(view.y - to_host(view.times(coef)), view))

    @lazy
    def _observed(self) -> Matrix:
        source = self._live().matrix_of_rows().source
        return source.rows(
            lambda block: block.y * (1 if block.w is None else np.where(block.w > 0, 1, np.nan)[:, None])
        )

    @property
    def residuals(self) -> Matrix:
        """One for each row of the input, with NaN for those that were dropped."""
        return self._shaped(self._residuals)

    @property
    def observed(self) -> Matrix:
        return self._shaped(self._observed)

    @property
    def fitted(self) -> Matrix:
        return self.observed - self.residuals

    # New rows

    def new_data(self, new: Any) -> Data:
        """`new`, read as the training data were. Pass it on to read a file only once for several results."""
        return new if isinstance(new, Data) else new_rows(new, self.encoding, self._named, self._UNSEEN)

    def predict(self, new: Any) -> Matrix:
        """One prediction for each row. Gaps follow `missing`: NaN under "drop", the training mean under "mean".

        Without a penalty they are the minimum-norm fit's, with a warning for rows on which equally good fits disagree.
        """
        data = self.new_data(new)
        if self._unpenalized:
            try:
                null = self._null
            except SvdfitError:  # iterative fits learn the null space only if they still can
                null = np.empty(0)
            if null.size:
                return self._predict_with_check(data, null)
        return self._predict(data)

    def _predict(self, data: Data) -> Matrix:
        coef, intercept = self._coef, self._intercept
        return beside(self._shaped(self._for_rows(data, lambda x: to_host(times(x, coef)) + intercept)), data.device)

    def _predict_with_check(self, data: Data, null: Array) -> Matrix:
        probe = (null / self._slack(null)) @ small.seeded().uniform(1, 2, (null.shape[1], 1))
        right = np.hstack([self._coef, probe / (4 * null.shape[1] ** 0.5)])
        level = np.append(self._intercept, -self._totals.mean @ right[:, -1])
        precision = rounding_of(data)

        def of_rows(x: Matrix) -> Array:
            found = to_host(times(x, right)) + level
            if (suspects := np.flatnonzero(np.abs(found[:, -1]) > 1)).size:  # a huge row has rounding of its own
                rounding = to_host(times(abs(as_float(take(x, suspects, 0))), precision * np.abs(right[:, -1:])))
                found[suspects, -1] /= 1 + rounding[:, 0]
            return found

        found = self._for_rows(data, of_rows)
        if not is_dask(found) and (outside := np.flatnonzero(np.abs(found[:, -1]) > 1)).size:
            warn(
                f"{len(outside):,} of {len(found):,} rows (the first is row {outside[0] + 1:,}) lie outside the span "
                "of the training rows, so equally good fits disagree about them. outside_span says by how much."
            )
        return beside(self._shaped(found[:, :-1]), data.device)

    @lazy
    def _null(self) -> Array:
        """Null vectors in the columns' own units."""
        scale = np.reshape(1.0 if self._scale is None else self._scale, (-1, 1))

        def mix() -> Array:
            """Each column has an equal say, whatever its units."""
            sizes = self._sizes[:, None]
            draws = small.seeded().standard_normal(sizes.shape)
            return draws / np.where(sizes > 0, sizes, sizes.max() or 1) / scale

        self._spectrum(None)  # refuses data that have changed, or are too large to factor
        return self._live(reread=False).null_tests(mix) * scale

    @property
    def _sizes(self) -> Array:
        """The columns' lengths, with a floor under those that are mostly rounding."""
        return self._totals.lengths + 16 / _SPAN_SLACK * self._noise

    def _slack(self, null: Array) -> Array:
        """How far from 0 the product of a centred row with a null vector may be through rounding alone."""
        return _SPAN_SLACK / self._totals.weight**0.5 * small.lengths(null * self._sizes[:, None]) + 1e-300

    def outside_span(self, new: Any) -> Matrix:
        """The share of each (centred) new row's length that lies outside the span of the training rows.

        Above 0, fits that are equally good on the training data disagree about the row.
        """
        centre, outside, data = self._centring(), self._outside(), self.new_data(new)

        def share(x: Matrix) -> Array:
            z = centre(x).dense()
            whole = squares(z, 1)
            return np.minimum(np.sqrt(outside(z) * small.reciprocal(whole)) + 0 * whole, 1)[:, None]

        return beside(self._for_rows(data, share, width=len(self._coef))[:, 0], data.device)

    @lazy
    def _span(self) -> Array:
        """Orthonormal columns: the row space if there are `rank` of them, or else the null space."""
        spectrum = self._spectrum()
        if 2 * spectrum.rank <= len(self._coef):
            self._live()
            return spectrum.row_space()
        return spectrum.null_space()

    def _outside(self) -> Callable[[Matrix], Array]:
        """The function from centred rows to their squared lengths outside the span."""
        span, is_row_space = self._span, self._span.shape[1] == self.rank
        if is_row_space:
            return lambda z: squares(z - times(times(z, span), span.T), 1)
        return lambda z: squares(times(z, span), 1)

    def _centring(self) -> Callable[[Matrix], View]:
        view = self._totals.view(self._scale)
        return lambda x: view(Block(x, np.empty((x.shape[0], 0))))

    def _for_rows(self, data: Data, compute: Callable[[Matrix], Array], *, width: int = 1) -> Matrix:
        """Apply `compute` to each block. Bad cells show in its result, and only then are they looked for."""
        fill, missing = self._fill, self.missing
        if self.encoding.categories and missing != "drop":
            # NaN in an indicator marks an unseen level, which no mean stands for.
            indicators = {name for column in self.encoding.categories for name in self.encoding.names_of(column)}
            fill = np.where([name in indicators for name in self.names], np.nan, fill)

        def of_block(block: Block) -> Array:
            found = compute(block.x)
            if np.isfinite(found).all():
                return found
            _, columns, values = find_not_finite(block.x)
            if np.isinf(values).any() or (missing == "error" and np.isfinite(fill[columns]).any()):
                raise NotFiniteError("The new data hold a missing or infinite cell.")
            return compute(with_gaps_filled(block.x, fill)) if missing == "mean" else found

        with np.errstate(all="ignore"):
            try:
                return data.source.rows(of_block, width=width)
            except NotFiniteError:
                refuse_not_finite(data.source, data.cell_names, REMEDY, allow_gaps=missing != "error")
                raise

    def _terms(self, of_intercept: Any, of_coef: Array) -> Array:
        """One column of the coefficient table: each target's intercept, if any, and then its coefficients."""
        rows = np.vstack([np.broadcast_to(of_intercept, self._intercept.shape), of_coef])
        return rows[not self.has_intercept :].T.ravel()

    def columns(self) -> dict[str, Any]:
        terms = ["(intercept)"] * self.has_intercept + self.names
        table: dict[str, Any] = {
            "term": terms * len(self.target_names),
            "coef": self._terms(self._intercept, self._coef),
        }
        return table if self._one_target else {"target": [t for t in self.target_names for _ in terms]} | table


def rounding_of(new: Data) -> Array:
    """The share of itself by which a new row's cell may break a relation through rounding alone."""
    return np.maximum(8 * np.reshape(new.source.precision, (-1, 1)), 1e-12)


def unweighted(per_row: Array, view: View) -> Array:
    """Undo the factor √w, with NaN for rows of weight 0."""
    return per_row if view.row_scale is None else per_row / np.where(view.row_scale > 0, view.row_scale, np.nan)


def t_quantile(dof: Array | float, level: float) -> Array:
    """How many standard errors a two-sided interval reaches."""
    from scipy.special import stdtrit

    if not 0 < level < 1:
        raise SvdfitError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return stdtrit(dof, (1 + level) / 2)


def noise_variance_factor(weights: Any, n_rows: int) -> Array | float:
    """A new row of weight w has 1 / w times the noise variance."""
    w = np.asarray(weights, float)
    if w.shape not in ((), (n_rows,)) or not (w > 0).all():
        raise SvdfitError("weights must be one number above 0, or one for each new row.")
    return 1 / w[..., None]
