import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from exact import EPS, conditioned, relative_error, with_spectrum
from scipy.sparse.linalg import aslinearoperator

from svdfit import linalg
from svdfit.errors import SvdfitError
from svdfit.linalg.costs import lanczos_budget
from svdfit.sources import ArraySource


def assert_orthonormal(result, within):
    identity = np.eye(len(result.s))
    assert np.abs(result.U.T @ result.U - identity).max() < within
    assert np.abs(result.Vt @ result.Vt.T - identity).max() < within


@pytest.mark.parametrize("shape", [(3000, 150), (150, 3000), (200, 30), (40, 40), (5, 1), (1, 5)])
@pytest.mark.parametrize("condition", [1, 30, 1e3, 1e7, 1e12, 1e18])
def test_thin_svd_is_backward_stable(shape, condition):
    a = conditioned(np.random.default_rng(0), *shape, condition)
    u, s, vt = result = linalg.svd(a)
    assert_orthonormal(result, 200 * EPS)
    assert np.abs(s - np.geomspace(1, 1 / condition, min(shape))).max() < 200 * EPS
    assert np.linalg.norm(u * s @ vt - a, 2) < 200 * EPS


@pytest.mark.parametrize("condition", [1e2, 1e6, 1e10, 1e14])
@pytest.mark.parametrize("form", ["tall", "wide", "units", "one heavy row", "float32", "most values"])
def test_a_sample_preconditions_very_tall_matrices(condition, form):
    a = conditioned(np.random.default_rng(1), 8000, 140, condition)
    a[4001] = np.arange(140) if form == "one heavy row" else a[4001]
    a = {"wide": a.T, "units": a * np.geomspace(1e-9, 1, 140), "float32": np.float32(a)}.get(form, a)
    k, before = 100 if form == "most values" else 140, a.copy()
    u, s, vt = result = linalg.svd(a, k)
    want = np.linalg.svd(a.astype(float), compute_uv=False)
    assert ("sample" in result.reason) == (form != "one heavy row" and (condition < 1e14 or form == "float32"))
    assert_orthonormal(result, 200 * EPS)
    assert np.abs(s - want[:k]).max() < 200 * EPS * want[0]
    assert np.linalg.norm(u * s @ vt - a, 2) < 200 * EPS * want[0] + want[k:].max(initial=0)
    assert (a == before).all()


BANDS = {
    "gentle": np.geomspace(1, 1e-2, 150),
    "tied steps": np.repeat([1, 1e-1, 1e-2], 50),
    "towering": np.r_[1e7, 1e5, 1e5, 1e3, np.linspace(1, 0.2, 146)],
    "a few tiny": np.r_[np.ones(147), 1e-3, 1e-5, 1e-7],
}


@pytest.mark.parametrize("name", BANDS)
@pytest.mark.parametrize("n", [160, 400])
def test_nearly_square_matrices_are_taken_band_by_band(name, n):
    want = BANDS[name] / BANDS[name][0]
    a = with_spectrum(np.random.default_rng(0), n, 150, want)
    u, s, vt = result = linalg.svd(a)
    assert "band" in result.reason
    assert_orthonormal(result, 100 * EPS)
    assert (np.diff(s) <= 0).all()
    assert np.abs(s - want).max() < 30 * EPS
    assert np.linalg.norm(u * s @ vt - a, 2) < 200 * EPS


@pytest.mark.parametrize("form", ["huge", "tiny", "dask"])
@pytest.mark.parametrize("k", [None, 5])
def test_u_is_orthonormal_on_the_routes_without_a_second_gram_pass(form, k):
    a = with_spectrum(np.random.default_rng(0), 900, 20, np.r_[1, 1e-3, np.geomspace(1e-8, 1e-11, 18)])
    given = {"huge": a * 2.0**400, "tiny": a * 2.0**-400, "dask": da.from_array(a, chunks=(300, 20))}[form]
    u, s, vt = map(np.asarray, linalg.svd(given, k))
    assert np.abs(u.T @ u - np.eye(len(s))).max() < 100 * EPS
    assert np.abs(a @ vt.T - u * (s / s[0])).max() < 100 * EPS


