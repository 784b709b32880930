"""More columns than rows: the Gram route on Zᵀ."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.gram import gram_root
from svdfit.linalg.implicit import Implicit, View
from svdfit.linalg.moments import GramFailure, Moments, moments_of
from svdfit.linalg.rank_rule import LIKE_WEIGHTS, apply_rule, relative_noise
from svdfit.linalg.refine import Inverse, refine_wide
from svdfit.linalg.root import FULL_ACCURACY, Root
from svdfit.linalg.solution import Solution
from svdfit.linalg.spectrum import Spectrum
from svdfit.linalg.totals import Totals
from svdfit.sources import ArraySource, Block, Source
from svdfit.sources.caching import cached_property
from svdfit.sources.matrices import EPS, Array, Matrix, inner, shifted, take, to_host


class Transposed:
    """Zᵀ, with the rows of weight 0 left out and the intercept projected out exactly.

    Centred columns are orthogonal to u = √w / ‖√w‖. The reflection that takes u to a heavy row's axis makes that
    row zero and only shifts the others, so what remains is an uncentred problem with one row fewer.
    """

    def __init__(self, source: Source, totals: Totals, scale: Array | None) -> None:
        if not totals.dimensions:
            raise GramFailure("Only one row has a weight above 0. Use method='auto' or 'qr'.")
        self.thin, centred = source.thin(), totals.centred
        w = self.thin.w
        # Reordering costs a copy in each pass, and like weights do not need it.
        as_given = w is None or LIKE_WEIGHTS * w.min() >= w.max()
        self.used = used = None if w is None or as_given else np.argsort(-w, kind="stable")[: totals.count]
        root = np.ones(totals.count) if w is None else np.sqrt(w if as_given else w[used])
        self.u = root / np.sqrt(totals.weight) if centred else None
        pull = root[0] / (np.sqrt(totals.weight) + root[0])
        factors = np.ones(source.n_columns) if scale is None else scale
        self.per_column = np.array([totals.shift, totals.offset, factors]).T
        sample_scale = None if w is None else root[centred:]

        def view(block: Block) -> View:
            shift, offset, factor = block.y[:, :1], block.y[:, 1:2], block.y[:, 2:3]
            x = shifted(block.x if used is None else take(block.x, used, 1), shift if shift.any() else None)
            plain = View(x, block.y[:, :0], None if scale is None else factor, scale=sample_scale)
            if not centred:
                return plain
            centre = offset + pull * (to_host(x[:, :1]) - offset)
            return plain._replace(x=x[:, 1:], u=centre, v=np.ones(x.shape[1] - 1))

        copied = totals.shift.any() or scale is not None or used is not None
        columns = source.transposed().roomy(2 if copied else 8).attach(y=self.per_column)
        self.matrix = Implicit(columns, view, totals.dimensions)
        self.centred_y = (self.thin.y - totals.y_shift - totals.y_offset) * (1 if w is None else np.sqrt(w)[:, None])
        self.y = self.centred_y if used is None else self.centred_y[used]
        if self.u is not None:
            self.y = self.y[1:] - self.u[1:, None] * (self.y[0] / (1 + self.u[0]))

    @cached_property
    def moments(self) -> Moments:
        return moments_of(self.matrix)

    @property
    def n_features(self) -> int:
        return len(self.per_column)

    def fitted(self, coef: Array) -> Array:
        """Z @ coef, in the rows of the reduced problem."""
        view, source = self.matrix.view, self.matrix.source.attach(y=np.hstack([self.per_column, coef]))
        return source.reduce(lambda block: view(block).inner(block.y[:, 3:]), width=coef.shape[1])

    def to_rows(self, vectors: Array) -> Array:
        """Vectors of the reduced problem, with one entry for each of the data's rows again."""
        if self.u is not None:
            along = self.u[1:] @ vectors
            reduced, vectors = vectors, np.outer(self.u, along / -(1 + self.u[0]))
            vectors[0] = -along
            vectors[1:] += reduced
        if self.used is None:
            return vectors
        whole = np.zeros((len(self.thin.y), vectors.shape[1]))
        whole[self.used] = vectors
        return whole


