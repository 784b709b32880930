import numpy as np
import pytest
import scipy.sparse
from exact import conditioned, exact_fit, relative_error
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import svdfit
from svdfit.linalg import costs
from svdfit.models.penalty import folds


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draw(rng, kind):
    n, d = (9, 14) if "wide" in kind else (16, 4)
    x, w = rng.normal(size=(n, d)) + 2, None
    y = x[:, 0] + rng.normal(size=n)
    if "weighted" in kind:
        w = rng.uniform(0.1, 5, n)
    if "scaled" in kind:
        x *= rng.permutation(np.geomspace(1e-5, 1e5, d))
    if "float32" in kind:
        x = x.astype(np.float32)
    if "repeat" in kind:
        x[3] = x[1]
        x[:, 2] = x[:, 1]
    if "lone" in kind:
        x[:, 3] = np.arange(n) == 5
    if "far" in kind:
        x[4] *= 1e6
    return x, y, w


KINDS = ["tall", "wide", "tall weighted", "wide weighted", "tall scaled", "wide scaled", "tall float32", "wide float32"]
KINDS += ["tall repeat", "wide repeat", "tall lone", "tall far"]


def refitted(x, y, w, alpha, groups, intercept=True):
    residuals = np.empty(len(y))
    for group in np.unique(groups):
        out = groups == group
        coef, level = exact_fit(x[~out], y[~out], None if w is None else w[~out], alpha, intercept, digits=120)
        residuals[out] = y[out] - x[out] @ coef - level
    return residuals


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("alpha", [0, 1e-9, 1, 1e7])
def test_leave_one_out_equals_refits(rng, kind, alpha):
    x, y, w = draw(rng, kind)
    ridge, want = svdfit.ridge(x, y, alpha, weights=w), refitted(x, y, w, alpha, np.arange(len(y)))
    assert relative_error(ridge.coef, exact_fit(x, y, w, alpha, True)[0]) < 1e-10
    assert_allclose(ridge.loo_residuals, want, rtol=1e-8)
    assert ridge.error == pytest.approx(np.average(want**2, weights=w), rel=1e-8)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "far" not in kind])
@pytest.mark.parametrize("form", ["SmallGroups", "LargeGroups"])
def test_groups_equal_refits(rng, monkeypatch, kind, form):
    monkeypatch.setattr(folds, "_prefer_small", lambda *_: form == "SmallGroups")
    x, y, w = draw(rng, kind)
    groups, alphas = np.arange(len(y)) % 4, [0, 1e-3, 10, np.inf]
    ridge = svdfit.ridge(x, y, alphas, weights=w, groups=groups)
    want = [np.average(refitted(x, y, w, min(alpha, 1e60), groups) ** 2, weights=w) for alpha in alphas]
    assert_allclose(ridge.path.error, want, rtol=1e-7)
    assert_allclose([ridge.error, ridge.baseline_error], [min(want), want[-1]], rtol=1e-7)


@pytest.mark.parametrize("kind", ["tall", "wide weighted", "tall repeat", "tall scaled"])
@pytest.mark.parametrize("intercept", [True, False])
def test_penalty_factors_and_unpenalized_columns(rng, monkeypatch, kind, intercept):
    x, y, w = draw(rng, kind)
    factors = np.r_[0, 3, 0.5, 0, np.ones(x.shape[1] - 4)]
    options = {"weights": w, "penalty_factors": factors, "intercept": intercept}
    ridge = svdfit.ridge(x, y, 2.0, **options)
    assert_allclose(ridge.coef, exact_fit(x, y, w, 2 * factors, intercept)[0], rtol=1e-7)
    assert_allclose(ridge.loo_residuals, refitted(x, y, w, 2 * factors, np.arange(len(y)), intercept), rtol=1e-8)
    groups = np.arange(len(y)) % 4
    want = np.average(refitted(x, y, w, 2 * factors, groups, intercept) ** 2, weights=w)
    for small in (True, False):
        monkeypatch.setattr(folds, "_prefer_small", lambda *_, small=small: small)
        assert svdfit.ridge(x, y, 2.0, groups=groups, **options).error == pytest.approx(want, rel=1e-7)


