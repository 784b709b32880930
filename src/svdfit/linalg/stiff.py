"""Weights so uneven that rounding in the heavy rows competes with what the light ones say.

Weights change neither the rank nor the relations among the columns, so both are read off the rows at equal weight.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from svdfit.errors import UnavailableError, warn
from svdfit.linalg import small
from svdfit.linalg.rank_rule import LIKE_WEIGHTS
from svdfit.linalg.spectrum import Spectrum, TallSpectrum
from svdfit.sources import Block
from svdfit.sources.matrices import EPS, Array, as_float, scaled, squares, take

if TYPE_CHECKING:
    from svdfit.linalg.planner import Problem

STIFF = 1e6  # from this ratio of weights up, light rows can lose digits that matter


class HiddenRank(UnavailableError):
    """The data have no spectrum under these weights. A penalty may still determine the coefficients."""

    @classmethod
    def by(cls, spread: float) -> HiddenRank:
        return cls(
            f"The weights span a factor of {spread:.0e}, so that rounding in the heaviest rows hides what the "
            "lightest determine. Narrow their range."
        )


def with_level_relations(problem: Problem, spectrum: Spectrum) -> Spectrum:
    """`spectrum`, or one with better relations. Weights that hide a direction are refused."""
    source, tall = problem.source, isinstance(spectrum, TallSpectrum)
    if spectrum.rank == source.n_columns or (spread := problem.weight_spread) <= LIKE_WEIGHTS:
        return spectrum
    if spectrum.saturated and not (tall and spread > STIFF):
        return spectrum
    if not problem.replayable:
        if spread > STIFF**4 or (spread > STIFF and spectrum.root.amplification > 1e3):  # light rows may matter
            warn(
                f"The weights span a factor of {spread:.0e} and some columns are redundant, which cannot be checked "
                "on rows that were seen once. Narrow their range, or fit from an array or a file."
            )
        return spectrum
    level = type(problem)(source.map(_levelled), centred=problem.centred, method=problem.method, factors=problem.scale)
    if tall and level.wide:  # a stream may have turned out wide since `problem` was set up
        level.method = "qr"  # the Gram route would give relations among the rows
    if spread <= STIFF and not level.wide and _vanish(level, spectrum.root.null_vectors()):
        return spectrum
    known = level.spectrum().root
    if known.rank > spectrum.rank:
        raise HiddenRank.by(spread)
    if not (tall and 0 < known.rank == spectrum.rank and _weights_spread_the_rows(problem, level)):
        return spectrum
    basis = known.basis
    narrow = source.map(lambda block: block._replace(x=take(block.x, basis, 1)), n_columns=known.rank, precision=EPS)
    factors = None if problem.scale is None else problem.scale[basis]
    root = type(problem)(narrow, centred=problem.centred, method=spectrum.method, factors=factors).spectrum().root
    if root.rank < known.rank:
        raise HiddenRank.by(spread)
    root = replace(root, basis=basis[root.basis], dependent=known.dependent, relations=known.relations[root.basis])
    return replace(spectrum, root=root)


def _levelled(block: Block) -> Block:
    return block if block.w is None else block._replace(w=np.sign(block.w))


def _vanish(level: Problem, null: Array) -> bool:
    """Whether these combinations of the columns are noise at equal weights too. It takes no Gram matrix."""
    null = null * small.reciprocal(small.lengths(null * level.in_scaled_units(level.noise)[:, None]))
    return bool(level.matrix.reduce(lambda view: squares(view.times(null), 0), width=null.shape[1]).max() <= 16)


def _weights_spread_the_rows(problem: Problem, level: Problem) -> bool:
    """Weights such as 1 / variance may instead even out rows of very different sizes."""
    totals = level.totals
    unit = small.reciprocal(np.hypot(totals.lengths / totals.weight**0.5, totals.mean))

    def ranges(block: Block) -> tuple[Array, Array]:
        sizes, w = squares(scaled(as_float(block.x), unit), 1) + totals.centred, np.asarray(block.w)
        return small.extremes(sizes[w > 0]), small.extremes(sizes * w)

    plain, weighted = problem.source.reduce(
        ranges, lambda a, b: (small.extremes(a[0], b[0]), small.extremes(a[1], b[1]))
    )
    return small.spread(plain) < small.spread(weighted)
