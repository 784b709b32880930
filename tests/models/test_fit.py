import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from exact import conditioned, exact_fit, relative_error
from numpy.testing import assert_allclose

import svdfit


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(40, 5), (6, 15)])
@pytest.mark.parametrize("offset", [0, 1e3, 1e9])
@pytest.mark.parametrize("spread", [1, 1e6])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("precise", [None, False])
def test_units_and_means_cost_no_digits(rng, shape, offset, spread, weighted, precise):
    units = np.geomspace(1 / spread, spread, shape[1])
    x, y = (rng.normal(size=shape) + offset) * units, rng.normal(size=shape[0]) + offset
    w = rng.uniform(0.01, 100, shape[0]) if weighted else None
    fit, (coef, intercept) = svdfit.fit(x, y, weights=w, precise=precise), exact_fit(x, y, w, intercept=True)
    assert relative_error(fit.coef, coef) < 1e-12
    assert abs(fit.intercept - intercept) < 1e-12 * (np.abs(x[0]) @ np.abs(coef) + abs(y[0]))


def test_precise_reaches_the_last_digit_on_request(rng):
    x = conditioned(rng, 300, 5, 1e9) + 0.5
    y, w = rng.normal(size=300), rng.uniform(1, 2, 300)
    many = svdfit.fit(np.tile(x, (200, 1)), np.tile(y, 200), weights=np.tile(w, 200), precise=True)
    coef, intercept = exact_fit(x, y, w, intercept=True)
    assert_allclose([*many.coef, many.intercept], [*coef, intercept], rtol=1e-14)


@pytest.mark.parametrize("shape", [(30, 4), (8, 20)])
def test_whole_weights_are_repeated_rows(rng, shape):
    x, y, w = rng.normal(size=shape), rng.normal(size=shape[0]), np.arange(shape[0]) % 4
    repeated = svdfit.fit(x.repeat(w, axis=0), y.repeat(w))
    x[0, 0], y[0] = np.inf, np.nan
    weighted = svdfit.fit(x, y, weights=w)
    assert_allclose([*weighted.coef, weighted.intercept], [*repeated.coef, repeated.intercept], atol=1e-12)
    assert weighted.n_rows == np.count_nonzero(w)


def test_sorted_repeated_values_do_not_hide_a_dummy_trap(rng):
    x = np.hstack([0.1 * np.eye(3)[np.sort(np.arange(300_000) % 3)], rng.normal(size=(300_000, 1))])
    for method in ("auto", "qr"):
        assert svdfit.fit(x, rng.normal(size=len(x)), method=method).rank == 3


def test_heavy_rows_do_not_hide_light_ones(rng):
    x, y, w = rng.normal(size=(30, 4)) + 2, rng.normal(size=30), np.r_[1e18, 1e18, np.ones(28)]
    assert relative_error(svdfit.fit(x, y, weights=w).coef, exact_fit(x, y, w, intercept=True)[0]) < 1e-9
    with pytest.raises(svdfit.SvdfitError, match="weights"):
        svdfit.fit(x, y, weights=w**2)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("robust", [False, "HC0", "HC1", "HC2", "HC3"])
def test_inference_matches_statsmodels(rng, intercept, robust):
    x, w = rng.normal(size=(60, 4)) * [1, 10, 0.1, 1] + 3, rng.uniform(0.5, 2, 60)
    y = x.sum(axis=1) + rng.normal(size=60) * x[:, 0]
    design = sm.add_constant(x) if intercept else x
    theirs = sm.WLS(y, design, w).fit(cov_type=robust or "nonrobust", use_t=True)
    fit = svdfit.fit(x, y, weights=w, intercept=intercept, robust=robust)
    table = fit.table()
    for ours, want in zip(("coef", "stderr", "t", "p"), (theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues)):
        assert_allclose(table[ours], want, rtol=1e-9)
    assert_allclose(table.select("low", "high"), theirs.conf_int(), rtol=1e-9)
    assert_allclose([fit.r_squared, fit.residual_sd], [theirs.rsquared, theirs.scale**0.5])
    assert_allclose(fit.residuals, theirs.resid)
    root = design * np.sqrt(w)[:, None]
    assert_allclose(fit.leverage, np.diag(root @ np.linalg.pinv(root)))
    assert fit.combination([1, -1, 0, 2]).p == pytest.approx(theirs.t_test([0] * intercept + [1, -1, 0, 2]).pvalue)
    if not robust:
        want = theirs.get_prediction(design[:7], weights=w[:7]).conf_int(obs=True, alpha=0.1)
        assert_allclose(np.transpose(fit.predict_interval(x[:7], 0.9, weights=w[:7])), want)
        assert_allclose(fit.robust_stderr, theirs.HC3_se[intercept:])