@pytest.mark.parametrize("kind", ["tall scaled", "wide scaled weighted"])
def test_scaling_returns_original_units(rng, kind):
    x, y, w = draw(rng, kind)
    x[:, 1] = 7
    variance = np.average((x - np.average(x, axis=0, weights=w)) ** 2, axis=0, weights=w)
    ridge, (coef, level) = (
        svdfit.ridge(x, y, 3.0, scale=True, weights=w),
        exact_fit(x, y, w, 3 * variance + (x[0] == 7), True),
    )
    assert_allclose(ridge.coef, coef, rtol=1e-10, atol=1e-20)
    assert_allclose(ridge.predict(x), x @ coef + level)
    assert_allclose(ridge.residuals, y - x @ coef - level)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("select", ["loo", "gcv", "reml", "kfold"])
def test_the_automatic_penalty_is_as_good_as_a_fine_grid(seed, select):
    rng = np.random.default_rng(seed)
    n, d = [(60, 8), (30, 90), (40, 38)][seed % 3]
    x = conditioned(rng, n, d, 10.0 ** (seed % 4 * 2)) * 10.0 ** rng.integers(-3, 4)
    y = x @ rng.normal(size=d) / x.std() / d**0.5 + rng.normal(size=n) * 10.0 ** rng.integers(-3, 2)
    auto = svdfit.ridge(x, y, select=select)
    fine = svdfit.ridge(x, y, [0, *np.geomspace(1e-26, 1e14, 800), np.inf], select=select).path.error
    found = svdfit.ridge(x, y, [0, auto.alpha, np.inf], select=select).path.error.min()
    assert found <= fine.min() * 1.001


def test_no_penalty_and_nothing_to_learn_are_said_plainly(rng):
    x = rng.normal(size=(40, 3))
    exact = svdfit.ridge(x, x @ [1, 2, 3])
    assert exact.alpha == 0
    assert "no penalty" in str(exact)
    noise = svdfit.ridge(x, y := svdfit.fit(x, rng.normal(size=40)).residuals + 5)
    assert noise.alpha == np.inf
    assert "nothing to learn" in str(noise)
    assert_allclose(noise.predict(x), y.mean())


def test_an_optimum_at_the_edge_is_reported(rng):
    x = rng.normal(size=(30, 20)) * 1000
    with pytest.warns(svdfit.SvdfitWarning, match="largest candidate"):
        ridge = svdfit.ridge(x, rng.normal(size=30), [0.1, 1, 10])
    assert (ridge.alpha, ridge.at_edge) == (10, True)


@pytest.mark.parametrize("shape", [(50, 6), (25, 60)])
def test_gcv_and_reml_match_their_definitions(rng, shape):
    x, n = rng.normal(size=shape), shape[0]
    y = x @ rng.normal(size=shape[1]) / shape[1] ** 0.5 + rng.normal(size=n)
    z = x - x.mean(axis=0)
    hat = 1 / n + z @ np.linalg.solve(z.T @ z + 3 * np.eye(shape[1]), z.T)
    gcv = svdfit.ridge(x, y, 3, select="gcv")
    assert gcv.error == pytest.approx(np.mean((y - hat @ y) ** 2) / (1 - hat.trace() / n) ** 2)
    assert gcv.dof == pytest.approx(hat.trace() - 1)

    contrasts = scipy.linalg.null_space(np.ones((1, n))).T
    kernel, target = contrasts @ x @ x.T @ contrasts.T, contrasts @ y

    def deviance(logs):
        covariance = np.exp(logs[0]) * np.eye(n - 1) + np.exp(logs[1]) * kernel
        return np.linalg.slogdet(covariance)[1] + target @ np.linalg.solve(covariance, target)

    noise, signal = np.exp(minimize(deviance, [0, -3], method="Nelder-Mead", tol=1e-9).x)
    reml, per_row = svdfit.ridge(x, y, select="reml"), signal * kernel.trace() / (n - 1)
    assert_allclose(
        [reml.alpha, reml.noise_sd, reml.signal_share], [noise / signal, noise**0.5, per_row / (per_row + noise)], 2e-3
    )


@pytest.mark.parametrize("select", ["loo", "kfold"])
@pytest.mark.parametrize("shape", [(300, 12), (40, 70), (600, 200)])
def test_many_targets_each_get_their_own_penalty(rng, select, shape):
    x = rng.normal(size=shape) * np.geomspace(10, 0.1, shape[1])
    y = x @ rng.normal(size=(shape[1], 10)) + rng.normal(size=(shape[0], 10)) * np.geomspace(1, 20, 10)
    groups = np.arange(shape[0]) % 5 if select == "kfold" else None
    together = svdfit.ridge(x, y, groups=groups)
    for k in (0, 4, 9):
        alone = svdfit.ridge(x, y[:, k], groups=groups)
        assert_allclose(together.path.error[:, k], alone.path.error, rtol=1e-9)
        assert_allclose(together.coef[:, k], alone.coef, rtol=1e-6)
    shared = svdfit.ridge(x, y, groups=groups, shared_alpha=True)
    assert len(set(shared.alpha)) == 1
    assert shared.error.sum() <= together.path.error.sum(axis=1).min() * (1 + 1e-9)


