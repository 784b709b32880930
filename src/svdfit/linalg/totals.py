"""Column means and lengths, and the centred matrix that they define."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from svdfit.linalg.implicit import Implicit, View
from svdfit.sources import Block, Source
from svdfit.sources.matrices import Array, shifted


@dataclass(frozen=True)
class Totals:
    """A mean is held as shift + offset. The shift is subtracted from each block, and the small offset that is
    left is taken off the products. A large mean then costs no digits, and a small one no copy."""

    centred: bool
    count: int  # rows whose weight is above 0
    weight: float
    shift: Array
    offset: Array
    y_shift: Array
    y_offset: Array
    lengths: Array  # of the centred, weighted columns
    y_lengths: Array
    rounding: float = 0.0  # relative to the lengths, what a long chain of reflections has added

    @property
    def mean(self) -> Array:
        return self.shift + self.offset

    @property
    def y_mean(self) -> Array:
        return self.y_shift + self.y_offset

    @property
    def dimensions(self) -> int:
        """The highest rank that the rows allow."""
        return self.count - self.centred

    @property
    def wide(self) -> bool:
        """Whether there are too few rows for the columns."""
        return max(self.dimensions, 1) < len(self.shift)

    def matrix(self, source: Source, scale: Array | None = None) -> Implicit:
        return Implicit(source if self.shift.any() else source.roomy(2), self.view(scale), source.n_columns)

    def view(self, scale: Array | None) -> Callable[[Block], View]:
        shift = self.shift if self.shift.any() else None
        offset = self.offset if self.centred else None
        y_shift, y_offset = self.y_shift, self.y_offset

        def view(block: Block) -> View:
            y = block.y if offset is None or not block.y.size else block.y - y_shift - y_offset
            if block.w is None:
                return View(shifted(block.x, shift), y, None, None, offset, scale)
            root = np.sqrt(block.w)[:, None]
            return View(shifted(block.x, shift), root * y, root, None, offset, scale)

        return view

    def agrees_with(self, other: Totals, cross_change: Array) -> bool:
        """Whether `other` describes the same data, up to rounding, given how far apart their Zᵀy are."""
        root = self.weight**0.5
        slack = 1e-9 * self.lengths + 1e-13 * root * np.abs(self.mean)
        y_slack = 1e-9 * self.y_lengths + 1e-13 * root * np.abs(self.y_mean)
        return not (
            (np.abs(other.lengths - self.lengths) + root * np.abs(other.mean - self.mean) > slack).any()
            or (np.abs(other.y_lengths - self.y_lengths) + root * np.abs(other.y_mean - self.y_mean) > y_slack).any()
            or (np.abs(cross_change) > 1e9 * slack[:, None] * y_slack).any()
        )

    def intercept(self, coef: Array) -> Array:
        return (self.y_shift - self.shift @ coef) + (self.y_offset - self.offset @ coef)
