import numpy as np
import pytest
import scipy.sparse
from exact import conditioned, relative_error, with_spectrum

from svdfit import linalg
from svdfit.errors import ConvergenceWarning
from svdfit.linalg.costs import lsmr_budget
from svdfit.sources import ArraySource

METHODS = ["gd", "sgd", "gram-gd", "parallel-gd", "lsmr"]


@pytest.fixture(params=[(600, 12, 12), (600, 12, 7), (20, 60, 20)], ids=["tall", "deficient", "wide"])
def problem(request):
    n, d, rank = request.param
    rng = np.random.default_rng(0)
    a, b = with_spectrum(rng, n, d, np.linspace(30, 10, rank)), rng.normal(size=(n, 2))
    return a, b, np.linalg.pinv(a, 1e-10) @ b


@pytest.mark.parametrize("method", METHODS)
def test_defaults_reach_the_minimum_norm_solution(problem, method):
    a, b, want = problem
    got = linalg.lstsq(a, b, method=method)
    assert got.converged
    assert got.method == method
    assert relative_error(got.x, want) < 1e-6
    assert got.history[-1] < 1e-7 * got.history[0]
    assert got.rank == np.linalg.matrix_rank(a, rtol=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_a_warm_start_saves_steps_and_still_ends_at_the_minimum_norm(problem, method):
    a, b, want = problem
    stray = np.random.default_rng(1).normal(size=want.shape)
    stray -= np.linalg.pinv(a, 1e-10) @ a @ stray
    warm = linalg.lstsq(a, b, method=method, x0=want * (1 + 1e-6) + stray)
    assert relative_error(warm.x, want) < 1e-6
    assert len(warm.history) <= len(linalg.lstsq(a, b, method=method).history)
    assert warm.history[0] < 1e-5


@pytest.mark.parametrize("method", METHODS)
def test_stopping_short_is_said(method):
    rng = np.random.default_rng(0)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        got = linalg.lstsq(conditioned(rng, 200, 30, 1e4), rng.normal(size=200), method=method, max_iter=5)
    assert not got.converged
    assert len(got.history) == 6


@pytest.mark.parametrize("duplicate", [False, True])
def test_lsmr_preconditions_only_where_the_solution_is_unique(duplicate):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(300, 8)) * np.geomspace(1, 1e3, 8), rng.normal(size=300)
    if duplicate:
        a[:, 7] = 50 * a[:, 2]
    assert relative_error(linalg.lstsq(a, b, method="lsmr").x, np.linalg.pinv(a, 1e-12) @ b) < 1e-8


def test_sparse_data_too_large_to_factor_are_iterated():
    rng = np.random.default_rng(0)
    a = scipy.sparse.random_array((90_000, 9_000), density=1e-3, format="csr", rng=rng)
    x = rng.normal(size=9_000)
    got = linalg.lstsq(a, a @ x)
    assert (got.method, got.rank) == ("lsmr", None)
    assert relative_error(got.x, x) < 1e-10


@pytest.mark.parametrize("gap", [1e-6, 1e-8])
def test_the_default_route_finds_a_weak_direction_of_sparse_data(gap):
    rng = np.random.default_rng(0)
    a = scipy.sparse.random_array((40_000, 1500), density=0.004, format="csc", rng=rng)
    twin = a[:, [0]].copy()
    twin.data *= 1 + gap * rng.normal(size=twin.nnz)
    a, want = scipy.sparse.hstack([a, twin]).tocsr(), np.r_[1, rng.normal(size=1499), 0]
    assert lsmr_budget(ArraySource(a, np.zeros((40_000, 1))), 1501)
    assert np.abs(linalg.lstsq(a, a @ want).x - want).max() < 1e-13 / gap
