"""What is known of a data set's columns: their means, scales, noise and sums of products."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from svdfit.errors import SvdfitError, UnavailableError
from svdfit.linalg import small
from svdfit.linalg.costs import require_square
from svdfit.linalg.implicit import Implicit
from svdfit.linalg.moments import GramFailure, Moments, first_pass
from svdfit.linalg.rank_rule import column_noise
from svdfit.linalg.summary import Summary
from svdfit.linalg.totals import Totals
from svdfit.linalg.wide import Transposed
from svdfit.sources import Source
from svdfit.sources.caching import cached_property
from svdfit.sources.matrices import Array


class Columns:
    """Each pass over the data is made when first needed, and its result is kept."""

    def __init__(
        self, source: Source, centred: bool, standardize: bool, factors: Array | None, summary: Summary | None
    ) -> None:
        self.source, self.centred = source, centred
        self._standardize, self._factors = standardize, factors
        self._summary, self.replayable = summary, summary is None
        self._totals = None if summary is None else summary.totals
        self._cross: Array | None = None  # Zᵀy as first seen
        self._checked: bool | None = None  # None outside `checked_once`
        rows = source.n_used or source.n_rows
        # Whether routes work on the transpose. A stream whose length is unknown is taken to be tall.
        self.wide = self.replayable and rows is not None and max(rows - centred, 1) < source.n_columns
        self.order = max(rows - centred, 1) if self.wide and rows else source.n_columns  # of the Gram matrix

    @property
    def totals(self) -> Totals:
        if self._totals is None:
            self._find_totals()
        assert self._totals is not None
        return self._totals

    @property
    def summarized(self) -> bool:
        """Whether the rows have been reduced to one factor."""
        return self._summary is not None

    def _find_totals(self) -> None:
        self._column_moments  # noqa: B018

    def _take_totals_from(self, summary: Summary) -> None:
        self._totals, self._cross = summary.totals, summary.factor.T @ summary.qty
        for stale in ("noise", "matrix"):
            vars(self).pop(stale, None)

    @property
    def gram_moments(self) -> Moments:
        """With the Gram matrix of the shorter side."""
        require_square(self.order)
        return self.transposed.moments if self.wide else self._tall_moments

    @cached_property
    def noise(self) -> Array:
        """The rank rule's noise level for each column as stored."""
        return column_noise(self.totals, self.source.precision)

    @cached_property
    def scale(self) -> Array | None:
        """The factor from each column's own units to those of the factorization."""
        if not self._standardize:
            return self._factors
        lengths = self.totals.lengths
        unit = np.where(lengths > self.noise, self.totals.weight**0.5 * small.reciprocal(lengths), 1.0)
        return unit if self._factors is None else unit * self._factors

    @cached_property
    def weight_spread(self) -> float:
        """The ratio of the largest weight to the smallest above 0."""
        source = self.source
        if self._summary is not None:
            return small.spread(small.extremes(self._summary.weight_range))
        if source.n_used is None and (source.in_memory or source.sample(1).w is None):
            return 1.0
        if source.in_memory:
            return small.spread(np.asarray(source.thin().w))
        return small.spread(source.reduce(lambda block: small.extremes(block.w), small.extremes))

    def in_scaled_units(self, per_column: Array) -> Array:
        return per_column if self.scale is None else per_column * self.scale

    @cached_property
    def matrix(self) -> Implicit:
        return self.totals.matrix(self.source, self.scale)

    def matrix_of_rows(self) -> Implicit:
        if not self.replayable:
            raise UnavailableError("This needs the rows again, and they were seen only once.")
        return self.matrix

    @cached_property
    def transposed(self) -> Transposed:
        return Transposed(self.source, self.totals, self.scale)

    @cached_property
    def _column_moments(self) -> Moments:
        totals, moments = first_pass(self.source, self.centred, gram=False)
        self._totals, self._cross = self._totals or totals, moments.cross
        return moments

    @cached_property
    def _tall_moments(self) -> Moments:
        require_square(self.source.n_columns)
        self._totals, moments = first_pass(self.source, self.centred, gram=True)
        self._cross = moments.cross
        return moments.rescaled(self.scale)

    @property
    def light_moments(self) -> Moments:
        """Zᵀy and the columns' lengths, without a Gram matrix."""
        return self._column_moments.rescaled(self.scale)

    @contextmanager
    def checked_once(self) -> Iterator[None]:
        """Within this, the caller cannot change the data, so one check serves every result."""
        before = self._checked
        self._checked = bool(before)
        try:
            yield
        finally:
            self._checked = None if before is None else self._checked

    def require_unchanged(self) -> None:
        """Results that are computed on request read the caller's array again, and must find it as it was."""
        if self._checked or not self.source.in_memory or self._cross is None or self._totals is None:
            return
        try:
            totals, moments = first_pass(self.source, self.centred, gram=False)
        except GramFailure:
            return  # entries this extreme have no sums of squares to compare
        if not self._totals.agrees_with(totals, moments.cross - self._cross):
            raise SvdfitError("The data were changed after the fit, and this result needs them. Fit again.")
        if self._checked is not None:
            self._checked = True
