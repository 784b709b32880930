"""The one place that picks a route.

| Data | Route | If its own check fails |
|---|---|---|
| tall, in memory | Gram matrix, then refinement | Householder QR |
| wide | the same on the transpose | Householder QR |
| files and Dask | one pass, block by block | |
| large and sparse | LSMR | the Gram route, where it fits |
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from svdfit.errors import ConvergenceWarning, SvdfitError, require_choice, warn
from svdfit.linalg import small
from svdfit.linalg.columns import Columns
from svdfit.linalg.costs import lanczos_budget, lsmr_budget, require_square, square_fits
from svdfit.linalg.gram import gram_root
from svdfit.linalg.iterative.equations import Equations
from svdfit.linalg.iterative.run import METHODS, Iteration, has_full_rank, iterate
from svdfit.linalg.lanczos import top_singular
from svdfit.linalg.last_digits import digits_at_risk, to_last_digit
from svdfit.linalg.leading import Leading, gram_leading, spectrum_leading
from svdfit.linalg.moments import GramFailure
from svdfit.linalg.one_penalty import by_cholesky
from svdfit.linalg.rank_rule import apply_rule
from svdfit.linalg.repeated import exact_normal, rough_normal
from svdfit.linalg.root import FULL_ACCURACY
from svdfit.linalg.solution import Solution
from svdfit.linalg.spectrum import Spectrum, TallSpectrum
from svdfit.linalg.stiff import STIFF, with_level_relations
from svdfit.linalg.summary import Summary, merge, slab_height, summarize
from svdfit.linalg.wide import wide_spectrum
from svdfit.sources import ArraySource, Source
from svdfit.sources.caching import cached_property
from svdfit.sources.matrices import Array
from svdfit.sources.memory import require_memory
from svdfit.sources.threads import blas_threads

DIRECT_METHODS = ("auto", "gram", "qr", "svd")
_FLUKE = 3e-4  # the chance that a random probe overlooks a weak direction
Value = TypeVar("Value")


class Problem(Columns):
    """One data set with its centring and scaling, and the routes to its spectrum, coefficients and largest values."""

    def __init__(
        self,
        source: Source,
        *,
        centred: bool = False,
        method: str = "auto",
        standardize: bool = False,
        factors: Array | None = None,
        summary: Summary | None = None,
    ) -> None:
        """Columns are multiplied by `factors`, after standardizing. A `summary` stands for rows that are gone."""
        require_choice("method", method, (*DIRECT_METHODS, *METHODS))
        super().__init__(source, centred, standardize, factors, summary)
        self.method = method
        self._spectrum: Spectrum | None = None

    @cached_property
    def gram_fits(self) -> bool:
        """Decided once, since free memory changes as the work goes on."""
        return square_fits(self.order, sparse=self.source.density is not None and self.method == "auto")

    @property
    def rows_at_hand(self) -> bool:
        """Whether results for each row are cheap."""
        return self.replayable and self.source.in_memory and self.gram_fits

    def _find_totals(self) -> None:
        try:
            super()._find_totals()
        except GramFailure as failure:
            self._escalate(failure)

    # The spectrum

    def spectrum(self, tolerance: float | None = None) -> Spectrum:
        """With a `tolerance`, s, U and V are at least that accurate. Without, only solutions are."""
        try:
            if self._spectrum is None:
                self._spectrum = with_level_relations(self, self._first_spectrum())
            if tolerance is not None:
                self._spectrum = self._spectrum.sharpened(tolerance)
        except GramFailure as failure:
            self._escalate(failure)
        assert self._spectrum is not None
        return self._spectrum

    @property
    def known_rank(self) -> int | None:
        return None if self._spectrum is None else self._spectrum.rank

    def has_spectrum(self, tolerance: float | None) -> bool:
        """Whether that spectrum needs no further pass."""
        spectrum = self._spectrum
        return spectrum is not None and (tolerance is None or spectrum.is_sharp(tolerance))

    def rank_if_affordable(self) -> int | None:
        if self._spectrum is None and self.gram_fits:
            with np.errstate(all="ignore"):
                self.require_unchanged()
                self.spectrum()
        return self.known_rank

    def null_tests(self, mix: Callable[[], Array]) -> Array:
        return self._retried(lambda: self.spectrum().null_tests(mix))

    def _retried(self, work: Callable[[], Value]) -> Value:
        """Once more by QR, if the Gram route fails its checks."""
        try:
            return work()
        except GramFailure as failure:
            self._escalate(failure)
            return work()

    def _first_spectrum(self) -> Spectrum:
        require_square(self.order)
        if self._summary is not None:
            return self._summarized("qr", "the rows were summarized as they came")
        if self.method in ("qr", "svd"):
            return self._summarized(self.method, "requested")
        if self.wide:
            lengths = np.sqrt(np.maximum(self.light_moments.gram, 0))
            return wide_spectrum(self.transposed, self.totals, lengths, self.in_scaled_units(self.noise))
        if not self.source.resident and self.source.density is None and self.method == "auto":
            return self._summarized("gram", "one pass, in which each block was factored and checked by itself")
        moments = self._tall_moments
        root, remeasured = gram_root(self.matrix, moments)
        root = apply_rule(root, self.in_scaled_units(self.noise), self.totals.dimensions)
        reason = "the Gram matrix resolved every column"
        if remeasured:
            reason = f"the Gram matrix left {remeasured} weak directions, which were measured again on the data"
        return TallSpectrum(self.totals, root, self.matrix, "gram", reason)

    def _escalate(self, failure: GramFailure) -> None:
        if self.method == "gram" or not self.gram_fits:
            raise failure
        cause = str(failure).split(". ")[0]
        self._spectrum = with_level_relations(self, self._summarized("qr", cause[0].lower() + cause[1:]))

    def _summarized(self, method: str, reason: str) -> Spectrum:
        if self._summary is None:
            centred, d = self.centred, self.source.n_columns
            if self.wide or method == "svd":
                require_memory(64 * self.source.count_rows() * d, f"A dense {method.upper()}", "Try method='lsmr'.")
                self._summary = summarize(self.source.collect(f"method={method!r}"), centred, method)
            else:
                self._summary = self.source.reduce(
                    lambda block: summarize(block, centred, method), merge, width=slab_height(d)
                )
            if self._summary is None:
                raise SvdfitError("No row has a weight above 0.")
            self._take_totals_from(self._summary)
        root = self._summary.root(self.in_scaled_units(self.noise), self.scale)
        return TallSpectrum(self.totals, root, self.matrix if self.replayable else None, method, reason)

    # Coefficients

    def solve(
        self, alpha: Array | float = 0.0, *, precise: bool | None = None, settings: Iteration | None = None
    ) -> Solution:
        """Coefficients in the columns' own units, for one penalty or one for each target."""
        alpha = np.full(self.source.n_targets, alpha)
        with small.quiet_pool() if self.source.density else nullcontext():
            solution = self._iterated(alpha, settings or Iteration())
        solution = solution or self._retried(lambda: self._direct(alpha))
        if self.scale is not None:
            solution = replace(solution, coef=solution.coef * self.scale[:, None])
        spectrum = self._spectrum if solution.method in DIRECT_METHODS and self.replayable else None
        if isinstance(spectrum, TallSpectrum) and spectrum.rank and np.isfinite(alpha).all():
            wanted = digits_at_risk(self, spectrum, solution.coef, alpha) if precise is None else precise
            solution = to_last_digit(self, spectrum, solution, alpha) if wanted else solution
        if not np.isfinite(solution.coef).all():
            raise SvdfitError("The coefficients are beyond the range of float64. Rescale the data.")
        if not solution.converged:
            warn(f"{solution.method} did not converge: {solution.reason}. Raise max_iter.", ConvergenceWarning)
        if solution.intercept is None:
            with small.quiet_pool():
                solution = replace(solution, intercept=self.totals.intercept(solution.coef))
        return solution

    def _direct(self, alpha: Array) -> Solution:
        quick = self._spectrum is None and self.method in ("auto", "gram") and self.source.in_memory and self.replayable
        quick = quick and 0 < alpha[0] < np.inf and (alpha == alpha[0]).all()
        return (by_cholesky(self, alpha) if quick else None) or self.spectrum().solve(alpha)

    def _iterated(self, alpha: Array, settings: Iteration) -> Solution | None:
        if settings.start is not None and self.scale is not None:
            settings = replace(settings, start=settings.start / self.scale[:, None])
        if self.method in METHODS:
            return iterate(self._equations(alpha), self.method, settings)
        if self.method != "auto" or self._spectrum is not None or not self.replayable:
            return None
        if not self.gram_fits:
            equations = self._equations(alpha)
            # A penalty corrects the rounding that float32 adds outside the row space. Without one it would stay.
            if self.source.density and alpha.min() > 1e-5 * equations.diagonal.max():
                longest = equations.moments.magnitudes.max()
                equations = replace(equations, rough_normal=rough_normal(self.matrix, longest))
            solution = iterate(equations, "lsmr", settings)
            return replace(solution, reason=f"too large to factor; {solution.reason}")
        # A small gradient says little about rows of little weight.
        if not (budget := lsmr_budget(self.source, self.order)) or self.weight_spread > STIFF:
            return None
        try:
            equations = self._equations(alpha)
        except GramFailure:
            return None
        # Unless the penalty holds up every direction, a weak one could hide from the gradient.
        if alpha.min() < 1e-6 * equations.diagonal.max():
            if not (self._fits_noise(budget) if self.wide else has_full_rank(equations, budget, _FLUKE)):
                return None
            equations = replace(equations, independent=not self.wide)
        solution = iterate(equations, "lsmr", replace(settings, tol=1e-14, max_iter=budget, polish=True))
        return replace(solution, reason=f"sparse; {solution.reason}") if solution.converged else None

    def _fits_noise(self, budget: int) -> bool:
        """Whether the columns reach a random target, which shows that no combination of the rows is weak."""
        noise = small.seeded().standard_normal((self.source.count_rows(), 1))
        weights = {} if self.source.n_used is None else {"w": self.source.thin().w}  # rows dropped for gaps stay out
        trial = Problem(self.source.attach(y=noise, **weights), centred=self.centred, factors=self.scale)
        found = iterate(trial._equations(np.zeros(1)), "lsmr", Iteration(_FLUKE / 30 / len(noise) ** 0.5, budget))
        return bool(found.residual_norm[0] < _FLUKE * (self.totals.weight / self.totals.count) ** 0.5)

    def _equations(self, alpha: Array) -> Equations:
        if self.method == "gram-gd" and isinstance(self.source, ArraySource):
            self.source = copy.copy(self.source)
            self.source.threads = 1
        moments = self._tall_moments if self.method in ("gram-gd", "parallel-gd") else self.light_moments
        finite = np.minimum(alpha, 1e30 * moments.magnitudes.max() ** 2 + 1)  # as good as ∞
        normal = moments.gram.__matmul__ if moments.gram.ndim == 2 else exact_normal(self.matrix)
        return Equations(self.matrix, normal, moments, finite, self.totals.count)

    # The largest singular values

    def leading(self, k: int, tol: float, accuracy: float = 1e-12) -> Leading:
        """The `k` largest singular values. `tol` is for Lanczos, and `accuracy` the error that squaring may add."""
        found = self._by_lanczos(k, tol) if self._spectrum is None and self.replayable else None
        # Where a pass is costly, the Gram matrix is tried only if it is likely to do.
        hopeful = self.source.resident or self.wide or 2 * k <= self.order
        if found is None and self._spectrum is None and self.replayable and hopeful:
            with suppress(GramFailure):
                moments, floor = self.gram_moments, 2 * self.in_scaled_units(self.noise).max()
                found = gram_leading(moments, self.transposed if self.wide else None, k, accuracy, floor)
        return found or spectrum_leading(self.spectrum(FULL_ACCURACY), k)

    def _by_lanczos(self, k: int, tol: float) -> Leading | None:
        budget, squared = lanczos_budget(self.source, self.order, k, gram_fits=self.gram_fits)
        if not budget:
            return None
        try:
            lengths = self.in_scaled_units(self.totals.lengths)
        except GramFailure:
            return None
        matrix = self.transposed.matrix if self.wide else self.matrix
        with blas_threads.single():  # the passes bring their own threads
            ritz = top_singular(matrix, k, tol, budget, lengths.max(), squared)
        if self.gram_fits and not ritz.converged:
            return None
        return Leading.of_ritz(ritz, tol, self.transposed if self.wide else None)