@pytest.mark.parametrize("kind", ["tall", "wide weighted"])
def test_path_and_other_penalties(rng, tmp_path, kind):
    x, y, w = draw(rng, kind)
    ridge = svdfit.ridge(x, y, weights=w, scale=True)
    ridge.save(tmp_path / "model")
    alpha = ridge.path.alpha[20]
    fresh = svdfit.ridge(x, y, alpha, weights=w, scale=True)
    for model in ridge, svdfit.load(tmp_path / "model"):
        assert_allclose(model.path.coef[20], fresh.coef)
        assert_allclose([model.path.dof[20], model.path.error[20]], [fresh.dof, fresh.error])
        assert_allclose(model.at(alpha).predict(x), fresh.predict(x))
        assert_allclose(model.at(alpha).shrinkage, fresh.singular_values**2 / (fresh.singular_values**2 + alpha))
        assert model.at(dof=2.5).dof == pytest.approx(2.5)
    assert_allclose(ridge.at(alpha).loo_residuals, fresh.loo_residuals)


def test_random_folds_do_not_depend_on_row_order(rng):
    x, y, order = rng.normal(size=(50, 8)), rng.normal(size=50), rng.permutation(50)
    first, second = (svdfit.ridge(x[at], y[at], 5.0, select="kfold").error for at in (np.arange(50), order))
    assert first == pytest.approx(second)


def test_groups_expose_flattery_by_relatives(rng):
    family = np.arange(90) // 3
    x = rng.normal(size=(30, 200))[family] + 0.1 * rng.normal(size=(90, 200))
    y = rng.normal(size=30)[family] + 0.1 * rng.normal(size=90)
    assert svdfit.ridge(x, y).error < 0.1 * y.var()
    assert svdfit.ridge(x, y, groups=family, select="kfold").error > 0.7 * y.var()


def test_the_nested_estimate_redoes_everything_in_each_fold(rng):
    x, groups = rng.normal(size=(60, 5)) * [1, 10, 100, 1, 1], np.arange(60) % 4
    y = x[:, 0] + rng.normal(size=60)
    x[rng.random(x.shape) < 0.1] = np.nan
    parts = [(groups != k, groups == k) for k in range(4)]
    errors = [svdfit.ridge(x[a], y[a], scale=True, groups=groups[a]).predict(x[b]) - y[b] for a, b in parts]
    ridge = svdfit.ridge(x, y, scale=True, groups=groups, nested=True)
    assert ridge.error == pytest.approx(np.mean(np.concatenate(errors) ** 2))
    assert ridge.baseline_error == pytest.approx(np.mean([(y[b] - y[a].mean()) ** 2 for a, b in parts]))
    assert "nested" in str(ridge)


@pytest.mark.parametrize(("n", "d", "noise"), [(60, 5, 1), (40, 30, 1), (50, 300, 1), (50, 300, 0.1)])
def test_prediction_intervals_cover(rng, n, d, noise):
    covered = []
    for _ in range(60):
        x = rng.normal(size=(n + 50, d)) * np.geomspace(1, 0.2, d)
        y = x @ rng.normal(size=d) * 2 / d**0.5 + noise * rng.normal(size=n + 50)
        low, high = svdfit.ridge(x[:n], y[:n]).predict_interval(x[n:], 0.9)
        covered.append((low < y[n:]) & (y[n:] < high))
    assert 0.865 < np.mean(covered) < 0.935


