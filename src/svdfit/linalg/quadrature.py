"""Sums over a spectrum that is too large to compute, by Lanczos quadrature. One run serves every penalty."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.implicit import Implicit
from svdfit.linalg.iterative.equations import dots
from svdfit.linalg.repeated import exact_normal
from svdfit.sources.matrices import EPS, Array

_STEPS = (16, 32, 64, 128, 256, 512, 1024)


class Density(NamedTuple):
    """Singular values with how many directions each stands for, and how much of each target lies there."""

    s: Array
    multiplicity: Array
    energy: Array  # (Uᵀy)², len(s) × t
    leftover: Array  # the squared length of each target outside all of them


def densities(matrix: Implicit, start: Array, y_lengths: Array, *, wide: bool) -> Iterator[Density]:
    """Ever closer estimates. `start` is y for the transposed matrix of a wide problem, and Zᵀy otherwise."""
    from scipy.linalg import eigh_tridiagonal

    m, t = start.shape
    probes = int(np.clip(200_000 // m, 3, 32))  # the trace's relative error falls with m × probes
    vectors = np.hstack([start, small.seeded().choice([-1.0, 1.0], (m, probes))])
    mass = dots(vectors, vectors)
    vectors, previous = vectors * small.reciprocal(np.sqrt(mass)), np.zeros(vectors.shape)
    diagonals, betas = [], [np.zeros(t + probes)]
    normal = exact_normal(matrix)
    for step in range(1, _STEPS[-1] + 1):
        image = normal(vectors) - betas[-1] * previous
        diagonals.append(dots(vectors, image))
        image -= diagonals[-1] * vectors
        beta = small.lengths(image)
        betas.append(np.where(beta > 1e-10 * np.max(diagonals, axis=0), beta, 0))
        previous, vectors = vectors, image * small.reciprocal(betas[-1])
        if step not in _STEPS:
            continue
        rules = [eigh_tridiagonal(a, b) for a, b in zip(np.transpose(diagonals), np.transpose(betas[1:-1]))]
        nodes = np.concatenate([values for values, _ in rules])
        shares = np.concatenate([rotation[0] ** 2 for _, rotation in rules]) * np.repeat(mass, step)
        run, kept = np.repeat(np.arange(t + probes), step), nodes > m**0.5 * EPS * nodes.max()
        nodes, shares, run = nodes[kept], shares[kept], run[kept]
        energy = (run[:, None] == np.arange(t)) * (shares if wide else shares / nodes)[:, None]
        leftover = np.maximum(y_lengths**2 - energy.sum(axis=0), 0)
        yield Density(np.sqrt(nodes), np.where(run >= t, shares / probes, 0), energy, leftover)
