"""Fresh random shapes through every function and interface, beside the fastest peer. The worst ratios come first.

Set SWEEP_SECONDS (default 300) and SWEEP_CELLS (default 3,8: the range of powers of ten) to steer it.
"""

import os
import sys
import tempfile
import time
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import svds
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV

import svdfit
from benchmarks.files import SKLEARN, process
from benchmarks.race import distance, duration, mixed, timed, wanted
from svdfit import estimators, linalg

ALPHAS = np.geomspace(1e-3, 1e5, 20)


def linear_peers(intercept, d):
    peers = {"LinearRegression": LinearRegression(fit_intercept=intercept, tol=1e-10)}
    with suppress(ImportError):
        from sklearnex.linear_model import LinearRegression as Intel

        if d <= 3000:  # it factors a d × d matrix however few rows there are
            peers["intelex"] = Intel(fit_intercept=intercept)
    return peers


def calls(x, y, w, intercept, k):
    """For each job: our function, our estimator, the peers, and the ratio wanted from a million cells up."""
    options, sklearn = {"intercept": intercept, "weights": w}, {"fit_intercept": intercept}
    n, d = x.shape

    def fitted(estimator):
        return lambda: estimator.fit(x, y, sample_weight=w).coef_.T

    def components(estimator):
        return lambda: estimator.fit(x).singular_values_

    def predicting(name, ours, estimator, peer):
        models = ours(), estimator.fit(x, y), peer.fit(x, y)
        first, second, third = (lambda model=model: np.abs(getattr(model, name)(x)) for model in models)
        return first, second, {type(peer).__name__: third}, 1

    yield (
        "fit",
        lambda: (
            lambda: svdfit.fit(x, y, **options).coef,
            fitted(estimators.LeastSquares(**sklearn)),
            {name: fitted(peer) for name, peer in linear_peers(intercept, d).items()},
            2,
        ),
    )
    yield (
        "ridge, given",
        lambda: (
            lambda: svdfit.ridge(x, y, 3.0, **options).coef,
            fitted(estimators.Ridge(3.0, **sklearn)),
            {"Ridge": fitted(Ridge(3.0, tol=1e-10, max_iter=1000, **sklearn))},
            1,
        ),
    )
    yield (
        "pca",
        lambda: (
            lambda: svdfit.pca(x, k).singular_values,
            components(estimators.PCA(k)),
            {solver: components(PCA(k, svd_solver=solver)) for solver in ("auto", "arpack")},
            1 if n >= 10 * d and d <= 1000 else 2,
        ),
    )
    yield (
        "predict",
        lambda: predicting(
            "predict", lambda: svdfit.ridge(x, y, 3.0), estimators.Ridge(3.0), Ridge(3.0, tol=1e-10, max_iter=1000)
        ),
    )
    yield "transform", lambda: predicting("transform", lambda: svdfit.pca(x, k), estimators.PCA(k), PCA(k))
    if scipy.sparse.issparse(x):
        yield "svd, top k", lambda: (lambda: tuple(linalg.svd(x, k))[1], None, {"svds": lambda: svds(x, k)[1][::-1]}, 2)
        return
    yield (
        "ridge, 20 candidates",
        lambda: (
            lambda: svdfit.ridge(x, y, ALPHAS, shared_alpha=True, **options).coef,
            fitted(estimators.Ridge(alphas=ALPHAS, **sklearn)),
            {"RidgeCV": fitted(RidgeCV(ALPHAS, **sklearn))},
            2,
        ),
    )
    if not isinstance(x, np.ndarray):
        return
    yield "lstsq", lambda: (lambda: linalg.lstsq(x, y).x, None, {"numpy": lambda: np.linalg.lstsq(x, y)[0]}, 2)
    yield "svd", lambda: (lambda: tuple(linalg.svd(x))[1], None, {"numpy": lambda: np.linalg.svd(x, False)[1]}, 2)
    yield "svd, top k", lambda: (lambda: tuple(linalg.svd(x, k))[1], None, {"svds": lambda: svds(x, k)[1][::-1]}, 2)
    yield "rank", lambda: (lambda: linalg.rank(x), None, {"numpy": lambda: np.linalg.matrix_rank(x)}, 2)
    yield "pinv", lambda: (lambda: linalg.pinv(x)[0], None, {"numpy": lambda: np.linalg.pinv(x)[0]}, 2)
    if max(n, d) <= 4000:
        yield (
            "null_space",
            lambda: (lambda: len(linalg.null_space(x)), None, {"scipy": lambda: len(scipy.linalg.null_space(x))}, 2),
        )
    if x.size <= 1.5e6 and n <= 3000:
        holey = np.where(np.random.default_rng().random(x.shape) < 0.05, np.nan, x)
        # The peer only fills, and differently, so this row compares time alone.
        peers = {"KNNImputer": lambda: KNNImputer().fit_transform(holey).size}
        yield "denoise", lambda: (lambda: svdfit.denoise(holey).filled.size, None, peers, 2)