@pytest.mark.parametrize("name", ["slow decay", "repeated", "dominant"])
def test_top_k_on_a_float32_gram_matrix(name):
    want = np.r_[SPECTRA[name], np.full(500, SPECTRA[name][-1] / 2)]
    a = with_spectrum(np.random.default_rng(0), 3000, 900, want)
    assert lanczos_budget(ArraySource(a), 900, 6, gram_fits=True)[1]
    u, s, vt = linalg.svd(a, 6)
    rounding = 300 * EPS * want[0]
    assert np.all(np.abs(s - want[:6]) <= 1e-9 * want[:6] + rounding)
    assert np.all(np.linalg.norm(a.T @ u - vt.T * s, axis=0) <= 1e-6 * s + rounding)


def test_a_bad_cell_outside_the_sample_is_named():
    a = conditioned(np.random.default_rng(1), 8000, 140, 1e4)
    a[4001, 7] = np.nan
    with pytest.raises(SvdfitError, match="column 8 of A"):
        linalg.svd(a)


@pytest.mark.parametrize("shape", [(400, 30), (30, 400), (6, 5)])
@pytest.mark.parametrize("rank", [0, 3])
def test_vectors_beyond_the_rank_are_completed(shape, rank):
    a = with_spectrum(np.random.default_rng(0), *shape, np.arange(rank, 0.0, -1))
    u, s, vt = result = linalg.svd(a)
    assert_orthonormal(result, 1e-14)
    np.testing.assert_allclose(u * s @ vt, a, atol=1e-14)


SPECTRA = {
    "slow decay": np.arange(1, 401) ** -0.1,
    "repeated": np.r_[np.full(40, 5.0), np.linspace(4, 1, 360)],
    "steep": 10.0 ** -np.arange(0, 12, 0.2),
    "dominant": np.r_[1e9, np.arange(1, 400) ** -0.5],
    "low rank": np.array([9.0, 4, 1]),
    "zero": np.empty(0),
}


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize("k", [6, 45])
@pytest.mark.parametrize("form", ["operator", "wide operator", "dense", "sparse"])
def test_top_k(name, k, form):
    a = with_spectrum(np.random.default_rng(0), 600, 400, SPECTRA[name])
    a = a.T if form.startswith("wide") else a
    convert = {"dense": np.asarray, "sparse": scipy.sparse.csr_array}.get(form, aslinearoperator)
    u, s, vt = result = linalg.svd(convert(a), k)
    want = np.pad(SPECTRA[name], (0, k))[:k]
    rounding = 300 * EPS * want[0]
    assert result.converged
    assert np.all(np.abs(s - want) <= 1e-9 * want + rounding)
    assert_orthonormal(result, 1e-11)
    assert np.all(np.linalg.norm(a.T @ u - vt.T * s, axis=0) <= 1e-6 * s + rounding)
    assert np.all(np.linalg.norm(a @ vt.T - u * s, axis=0) <= 1e-6 * s + rounding)


@pytest.mark.parametrize("wide", [False, True])
def test_large_sparse_matrices_take_lanczos(wide):
    rng = np.random.default_rng(0)
    values = rng.permutation(np.r_[np.full(20, 3.0), np.arange(1, 9981) ** -0.3])
    a = scipy.sparse.diags_array(values, shape=(10_000, 12_000) if wide else (12_000, 10_000))
    result = linalg.svd(a, 23)
    assert result.method == "lanczos"
    assert relative_error(result.s, np.sort(values)[::-1][:23]) < 1e-11


def test_the_sign_rule_survives_ties_and_row_order():
    rng = np.random.default_rng(0)
    column = rng.normal(size=(3000, 1))
    a = np.hstack([column, -column, 0.1 * rng.normal(size=(3000, 1))])
    for _ in range(10):
        assert linalg.svd(rng.permutation(a)).Vt[0, 0] > 0
        assert linalg.svd(rng.permutation(a), 1).Vt[0, 0] > 0


def test_u_is_refused_once_the_matrix_has_changed():
    a = np.random.default_rng(0).normal(size=(500, 20))
    result = linalg.svd(a)
    a[3, 4] += 1
    with pytest.raises(SvdfitError, match="changed"):
        result.U  # noqa: B018


@pytest.mark.parametrize("k", [0, 5, 1.5])
def test_bad_k(k):
    with pytest.raises(SvdfitError, match="k must"):
        linalg.svd(np.ones((6, 4)), k)


@pytest.mark.parametrize("shape", [(7, 4), (4, 7), (700, 40), (40, 700)])
def test_an_infinite_cell_is_named(shape):
    a = np.ones(shape)
    a[2, 1] = np.inf
    with pytest.raises(SvdfitError, match=r"Row 3 .* column 2 of A is infinite"):
        linalg.svd(a)