def test_variance_inflation(rng):
    x = rng.normal(size=(50, 3)) @ rng.normal(size=(3, 3))
    assert_allclose(svdfit.fit(x, rng.normal(size=50)).vif, np.diag(np.linalg.inv(np.corrcoef(x.T))))


def test_many_targets_equal_separate_fits(rng):
    x, y = rng.normal(size=(40, 3)), rng.normal(size=(40, 2))
    together = svdfit.fit(x, y, robust=True)
    for k in range(2):
        alone = svdfit.fit(x, y[:, k], robust=True)
        for name in ("coef", "intercept", "stderr", "p", "residuals", "r_squared", "intercept_stderr"):
            assert_allclose(getattr(together, name)[..., k], getattr(alone, name))


def test_redundancies_are_short_named_equations(rng):
    born, a, b, free = rng.integers(1940, 2000, (4, 80)).astype(float)
    inches = rng.normal(68, 4, 80)
    table = {"born": born, "total": a + b, "a": a, "b": b, "age": 2025 - born, "site": np.full(80, 0.1)}
    table |= {"zero": 0 * a, "half": a / 2, "free": free, "inches": inches, "cm": np.round(inches * 2.54, 1)}
    fit = svdfit.fit(table, rng.normal(size=80))
    equations = set(map(str, fit.redundancies))
    assert {"age = 2025 - born", "site = 0.1", "zero = 0", "half = 0.5 * a"} < equations
    assert equations & {"total = a + b", "total = b + 2 * half"}
    assert len(equations) == 5
    (near,) = fit.near_redundancies
    assert (near.column, list(near.terms), near.constant) == ("cm", ["inches"], 0)
    assert near.terms["inches"] == pytest.approx(2.54, rel=1e-2)
    assert [name for name, known in zip(fit.names, fit.estimable) if known] == ["free", "inches", "cm"]
    assert np.isnan(fit.intercept_stderr)


def test_only_estimable_combinations_are_tested(rng):
    gene, other, y = rng.normal(size=(3, 50))
    fit, reduced = svdfit.fit({"a": gene, "b": gene, "c": other}, y), svdfit.fit({"a": gene, "c": other}, y)
    assert_allclose(
        fit.combination({"a": 1, "b": 1})[:4], [reduced.coef[0], reduced.stderr[0], reduced.t[0], reduced.p[0]]
    )
    assert_allclose([fit.stderr[2], fit.intercept_stderr], [reduced.stderr[1], reduced.intercept_stderr])
    assert not fit.combination({"a": 1}).estimable
    assert np.isnan(fit.combination({"a": 1}).p)


def test_wide_data_report_repeats_and_constants(rng):
    x = rng.integers(0, 3, (40, 3000)).astype(float)
    x[:, 7], x[:, 900], x[:, 2999] = x[:, 3], 2 - x[:, 3], 1
    fit = svdfit.fit(x, rng.normal(size=40))
    assert list(map(str, fit.redundancies)) == ["x8 = x4", "x901 = 2 - x4", "x3000 = 1"]
    assert not fit.estimable.any()
    assert np.isnan(fit.stderr).all()


def test_outside_span_of_genes_that_mutate_together(rng):
    pair = rng.integers(0, 2, 30)
    fit = svdfit.fit(np.column_stack([pair, pair, rng.integers(0, 2, 30)]), 2.0 * pair, intercept=False)
    assert_allclose(fit.outside_span([[1, 0, 0], [1, 1, 1], [0, 0, 0]]), [0.5**0.5, 0, 0], atol=1e-15)
    assert_allclose(fit.predict([[1, 1, 1]]), [2])
    with pytest.warns(svdfit.SvdfitWarning, match="1 of 2 rows .* row 2"):
        assert_allclose(fit.predict([[1, 1, 0], [1, 0, 0]]), [2, 1])
    assert np.isnan(fit.predict_interval([[1, 0, 0]])).all()


