"""Seeded problems, thickest where routes switch and the rank rule decides, judged against extended precision."""

import math
import warnings

import numpy as np
import scipy.sparse
from exact import EPS, exact_fit, with_spectrum

import svdfit


def _matrix(rng):
    """A matrix, and whether it has exact redundancies by construction."""
    n = int(rng.choice([1, 2, 3, 5, 8, 12, 20, 40]))
    d = int(np.clip(rng.choice([1, 2, 3, 6, n - 2, n - 1, n, n + 1, 2 * n]), 1, 14))
    if rng.random() < 0.35:
        x = rng.integers(-9, 10, (n, d)).astype(float) if rng.random() < 0.8 else rng.integers(0, 2, (n, d)) * 1.0
        for _ in range(rng.integers(4)):
            i, j, k = rng.integers(d, size=3)
            x[:, i] = [x[:, j], x[:, j] - 2 * x[:, k], 7 - x[:, j], np.full(n, 3), np.zeros(n)][rng.integers(5)]
        if rng.random() < 0.3:
            x[rng.integers(n)] = x[0]
        return x * 2.0 ** (rng.integers(-25, 26, d) * (rng.random() < 0.4)), True
    digits = rng.choice([rng.uniform(0, 3), rng.uniform(4.5, 5.5), rng.uniform(9.5, 10.5), rng.uniform(0, 14)])
    s = (
        np.geomspace(1, 10**-digits, min(n, d))
        if rng.random() < 0.6
        else 10 ** -(digits * rng.integers(0, 2, min(n, d)))
    )
    x = with_spectrum(rng, n, d, s) + (10 ** rng.uniform(-1, 8) if rng.random() < 0.25 else 0)
    return x * 10 ** (rng.uniform(-7, 7, d) * (rng.random() < 0.3)), False


def draw(seed):
    rng = np.random.default_rng(seed)
    x, exact = _matrix(rng)
    n, d = x.shape
    y = x @ (rng.normal(size=d) / (np.abs(x).max(axis=0) + 1e-300) * x.any(axis=0))
    y += rng.normal(size=n) * rng.choice([0, 1e-8, 1])
    w = [None, None, None, rng.integers(0, 4, n) + (np.arange(n) == 0.0), 10 ** rng.uniform(-12, 12, n)][
        rng.integers(5)
    ]
    form = rng.choice(["plain", "plain", "fortran", "strided", "float32", "whole", "sparse", "huge", "tiny"])
    size = {"huge": 2.0**498, "tiny": 2.0**-498}.get(form, 1)
    x, y = x * size, y * rng.choice([1, size])
    if form == "float32":
        x = x.astype(np.float32)
    if form == "whole" and (x == np.rint(x)).all():
        x = x.astype(bool if np.isin(x, (0, 1)).all() else np.int64)
    alpha = 10 ** rng.uniform(-10, 3) * np.abs(x * 1.0).max().item() ** 2 if rng.random() < 0.25 and size == 1 else 0.0
    method = rng.choice(["auto"] * 6 + ["qr", "svd"])
    return x, y, w, bool(rng.random() < 0.6), alpha, str(method), form, exact


def _stored(x, form):
    x = {"fortran": np.asfortranarray(x), "strided": np.repeat(x[::-1], 2, axis=1)[::-1, ::2]}.get(form, x.copy())
    x.flags.writeable = False
    return scipy.sparse.csr_array(x) if form == "sparse" else x