def draw(rng, low, high):
    cells = 10 ** rng.uniform(low, high)
    aspect = rng.choice(
        [10 ** rng.uniform(1, 4), rng.uniform(1.05, 3), 10 ** -rng.uniform(0.5, 2.5)], p=[0.5, 0.2, 0.3]
    )
    short = int(np.clip((cells * min(aspect, 1 / aspect)) ** 0.5, 8, 2000))
    n, d = (int(cells / short), short)[:: 1 if aspect > 1 else -1]
    form = rng.choice(["C", "F", "float32", "pandas", "polars", "sparse"], p=[0.3, 0.15, 0.2, 0.15, 0.1, 0.1])
    if form == "sparse":
        x = scipy.sparse.random_array((3 * n, 3 * d), density=1 / 9, format="csr", rng=rng)
    else:
        x = mixed(rng, n, d, np.geomspace(1, 10 ** -rng.uniform(0.5, 3), short)) + rng.choice([0, 3])
    targets = int(rng.choice([1, 1, 1, 20]))
    y = x @ rng.standard_normal((x.shape[1], targets)) + rng.standard_normal((x.shape[0], targets))
    w = rng.uniform(0.5, 2, len(y)) if rng.random() < 0.3 else None
    convert = {"F": np.asfortranarray, "float32": np.float32, "pandas": pd.DataFrame, "polars": pl.from_numpy}
    intercept = bool(rng.random() < 0.75)
    name = f"{x.shape[0]:,} x {x.shape[1]:,} {form}" + ", weights" * (w is not None) + ", 20 targets" * (targets > 1)
    return (
        name + ", no intercept" * (not intercept),
        cells,
        convert.get(form, lambda x: x)(x),
        y.squeeze(),
        w,
        intercept,
    )


def in_float64(job, x, *rest):
    """The peers on a float64 copy of float32 input, with the time that the copy takes."""
    peers = dict(calls(x.astype(float), *rest))[job]()[2]
    return {f"{peer} in float64": lambda work=work: (x.astype(float), work())[1] for peer, work in peers.items()}


def measure(job, name, cells, ours, estimator, peers, target):
    """A peer counts if it agrees with us to 1e-9, or as well as any does; on float32 input, 1e-5 will do.

    Of those, the row shows the one that leaves us furthest from the target.
    """
    want, seconds = timed(ours, 0.15)
    runs = [(distance(want)(found), took, peer) for peer, work in peers.items() for found, took in [timed(work, 0.15)]]
    enough = max(1e-5 if "float32" in name else 1e-9, 10 * min(runs)[0])
    target = target if cells >= 1e6 else 1 if job.startswith(("fit", "ridge", "pca", "predict", "transform")) else 0
    # intelex solves the normal equations, which is one Gram product.
    rivals = [(took, min(target, 1) if "intelex" in peer else target, gap, peer) for gap, took, peer in runs]
    took, target, gap, peer = min((r for r in rivals if r[2] <= enough), key=lambda r: r[0] / (r[1] or 1))
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    for interface, spent in [("", seconds), *([(" (estimator)", timed(estimator, 0.15)[1])] if estimator else [])]:
        line = f"{job + interface:33} {name:58} {duration(spent)} {peak:6.0f} MB | {peer} differs by {gap:.0e}"
        yield took / spent, target, line


def on_file(name, x, y):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.parquet" if x.size > 3e6 else "data.csv")
        table = pl.from_numpy(x).with_columns(y=y)
        table.write_parquet(path) if x.size > 3e6 else table.write_csv(path)
        ours, peak = process("-m", "svdfit", "fit", path, "-y", "y", runs=1)
        theirs = process("-c", SKLEARN, path, runs=1)[0]
    line = f"{'svdfit fit ' + path.name:33} {name:58} {duration(ours)} {peak:6.0f} MB | Polars + scikit-learn"
    return theirs / ours, 2 if x.size >= 1e6 else 1, line


def main():
    rng, rows = np.random.default_rng(), []
    deadline = time.monotonic() + float(os.environ.get("SWEEP_SECONDS", "300"))
    low, high = map(float, os.environ.get("SWEEP_CELLS", "3,8").split(","))
    while time.monotonic() < deadline:
        name, cells, x, y, w, intercept = draw(rng, low, high)
        given = x, y, w, intercept, int(min(10, min(x.shape) // 3))
        jobs = [job for job in calls(*given) if wanted(job[0])]
        for index in rng.permutation(len(jobs))[:3]:
            job, contestants = jobs[index]
            print(f"  ({job} on {name})", file=sys.stderr, flush=True)
            ours, estimator, peers, target = contestants()
            peers |= in_float64(job, *given) if "float32" in name else {}
            rows += measure(job, name, cells, ours, estimator, peers, target)
        if wanted("svdfit fit") and isinstance(x, np.ndarray) and y.ndim == 1 and rng.random() < 0.15:
            rows.append(on_file(name, x, y))
    rows.sort(key=lambda row: row[0] / row[1] if row[1] else np.inf)
    for ratio, target, line in rows:
        print(f"  {ratio:6.2f}x of {target or '-'} {line}")
    judged = [ratio >= target for ratio, target, _ in rows if target]
    print(
        f"  {sum(judged)} of {len(judged)} meet their target; the median ratio is {np.median([r[0] for r in rows]):.1f}"
    )