@pytest.mark.parametrize("shape", [(20, 30), (20, 300)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_wide_fits_warn_of_new_rows_but_not_of_their_own(rng, shape, dtype):
    x, y, new = rng.normal(5, size=shape).astype(dtype), rng.normal(size=20), rng.normal(5, size=(4, shape[1]))
    fit, centred = svdfit.fit(x, y), x - x.mean(axis=0, dtype=float)
    assert_allclose(fit.predict(x), y)
    z = new - x.mean(axis=0, dtype=float)
    want = np.linalg.norm(z - z @ np.linalg.pinv(centred, 1e-10) @ centred, axis=1) / np.linalg.norm(z, axis=1)
    assert_allclose(fit.outside_span(new), want)
    x[:] = 0
    with pytest.warns(svdfit.SvdfitWarning, match="4 of 4 rows"):
        fit.predict(new)


@pytest.mark.parametrize("shape", [(30, 3), (9, 20)])
def test_gaps(rng, shape):
    x, y = rng.normal(size=shape), rng.normal(size=shape[0])
    x[[1, 2], 1], x[3, 0], y[4] = np.nan, np.nan, np.nan
    kept = np.r_[0, 5 : shape[0]]
    dropped = svdfit.fit(x, y)
    assert_allclose(dropped.coef, svdfit.fit(x[kept], y[kept]).coef)
    assert np.array_equal(np.flatnonzero(np.isnan(dropped.residuals)), [1, 2, 3, 4])
    assert "1 row without a target" in str(dropped)
    assert "3 rows with gaps in 'x2', 'x1'. 'x2' cost the most, 2" in str(dropped)
    assert np.isnan(dropped.predict(x[:2])).tolist() == [False, True]

    known = np.delete(x, 4, axis=0)
    whole = np.where(np.isnan(known), np.nanmean(known, axis=0), known)
    filled = svdfit.fit(x, y, missing="mean")
    assert_allclose(filled.coef, svdfit.fit(whole, np.delete(y, 4)).coef)
    assert_allclose(filled.predict(known), filled.predict(whole))
    with pytest.raises(svdfit.SvdfitError, match=r"Row 2 .* 'x2' is missing"):
        svdfit.fit(x, y, missing="error")


def test_results_on_request_refuse_changed_data(rng):
    x, y = conditioned(rng, 200, 5, 1e5), rng.normal(size=200)
    fit = svdfit.fit(x, y)
    x[17, 2] += 0.01
    for name in ("stderr", "leverage", "residuals"):
        with pytest.raises(svdfit.SvdfitError, match="changed"):
            getattr(fit, name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, -1, 1]}, "weights is -1"),
        ({"weights": [0, 0, 0]}, "No row has a weight"),
        ({"weights": [1, 1]}, "3 rows but weights has 2"),
        ({"y": [1, 2]}, "3 rows but y has 2"),
        ({"y": "price"}, "array without names"),
        ({"y": [np.nan] * 3}, "No row has a value"),
        ({"X": [[np.nan, 1], [np.nan, 2], [1, np.nan]]}, "Every row has a gap; 'x1'"),
        ({"method": "fast"}, "method must be one of"),
        ({"missing": "zero"}, "missing must be one of"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(svdfit.SvdfitError, match=message):
        svdfit.fit(**{"X": [[1.0], [2], [4]], "y": [1, 2, 3]} | options)


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (2, 1), (5, 2), (3, 7)])
@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_degenerate_data_fit_print_and_save(rng, tmp_path, shape, constant, intercept):
    x, y = np.ones(shape) if constant else rng.normal(size=shape), rng.normal(size=shape[0])
    coef, level = exact_fit(x, y, intercept=intercept)
    fit = svdfit.fit(x, y, intercept=intercept)
    assert_allclose(fit.predict(x), x @ coef + level)
    for result in fit, svdfit.ridge(x, y, intercept=intercept), svdfit.pca(x, center=intercept), svdfit.pca(x, 1):
        result.save(tmp_path / "model")
        assert str(svdfit.load(tmp_path / "model")) == str(result)


def test_pandas_labels_are_never_silently_ignored(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 3)), columns=list("abc"))
    y, only_c = frame @ np.array([1, 2, 3]), pd.Series({"c": 1, "b": 0, "a": 0})
    with pytest.raises(svdfit.SvdfitError, match="same row labels in different orders"):
        svdfit.fit(frame[::-1], y)
    assert svdfit.fit(frame, y).combination(only_c).estimate == pytest.approx(3)
    assert_allclose(
        svdfit.ridge(frame, y, 9, penalty_factors=only_c).coef,
        svdfit.ridge(frame, y, 9, penalty_factors=[0, 0, 1]).coef,
    )
    with pytest.raises(svdfit.SvdfitError, match="No column"):
        svdfit.fit(frame, "a", drop=["b", "c"])