def in_chunks(x, form):
    """Rows that are not in memory take the one-pass route."""
    import dask.array as da

    return da.from_array(x, chunks=(max(len(x) // 3, 1), -1))


def _condition(x, root, intercept, rank):
    """Of the weighted columns at length 1."""
    x = x / np.maximum(np.abs(x).max(axis=0), 1e-300)
    z = root * (x - intercept * np.average(x, axis=0, weights=root[:, 0] ** 2))
    return 1 / np.linalg.svd(z / np.maximum(np.linalg.norm(x * root, axis=0), 1e-300), compute_uv=False)[rank - 1]


def _fitted(problem, store, grow):
    """With `grow`, copies of the rows or columns make the problem large, and leave its answer known.

    Copies as "blocks" along the diagonal of a sparse matrix reach the iterative route.
    """
    x, y, w, intercept, alpha, method, form, _ = problem
    copies, blocks = 300_000 // x.size, 560 // x.shape[1] if grow == "blocks" else 1
    sizes = {None: (1, 1), "rows": (copies, 1), "columns": (1, copies // 16), "blocks": (200 // len(x), 1)}
    down, across = sizes[grow]
    stored = np.tile(x, (down, across))
    stored = (
        scipy.sparse.block_diag([scipy.sparse.coo_array(stored)] * blocks, "csr") if blocks > 1 else store(stored, form)
    )
    y, w = np.tile(y, down * blocks), None if w is None else np.tile(w, down * blocks)
    options = {"weights": w, "intercept": intercept, "method": "auto" if blocks > 1 else method}
    with warnings.catch_warnings(action="error"):
        model = svdfit.ridge(stored, y, alpha * down * across, **options) if alpha else svdfit.fit(stored, y, **options)
        return model, model.rank // blocks, across * model.coef.reshape(across * blocks, -1)


def judge(seed, store=_stored, grow=None):
    """ "right", "refused", "undetermined" (the stored digits leave the rank open), or what went wrong."""
    x, y, w, intercept, alpha, method, form, exact = draw(seed)
    intercept &= grow != "blocks"  # one intercept for all blocks would change their conditioning
    problem = x, y, w, intercept, alpha, method, form, exact
    try:
        model, rank, coefs = _fitted(problem, store, grow)
    except svdfit.SvdfitError as error:
        return "refused" if "weights span" in str(error) else f"refused without cause: {error}"
    precision, x = np.finfo(x.dtype if x.dtype.kind == "f" else float).eps, x.astype(float)
    root = np.sqrt(np.ones(len(y)) if w is None else w)[:, None]

    # The rank is judged on rows of equal weight and columns of length 1.
    rows = x[root[:, 0] > 0] / np.maximum(np.abs(x[root[:, 0] > 0]).max(axis=0), 1e-300)
    rows /= np.maximum(np.linalg.norm(rows, axis=0), 1e-300)
    s = np.linalg.svd(rows - intercept * rows.mean(axis=0), compute_uv=False)[: len(rows) - intercept]
    clear = int((s > 200 * precision).sum())
    if not clear <= rank <= (clear if exact and form != "float32" else len(s)):
        return f"rank {rank}, but the scaled singular values are {s}"
    if rank < len(s) and not exact:
        return "undetermined"

    # What conditioning allows: how far the exact answer moves when the stored numbers move by a rounding.
    digits = 420 if form in ("huge", "tiny") else 260
    want, level = exact_fit(x, y, w, alpha, intercept, digits)
    lengths, moved = np.abs(x).max(axis=0), np.zeros(2)

    def gaps(coef, constant):
        fitted = (x @ (coef - want) + (constant - level)) * root[:, 0]
        return np.array([np.abs(coef - want).max(), np.abs(fitted).max()])

    found = gaps(np.array([math.fsum(column) for column in coefs.T]) / len(coefs), model.intercept)
    found[0] = np.abs(coefs - want).max()
    floor = EPS * np.array([np.abs(want).max(), (lengths @ np.abs(want) + np.abs(y).max()) * root.max()])
    rng = np.random.default_rng(seed)
    for _ in range(4):
        if (found <= 300 * (moved + floor)).all():
            return "right"
        if exact:  # move the rows and the targets so that relations among columns hold on
            relations = 1 + 4 * EPS * rng.normal(size=len(y))
            shaken = exact_fit(
                x,
                y + 4 * EPS * np.abs(y).max() * rng.normal(size=len(y)),
                root[:, 0] ** 2 * relations,
                alpha,
                intercept,
                digits,
            )
            moved = np.maximum(moved, gaps(*shaken) + floor * _condition(x, root, intercept, rank) if rank else 0)
        if not exact or rank == len(s):
            noise = (
                2
                * (precision if rank < x.shape[1] else EPS)
                * rng.normal(size=x.shape)
                * np.abs(x * root).max(axis=0)
                / np.where(root > 0, root, 1)
            )
            shaken = exact_fit(
                x + noise * x.any(axis=0), y * (1 + 2 * EPS * rng.normal(size=len(y))), w, alpha, intercept, digits
            )
            moved = np.maximum(moved, gaps(*shaken))
    return "right" if (found <= 300 * (moved + floor)).all() else f"errors {found}, where {moved + floor} is due"
