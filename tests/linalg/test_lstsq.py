import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from exact import EPS, conditioned, exact_fit, relative_error, with_spectrum
from threadpoolctl import threadpool_info

from svdfit import linalg
from svdfit.errors import SvdfitError, TooLargeError
from svdfit.sources.threads import blas_threads

DIRECT = ["auto", "gram", "qr", "svd"]


def by_householder(a, b):
    if a.shape[0] >= a.shape[1]:
        q, r = np.linalg.qr(a)
        return scipy.linalg.solve_triangular(r, q.T @ b)
    q, r = np.linalg.qr(a.T)
    return q @ scipy.linalg.solve_triangular(r, b, trans="T")


@pytest.mark.parametrize("precise", [None, False])
@pytest.mark.parametrize("shape", [(60, 8), (9, 9), (8, 40), (200, 2)])
@pytest.mark.parametrize("condition", [1, 1e2, 1e4, 1e5, 1e6, 1e8, 1e10, 1e12, 1e14])
def test_never_materially_less_accurate_than_lapack(condition, shape, precise):
    rng = np.random.default_rng([*shape, int(np.log10(condition))])
    ours, theirs = [], []
    for noise in (0, 1e-8, 1):
        a = conditioned(rng, *shape, condition)
        b = a @ rng.normal(size=shape[1]) + noise * rng.normal(size=shape[0])
        want = exact_fit(a, b)[0]
        ours.append(relative_error(linalg.lstsq(a, b, precise=precise).x, want))
        peers = by_householder(a, b), np.linalg.lstsq(a, b, rcond=0)[0]
        theirs.append(max(relative_error(x, want) for x in peers))
    assert np.all(np.array(ours) <= 30 * np.maximum(theirs, EPS * condition / 10) + 8 * EPS)


@pytest.mark.parametrize("condition", [1e3, 1e6, 1e10, 1e13])
@pytest.mark.parametrize("shape", [(3000, 160), (150, 3000)])
def test_blocked_passes_leave_a_residual_as_small_as_lapacks(shape, condition):
    rng = np.random.default_rng(1)
    a = conditioned(rng, *shape, condition)
    x = a.T @ rng.normal(size=shape[0]) if shape[0] < shape[1] else rng.normal(size=shape[1])
    got, theirs = linalg.lstsq(a, a @ x), by_householder(a, a @ x)
    assert got.rank == min(shape)
    assert got.method == ("gram" if condition <= 1e10 else "qr")
    assert np.linalg.norm(a @ got.x - a @ x) < 20 * EPS * np.linalg.norm(x)
    assert relative_error(got.x, x) < 10 * relative_error(theirs, x)


@pytest.mark.parametrize("method", DIRECT)
@pytest.mark.parametrize(("n", "d", "rank"), [(40, 9, 4), (9, 40, 4), (12, 12, 11), (5000, 100, 20), (90, 2000, 80)])
def test_minimum_norm_at_any_rank(n, d, rank, method):
    rng = np.random.default_rng(rank)
    a, b = with_spectrum(rng, n, d, np.geomspace(1, 0.01, rank)), rng.normal(size=(n, 3))
    got, want = linalg.lstsq(a, b, method=method), np.linalg.pinv(a, 1e-10) @ b
    assert got.rank == rank
    assert relative_error(got.x, want) < 1e-11
    assert relative_error(got.residual_norm, np.linalg.norm(b - a @ want, axis=0)) < 1e-12


@pytest.mark.parametrize("seed", range(40))
def test_minimum_norm_is_in_the_columns_own_units(seed):
    """Exact relations among columns whose sizes differ by up to 2**40."""
    rng = np.random.default_rng(seed)
    n, r = (30, 5) if seed % 2 else (6, 5)
    basis = rng.integers(-50, 50, (n, r)).astype(float)
    mix = rng.integers(-2, 3, (r, 3)) * (rng.random((r, 3)) < 0.4)
    a = (np.hstack([basis, basis @ mix]) * 2.0 ** rng.integers(-20, 21, r + 3))[:, rng.permutation(r + 3)]
    b = rng.normal(size=n)
    got, want = linalg.lstsq(a, b), exact_fit(a, b)[0]
    assert got.rank == r
    assert relative_error(got.x, want) < 1e-11
    assert relative_error(a @ got.x, a @ want) < 1e-11


def test_duplicate_columns_share_equally_beside_a_tiny_one():
    rng = np.random.default_rng(0)
    big, tiny = rng.normal(size=(2, 50))
    x = linalg.lstsq(np.column_stack([1e8 * big, 1e-8 * tiny, 1e8 * big]), big + tiny).x
    np.testing.assert_allclose(x, [0.5e-8, 1e8, 0.5e-8], rtol=1e-13)


@pytest.mark.parametrize("shape", [(30, 4), (4, 30)])
@pytest.mark.parametrize(
    ("size", "target_size"), [(1e150, 1), (1e-150, 1), (1e200, 1e200), (1e-200, 1e-180), (1, 1e170)]
)
def test_extreme_magnitudes(shape, size, target_size):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=shape), rng.normal(size=shape[0])
    got = linalg.lstsq(a * size, b * target_size)
    assert relative_error(got.x * size / target_size, np.linalg.lstsq(a, b)[0]) < 1e-13


@pytest.mark.parametrize("method", DIRECT)
@pytest.mark.parametrize("n", [50, 200_000])
def test_the_rank_rule_finds_a_dummy_trap_at_any_row_count(n, method):
    rng = np.random.default_rng(0)
    a = np.hstack([np.eye(3)[np.sort(np.arange(n) % 3)], 0.1 * np.eye(4)[np.arange(n) % 4], rng.normal(size=(n, 1))])
    assert linalg.lstsq(a, rng.normal(size=n), method=method).rank == 7