@pytest.mark.parametrize("size", [1e-170, 1e170])
def test_errors_scale_with_extreme_targets(rng, size):
    x, y = rng.normal(50, size=(30, 3)), rng.normal(size=30)
    plain, extreme = svdfit.fit(x, y), svdfit.fit(x, y * size)
    assert_allclose([extreme.stderr / size, extreme.robust_stderr / size], [plain.stderr, plain.robust_stderr])
    with pytest.raises(svdfit.SvdfitError, match="Rescale y"):
        svdfit.ridge(x, y * size)


def test_a_huge_row_inside_the_span_gets_no_warning(rng):
    x = rng.normal(size=(30, 2))[:, [0, 1, 0]]
    assert_allclose(svdfit.fit(x, x[:, 0]).predict(1e10 * x[:3]), 1e10 * x[:3, 0])


def test_what_wide_data_determine_does_not_depend_on_units(rng):
    x, y = rng.normal(size=(12, 30)), rng.normal(size=12)
    assert not svdfit.fit(x * np.r_[1e12, np.ones(29)], y).estimable.any()
    x[1, 1:] = x[0, 1:]  # two rows differ in the first column alone
    assert np.flatnonzero(svdfit.fit(x, y).estimable).tolist() == [0]


def test_float32_rounding_in_new_rows_is_not_outside_the_span(rng):
    x = rng.normal(size=(30, 2)) @ [[1, 0, 1], [0, 1, 1]]
    fit = svdfit.fit(x, x[:, 0] + rng.normal(size=30))
    assert_allclose(fit.predict(x.astype(np.float32)), fit.fitted, atol=1e-6)
    assert np.isfinite(fit.predict_interval(x.astype(np.float32))).all()


def test_the_target_never_stands_in_for_a_column_that_differs_in_case(rng, tmp_path):
    table = dict(zip(["T", "t"], rng.normal(size=(2, 9))))
    svdfit.fit(table, "t").save(tmp_path / "model")
    with pytest.raises(svdfit.SvdfitError, match="no column 'T'"):
        svdfit.load(tmp_path / "model").predict({"t": table["t"]})


@pytest.mark.parametrize("method", ["auto", "qr"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_very_wide_data_in_mixed_units_know_what_is_estimable(rng, method, dtype):
    x = rng.normal(size=(12, 90_000)) * 10 ** rng.uniform(-4, 4, 90_000)
    x[:, 1], x[:, 2], x[11] = 3, 0, x[10]
    x[11, 0] = x[10, 0] + 1e4  # only this column tells the last two rows apart
    x = x.astype(dtype)
    fit = svdfit.fit(x, rng.normal(size=12), method=method)
    assert np.flatnonzero(fit.estimable).tolist() == [0]
    fit.predict(x)
    with pytest.warns(svdfit.SvdfitWarning, match="1 of 2 rows"):
        fit.predict(np.vstack([x[0], np.where(x.std(axis=0) < 1e-3, x[1], x[0])]))


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_summary_finds_rows_that_fit_themselves_without_all_leverages(noise, intercept):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(3000, 12)) + 5, rng.uniform(0.5, 2, 3000)
    y = x @ rng.normal(size=(12, 2)) + noise * rng.normal(size=(3000, 2))
    plain = svdfit.fit(x, y, weights=w, intercept=intercept)
    assert "leverage" not in str(plain)
    assert "leverage" not in vars(plain)
    x[:, 3], x[1234, 3] = 7 * intercept, 9
    assert "Row 1235 (counting" in str(svdfit.fit(x, y, weights=w, intercept=intercept))


def test_printing_leaves_standard_errors_at_full_accuracy():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(500, 1)) + 1e-3 * rng.normal(size=(500, 6)), rng.normal(size=500)
    printed = svdfit.fit(x, y)
    shown = printed.shown_columns()["stderr"][1:]
    assert "stderr" in str(printed)
    assert_allclose(printed.stderr, svdfit.fit(x, y, method="qr").stderr, rtol=1e-12)
    assert_allclose(shown, printed.stderr, rtol=1e-7)
