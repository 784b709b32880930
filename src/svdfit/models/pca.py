"""Principal components."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from svdfit.errors import NotFiniteError, SvdfitError, UnavailableError
from svdfit.linalg import small
from svdfit.linalg.functions import whole_number
from svdfit.linalg.leading import Leading
from svdfit.linalg.planner import Problem
from svdfit.models import lowrank
from svdfit.models.data import Data, intake, new_rows
from svdfit.models.result import Result, lazy
from svdfit.sources import ArraySource, Block
from svdfit.sources.caching import cached_property
from svdfit.sources.gaps import refuse_not_finite
from svdfit.sources.inputs import as_source
from svdfit.sources.matrices import (
    Array,
    Matrix,
    as_float,
    beside,
    find_not_finite,
    shifted,
    squares,
    take,
    times,
    to_host,
)
from svdfit.sources.memory import require_memory
from svdfit.tables.names import counted, listing, unused


def pca(
    X: Any,
    rank: Any = "auto",
    *,
    center: bool = True,
    scale: bool = False,
    weights: Any = None,
    whiten: bool = False,
    tol: float = 1e-6,
    drop: Iterable[str] = (),
    categorical: Iterable[str] = (),
) -> PCAResult:
    """The best approximation of the (centred) data by `rank` directions.

    rank: a number; "auto" (the Gavish-Donoho threshold), "parallel" or "holdout"; or a share of the variance.
    scale: give each column standard deviation 1 first. whiten: give the scores variance 1.
    tol: as in `linalg.svd`. Missing cells are filled with what the other cells predict for them.
    """
    request = lowrank.check_rank(rank)
    if not 0 < tol < 1:
        raise SvdfitError(f"tol must lie between 0 and 1, not {tol!r}.")
    data = intake(X, None, weights, drop=drop, categorical=categorical)

    def build(data: Data) -> PCAResult:
        return PCAResult(data, Problem(data.source, centred=bool(center), standardize=scale), request, whiten, tol)

    with small.numerics(data.source.n_rows, data.source.n_columns):
        try:
            return build(data)
        except NotFiniteError:
            pass
        filled, gaps = _with_gaps_filled(data, request)
        result = build(filled)
        result.gaps = gaps
        return result


def dense_cells(data: Data, work: str) -> Block:
    """All rows as one float64 array with NaN for gaps."""
    source = data.source
    require_memory(24 * source.count_rows() * source.n_columns, work, "Use fewer rows or columns.")
    block = source.collect(work)
    block = block._replace(x=to_host(as_float(block.x)))
    if np.isinf(block.x).any():
        refuse_not_finite(ArraySource(*block), data.cell_names, "", allow_gaps=True)
    return block


def _with_gaps_filled(data: Data, request: lowrank.RankRequest) -> tuple[Data, Array]:
    block = dense_cells(data, "Filling the gaps")
    in_use = slice(None) if block.w is None else block.w > 0
    filled, gaps = np.zeros(block.x.shape), np.isnan(block.x[in_use])
    filled[in_use] = np.nan_to_num(lowrank.complete(block.x[in_use], request))
    empty = gaps.all(axis=0)
    notes = [f"Filled {counted(gaps[:, ~empty].sum(), 'gap')} with what the other cells predict."]
    if empty.any():
        notes.append(
            f"Took as constant because they are empty: {listing(np.array(data.encoding.names)[empty].tolist())}."
        )
    source = ArraySource(filled, w=block.w)
    source.precision = data.source.precision
    return replace(data, source=source, notes=data.notes + notes), np.isnan(block.x)


class PCAResult(Result):
    kind = "pca"
    _SAVED = (
        *Result._SAVED,
        *("choice", "method", "reason", "converged", "whiten", "spectrum", "rule_ranks"),
        *("_s", "_vectors", "_totals", "_scale", "_total", "_rest"),
    )
    gaps: Array | None = None  # which cells were missing, if any were
    _SAVED_FOR_ROWS = ("_scores", *Result._SAVED_FOR_ROWS)

    def __init__(self, data: Data, problem: Problem, request: lowrank.RankRequest, whiten: bool, tol: float) -> None:
        super().__init__(data)
        self._problem, self.whiten = problem, bool(whiten)
        self.spectrum: Array | None = None  # all singular values, if a rule needed them
        if isinstance(request, int):
            most = min(problem.source.n_columns, problem.source.n_used or problem.source.n_rows or request)
            if request > most:
                raise SvdfitError(f"rank is {request:,}, but the data allow at most {most:,}. Lower it.")
            self.choice, leading = lowrank.RankChoice(request, "given"), problem.leading(max(request, 1), tol)
        else:
            leading = self._choose(problem, request, tol)
        self._totals, self._scale, self.n_rows = problem.totals, problem.scale, problem.totals.count
        self.method, self.reason, self.converged = leading.method, leading.reason, leading.converged
        self._s, self._vectors = leading.s[: self.rank], leading.vectors(self.rank)
        self._total = float(small.lengths(problem.in_scaled_units(problem.totals.lengths)[:, None])[0])
        if leading.rest is not None:
            self._rest = float(np.hypot(leading.rest, small.lengths(leading.s[self.rank :, None])[0]))
        elif (share := 1 - self.explained_variance_ratio.sum()) > 1e-4 or not self._total:
            self._rest = self._total * share**0.5

    def _choose(self, problem: Problem, request: lowrank.RankRequest, tol: float) -> Leading:
        if not problem.gram_fits:
            raise SvdfitError("Choosing a rank needs every singular value, and the data are too large. Give a number.")
        # The rules need few digits of the small values. Those that are kept get all of theirs.
        leading = problem.leading(problem.order, tol, accuracy=1e-5)
        self.spectrum = leading.s
        self.choice = lowrank.choose_rank(request, leading.s, *_rule_inputs(problem))
        if self.rank and leading.error * (leading.s[0] / leading.s[self.rank - 1]) ** 2 > 1e-12:
            return problem.leading(self.rank, tol)
        return leading

    @property
    def rank(self) -> int:
        return self.choice.rank

    @lazy
    def rule_ranks(self) -> dict[str, int]:
        """The rank under each rule that is quick to apply. Empty if the rank was given."""
        return {} if self.spectrum is None else lowrank.compare_rules(self.spectrum, *_rule_inputs(self._live()))

    @property
    def singular_values(self) -> Matrix:
        return beside(self._s, self._device)

    @property
    def components(self) -> Matrix:
        """Orthonormal rows, rank × columns."""
        return beside(self._vectors.T, self._device)

    @property
    def mean(self) -> Array:
        return self._totals.mean

    @property
    def scale(self) -> Array:
        """What each column was divided by."""
        return np.ones(len(self._vectors)) if self._scale is None else 1 / self._scale

    @property
    def _variance_divisor(self) -> float:
        """n − 1. Weights that average 1 or more count as repeated rows."""
        weight = self._totals.weight
        return weight * (1 - 1 / max(weight, self.n_rows, 2))

    @property
    def explained_variance(self) -> Array:
        return self._s**2 / self._variance_divisor

    @property
    def explained_variance_ratio(self) -> Array:
        return (self._s / (self._total or 1)) ** 2

    @property
    def loadings(self) -> Array:
        """Columns × rank: each component times its standard deviation."""
        return self._vectors * self._s / self._variance_divisor**0.5

    @lazy
    def _rest(self) -> float:
        """What the components leave, where it is too little to find by subtraction."""
        vectors, total = self._vectors, self._total

        def missed(view: Any) -> float:
            return squares((view.dense() - times(view.times(vectors), vectors.T)) / total, 0).sum()

        return total * self._live().matrix_of_rows().reduce(missed, width=len(vectors)) ** 0.5

    def error(self, rank: int | None = None) -> float:
        """The Frobenius norm of the centred (weighted, scaled) data minus their reconstruction at `rank`."""
        return float(np.hypot(self._rest, small.lengths(self._s[self._within(rank) :, None])[0]))

    def stored_numbers(self, rank: int | None = None) -> int:
        """How many numbers the scores, components, means and scales at `rank` take."""
        d = len(self._vectors)
        return self._within(rank) * (self.n_rows + d) + d * (self._totals.centred + (self._scale is not None))

    def _within(self, rank: int | None) -> int:
        if rank is not None and not 0 <= whole_number(rank, "rank") <= self.rank:
            raise SvdfitError(f"rank must lie between 0 and the fitted {self.rank}, but is {rank}.")
        return self.rank if rank is None else rank

    @property
    def _score_unit(self) -> Array:
        return self._s / self._variance_divisor**0.5 if self.whiten else np.ones(self.rank)

    @lazy
    def _scores(self) -> Matrix:
        source = self._live().matrix_of_rows().source
        return self.transform(Data(source, self.encoding))

    @property
    def scores(self) -> Matrix:
        """The training rows, transformed."""
        return self._scores

    def new_data(self, new: Any) -> Data:
        return new if isinstance(new, Data) else new_rows(new, self.encoding, self._named)

    @np.errstate(all="ignore")
    def transform(self, new: Any) -> Matrix:
        """Scores, rows × rank. A row with gaps gets the scores that its other cells predict."""
        data, view, vectors = self.new_data(new), self._totals.view(self._scale), self._vectors
        (shift, right, level), unit, doubt = self._projection, small.reciprocal(self._score_unit), self._doubt()

        def of_block(block: Block) -> Matrix:
            scores = times(shifted(block.x, shift), right)
            scores -= beside(level, scores)
            if np.isfinite(squares(scores, 0)).all():
                return scores
            holey, _, values = find_not_finite(block.x)
            if np.isinf(values).any():
                raise NotFiniteError("The new data hold an infinite cell.")
            found, holey = to_host(scores), np.unique(holey)
            z = to_host(view(Block(take(block.x, holey, 0), block.y[holey, :0])).dense())
            found[holey] = _scores_with_gaps(z, vectors, doubt) * unit
            return beside(found, scores)

        try:
            return data.source.rows(of_block, width=self.rank)
        except NotFiniteError:
            refuse_not_finite(data.source, data.cell_names, "", allow_gaps=True)
            raise

    @cached_property
    def _projection(self) -> tuple[Array | None, Array, Array]:
        """Scores are (x − shift) @ right − level. A shift costs a copy, so it is kept for means that cost digits."""
        totals, right = self._totals, self._vectors / self.scale[:, None] * small.reciprocal(self._score_unit)
        sizes = np.stack([totals.lengths / totals.weight**0.5, np.abs(totals.mean)]) @ np.abs(right)
        if (sizes[1] <= 32 * sizes[0]).all():
            return None, right, totals.mean @ right
        return totals.shift, right, totals.offset @ right

    def _doubt(self) -> Array:
        """The variance outside the components, per direction, over that of each component."""
        spare = max(1 - self.explained_variance_ratio.sum(), 1e-12) / max(len(self._vectors) - self.rank, 1)
        return np.minimum(spare / np.maximum(self.explained_variance_ratio, 1e-300), 1)

    def inverse_transform(self, scores: Any) -> Matrix:
        """Rows in the original units, from the scores on the first so many components."""
        count = np.shape(scores)[-1]
        if count > self.rank:
            raise SvdfitError(f"The scores have {count} columns, but there are only {self.rank} components.")
        right, mean = (self._vectors * self._score_unit).T[:count] * self.scale, self.mean
        if not count:
            return beside(np.tile(mean, (np.shape(scores)[0], 1)), scores)

        def of_block(block: Block) -> Matrix:
            return times(as_float(block.x), right) + beside(mean, block.x)

        return as_source(scores, "scores").rows(of_block, width=len(mean))

    def reconstruct(self, rank: int | None = None) -> Matrix:
        """The training data as the first `rank` components give them."""
        return self.inverse_transform(self.scores[:, : self._within(rank)])

    def standardized(self) -> Array:
        """The centred (and scaled) training data, with any gaps filled."""
        problem = self._live()
        if not problem.rows_at_hand or problem.source.density:
            raise UnavailableError("The data are streamed or sparse, so they are not held as one matrix.")
        view = self._totals.view(self._scale)
        return to_host(problem.source.rows(lambda block: view(Block(block.x, block.y)).dense()))

    @property
    def score_names(self) -> list[str]:
        return [f"PC{number}" for number in range(1, self.rank + 1)]

    def columns(self) -> dict[str, Any]:
        """Each column's entry in each component."""
        return {unused("column", self.score_names): self.names} | dict(zip(self.score_names, self._vectors.T))


def _rule_inputs(problem: Problem) -> tuple[tuple[int, int], Callable[[], Array] | None, float]:
    source, totals = problem.source, problem.totals

    def matrix() -> Array:
        z = to_host(problem.matrix.rows(lambda view: view.dense()))
        return z if source.n_used is None else z[source.thin().w > 0]  # type: ignore[operator]

    dense = problem.rows_at_hand and source.density is None
    return (totals.dimensions, source.n_columns), matrix if dense else None, 0.0


def _scores_with_gaps(z: Array, vectors: Array, doubt: Array) -> Array:
    """Fill each row's gaps with their conditional means under probabilistic PCA, and project it."""
    scores = np.nan_to_num(z) @ vectors
    for row, gaps in enumerate(np.isnan(z)):
        hidden = vectors[gaps].T @ vectors[gaps]
        scores[row] = np.linalg.solve(np.eye(len(doubt)) - hidden * (1 - doubt), scores[row])
    return scores