@pytest.mark.parametrize("shape", [(3000, 500), (500, 3000)])
@pytest.mark.parametrize("select", ["gcv", "reml"])
def test_sparse_data_too_large_to_factor_find_their_penalty(rng, monkeypatch, shape, select):
    x = scipy.sparse.random_array(shape, density=0.02, format="csr", rng=rng)
    y = x @ rng.normal(size=shape[1]) + rng.normal(size=shape[0]) * 2
    exact = svdfit.ridge(x, y, select=select)
    best = exact.path.error.min()
    monkeypatch.setattr(costs, "_LARGEST_SPARSE_GRAM", 100)
    ridge = svdfit.ridge(x, y, select=select)
    assert (ridge.method, ridge.rank) == ("lsmr", None)
    assert "Ridge" in str(ridge)
    monkeypatch.undo()
    same = svdfit.ridge(x, y, [0, ridge.alpha, np.inf], select=select)
    assert same.path.error[1] < 1.002 * best
    assert relative_error(ridge.coef, same.coef) < 1e-9
    assert ridge.dof == pytest.approx(same.dof, rel=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": "best"}, "alpha must be"),
        ({"dof": 9}, "dof must lie between 0 and 2"),
        ({"alpha": 1, "dof": 1}, "Give one"),
        ({"groups": [1] * 6}, "one group"),
        ({"groups": [1, 2] * 3, "select": "gcv"}, "cannot leave out groups"),
        ({"groups": [1, None] * 3}, "Row 2 .* no group"),
        ({"penalty_factors": [1]}, "2 finite numbers"),
        ({"penalty_factors": {"x3": 0}}, "no column 'x3'"),
    ],
)
def test_bad_requests_are_named(rng, options, message):
    with pytest.raises(svdfit.SvdfitError, match=message):
        svdfit.ridge(rng.normal(size=(6, 2)), rng.normal(size=6), **options)


def test_a_constant_target_does_not_sway_a_shared_penalty(rng):
    x, y, _ = draw(rng, "tall")
    shared = svdfit.ridge(x, np.column_stack([y, 0 * y]), select="reml", shared_alpha=True)
    assert_allclose(shared.alpha, svdfit.ridge(x, y, select="reml").alpha, rtol=1e-2)


def test_the_baseline_keeps_unpenalized_columns_when_nested(rng):
    x, y, _ = draw(rng, "tall")
    options = {"penalty_factors": [0, 1, 1, 1], "groups": np.arange(16) % 4}
    assert svdfit.ridge(x, y, nested=True, **options).baseline_error == pytest.approx(
        svdfit.ridge(x, y, **options).baseline_error
    )


def test_rows_that_cannot_be_left_out_are_not_scored(rng):
    x, y, _ = draw(rng, "tall lone")
    ridge = svdfit.ridge(x, y, 1.0, penalty_factors=[1, 1, 1, 0])
    assert np.flatnonzero(np.isnan(ridge.loo_residuals)).tolist() == [5]
    assert ridge.error == pytest.approx(svdfit.ridge(np.delete(x, 5, 0), np.delete(y, 5), 1.0).error)


@pytest.mark.parametrize("scale", [False, True])
def test_no_penalty_warns_of_rows_outside_the_span(rng, tmp_path, scale):
    x = rng.normal(size=(30, 2)) @ [[1, 1000, 0], [0, 0, 1]]
    penalized = svdfit.ridge(x, x[:, 0] + x[:, 2], 1.0, scale=scale)
    penalized.save(tmp_path / "model")
    for model in penalized.at(0), svdfit.load(tmp_path / "model").at(0), svdfit.ridge(x, x[:, 0], 0, scale=scale):
        with pytest.warns(UserWarning, match="1 of 2 rows .the first is row 2. lie outside the span"):
            model.predict([[2.0, 2000, 1], [1, 0, 0]])
    assert np.isfinite(penalized.predict([[1.0, 0, 0]])).all()


def test_folds_are_not_ignored(rng):
    with pytest.raises(svdfit.SvdfitError, match="has no folds"):
        svdfit.ridge(rng.normal(size=(30, 2)), rng.normal(size=30), folds=10)


def test_one_penalty_on_many_rows_refits_without_a_column_that_is_mere_rounding():
    u, a, b, e, f = np.random.default_rng(0).normal(size=(5, 200_000))
    x = np.column_stack([1.7e9 + 200 * u, u + 0.3 * b, a, a + 0.02 * f]).astype(np.float32)
    y = (x[:, 0] - 1.7e9) / 200 - x[:, 1] + 0.3 * e
    ridge = svdfit.ridge(x, y, 1.0)
    assert_allclose(ridge.coef, svdfit.ridge(x, y, 1.0, method="qr").coef, atol=1e-9)
    assert ridge.r_squared == pytest.approx(1 - np.var(y - ridge.predict(x)) / np.var(y, dtype=float))