def test_the_rank_rule_keeps_a_weak_direction_among_many_rows():
    a = np.random.default_rng(0).normal(size=(300_000, 2))
    a[:, 1] = a[:, 0] + 1e-12 * a[:, 1]
    assert linalg.rank(a) == 2


@pytest.mark.parametrize("shape", [(500, 40), (40, 500)])
def test_the_rank_rule_allows_for_float32(shape):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(shape[0], 30)).astype(np.float32) @ rng.normal(size=(30, shape[1])).astype(np.float32)
    assert linalg.rank(a) == 30
    assert linalg.rank(a.astype(float)) == 40


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1), (4, 6), (6, 4)])
@pytest.mark.parametrize("fill", [0, 1])
@pytest.mark.parametrize("method", DIRECT)
def test_degenerate_matrices(shape, fill, method):
    a, b = np.full(shape, fill), np.arange(1.0, shape[0] + 1)
    got = linalg.lstsq(a, b, method=method)
    assert got.rank == fill
    np.testing.assert_allclose(got.x, np.linalg.pinv(a) @ b, atol=1e-14)
    np.testing.assert_allclose(linalg.pinv(a), np.linalg.pinv(a), atol=1e-14)
    assert linalg.null_space(a).shape == (shape[1], shape[1] - fill)


@pytest.mark.parametrize(("n", "d", "rank"), [(300, 12, 12), (300, 12, 7), (12, 300, 12), (12, 300, 7)])
def test_pinv_and_null_space(n, d, rank):
    a = with_spectrum(np.random.default_rng(0), n, d, np.geomspace(1, 1e-6, rank))
    assert relative_error(linalg.pinv(a), np.linalg.pinv(a, 1e-10)) < 1e-8
    null = linalg.null_space(a)
    np.testing.assert_allclose(null.T @ null, np.eye(d - rank), atol=1e-14)
    assert np.abs(a @ null).max(initial=0) < 1e-15


def test_rcond_means_what_it_does_in_numpy():
    rng = np.random.default_rng(0)
    a, b = conditioned(rng, 50, 9, 1e8), rng.normal(size=50)
    got, (want, _, rank, _) = linalg.lstsq(a, b, rcond=3e-4), np.linalg.lstsq(a, b, rcond=3e-4)
    assert got.rank == rank == 4
    assert relative_error(got.x, want) < 1e-11


def test_layout_and_dtype_do_not_matter_and_input_is_untouched():
    rng = np.random.default_rng(0)
    whole = rng.integers(0, 2, (6000, 60))
    a, b = whole[::2, ::-2], rng.normal(size=3000)
    want = np.linalg.lstsq(a, b)[0]
    sparse = scipy.sparse.coo_matrix(a)
    for form in a, a.astype(bool), np.asfortranarray(a, np.float32), (whole * 1.0)[::2, ::-2], a.tolist(), sparse:
        if isinstance(form, np.ndarray):
            form.flags.writeable = False
        assert relative_error(linalg.lstsq(form, b).x, want) < 1e-13


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([[1, 2], [3, np.inf], [0, 1]], [1, 2, 3], "Row 2 .* column 2 of A is infinite"),
        ([[1, 2, 3], [np.nan, 1, 1]], [1, 2], "Row 2 .* column 1 of A is missing"),
        ([[1.0], [2]], [1, -np.inf], "Row 2 .* of b is infinite"),
        ([[1j, 2]], [1], "complex"),
        (np.empty((0, 3)), [1], "empty"),
        ([[1, 2]], [1, 2], "1 rows but b has 2"),
        ([1, 2], [1, 2], "reshape"),
        ([[1, "x"]], [1], r"A\[0, 1\] is 'x'"),
        ([[1, 2], [1]], [1, 2], "differ in length"),
    ],
)
@pytest.mark.parametrize("method", ["auto", "qr", "svd", "lsmr"])
def test_bad_input_is_named(a, b, message, method):
    with pytest.raises(SvdfitError, match=message):
        linalg.lstsq(a, b, method=method)


def test_work_too_large_for_memory_is_refused():
    with pytest.raises(TooLargeError, match=r"GB.*lsmr"):
        linalg.lstsq(scipy.sparse.eye(10**6), np.ones(10**6), method="gram")


def test_threads_that_outlive_their_call_can_all_limit_and_restore_blas():
    def counts():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    def inside():
        with blas_threads.single():
            return counts()

    before = counts()
    assert set(inside()) == {1}
    with ThreadPoolExecutor(1) as other:
        assert set(other.submit(inside).result()) == {1}
        assert set(inside()) == {1}
        assert counts() == before


def test_concurrent_calls_agree_and_restore_blas_threads():
    rng = np.random.default_rng(0)
    a, b = conditioned(rng, 8000, 80, 1e7), rng.normal(size=8000)
    want, before, found = linalg.lstsq(a, b).x, threadpool_info(), []
    threads = [threading.Thread(target=lambda: found.extend(linalg.lstsq(a, b).x for _ in range(3))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(found) == 12
    assert max(relative_error(x, want) for x in found) < 1e-7
    assert threadpool_info() == before


@pytest.mark.parametrize("size", [1, 2.0**400])
def test_the_pseudo_inverse_of_a_very_wide_matrix_takes_no_square_of_its_width(size):
    a = np.random.default_rng(0).normal(size=(3, 200_000))
    a[:, 0] *= 1e9
    np.testing.assert_allclose(a @ linalg.pinv(a * size) * size, np.eye(3), atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_rounding_in_long_rows_is_no_direction(seed):
    a = with_spectrum(np.random.default_rng(seed), 20, 15_000, np.geomspace(1, 1e-6, 7))
    assert linalg.lstsq(a, a[:, 0], method="qr").rank == 7