def wide_spectrum(rows: Transposed, totals: Totals, lengths: Array, noise: Array) -> WideSpectrum:
    """Raises GramFailure unless the result is what the rank rule, which scales columns, would give."""
    moments, m = rows.moments, rows.matrix.n_columns
    root, remeasured = gram_root(rows.matrix, moments)
    root = apply_rule(root, relative_noise(EPS, m, m) * moments.magnitudes, m)
    if root.rank:
        smallest = 1 / small.norm_estimate(root.inverse)
        # Long columns drown the digits of short ones. A dense QR does not, and small problems can afford it.
        bearable = small.GRADED if m * len(noise) < 2**20 else 1e7
        if smallest < 2 * noise.max() or min(lengths.max() / smallest, small.spread(lengths)) > bearable:
            raise GramFailure("The columns differ too much in size for the Gram route. Use method='auto' or 'qr'.")
    if root.dependent.size and not _is_noise(rows.matrix, root, noise):
        raise GramFailure("The Gram route cannot tell which rows are redundant. Use method='auto' or 'qr'.")
    reason = "more columns than rows, so the Gram matrix of the rows was factored"
    if remeasured:
        reason += f", and {remeasured} weak directions were measured again"
    return WideSpectrum(totals, root, rows.matrix, "gram", reason, rows=rows)


def _is_noise(matrix: Implicit, root: Root, noise: Array) -> bool:
    """Whether the combinations of rows that were dropped are noise in every column, the short ones too."""
    null = np.linalg.qr(root.null_vectors())[0]
    left = to_host(matrix.times(null)) * small.reciprocal(noise)[:, None]
    return bool(np.linalg.eigvalsh(inner(left, left))[-1] <= 1)


@dataclass(frozen=True)
class WideSpectrum(Spectrum):
    """U is small and explicit. Products with V are computed from the data, by blocks of columns."""

    rows: Transposed = field(kw_only=True)

    @cached_property
    def uty(self) -> Array:
        return self._svd.v.T @ self.rows.y

    @cached_property
    def leftover(self) -> Array:
        y = self.rows.y
        return np.zeros(y.shape[1]) if self.saturated else small.lengths(y - self.root.project(y))

    def _skewed(self, tolerance: float) -> bool:
        return tolerance <= FULL_ACCURACY and super()._skewed(tolerance)  # here it is V that would show it

    def v_times(self, right: Array) -> Array:
        return self._orthonormal_times(self._svd.p @ right)

    def right_vectors(self, count: int) -> Array:
        return self._orthonormal_times(self._svd.p[:, :count])

    def row_space(self) -> Array:
        return self._orthonormal_times(None)

    def _orthonormal_times(self, right: Array | None) -> Array:
        width = self.rank if right is None else right.shape[1]
        return to_host(self.rows.matrix.rows(self.root.left_product(right), width=width))

    def left(self, rotation: Array | None = None) -> Source:
        u = self.rows.to_rows(self._svd.v if rotation is None else self._svd.v @ rotation)
        return ArraySource(u, self.rows.centred_y, self.rows.thin.w, self.rows.thin.groups)

    def pinv_transposed(self) -> Matrix:
        return self._orthonormal_times(self.root.shortest(self.root.inverse).T).T

    def thin(self) -> Block:
        return self.rows.thin

    def coordinates_of(self, columns: Array) -> Array:
        return self._svd.v.T @ self.rows.fitted(np.arange(self.rows.n_features)[:, None] == columns)

    def whitening(self) -> Array:
        return self.v_times(np.diag(1 / self.s))

    def whitened(self) -> tuple[Source, Array]:
        return self.left(), self.uty

    def null_tests(self, mix: Callable[[], Array]) -> Array:
        random = mix()
        return random - self._solve(self.rows.fitted(random), np.zeros(1), 0.0).coef

    def solve(self, alpha: Array) -> Solution:
        return self._solve(self.rows.y, alpha, self.leftover)

    def _solve(self, y: Array, alpha: Array, leftover: Array | float) -> Solution:
        root = self.root
        if not root.rank:
            return Solution(np.zeros((len(self.totals.shift), y.shape[1])), small.lengths(y), self.method, self.reason)
        inverse = self._penalized_inverse(alpha) if alpha.any() else self._inverse()
        finite = np.where(np.isinf(alpha), 0, alpha)
        coef, residual_norm, history = refine_wide(self.rows.matrix, y, finite, inverse, root.lengths.max(), leftover)
        return Solution(coef, residual_norm, self.method, self.reason, history)

    def _inverse(self) -> Inverse:
        root = self.root
        return Inverse(lambda r: root.shortest(root.solve_normal(root.nearest(r))), root.error, root.amplification)
