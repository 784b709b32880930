import numpy as np
import polars as pl
import pytest
from exact import exact_fit
from random_problems import draw, in_chunks, judge

import svdfit


@pytest.mark.parametrize("first", range(0, 400, 50))
def test_no_answer_is_silently_wrong(first):
    verdicts = {seed: judge(seed) for seed in range(first, first + 50)}
    assert {seed: v for seed, v in verdicts.items() if v not in ("right", "refused", "undetermined")} == {}
    assert list(verdicts.values()).count("right") > 35


@pytest.mark.parametrize("seed", [14006, 27426, 43904, 56833, 60270, 102812, 112938, 114847, 187527])
def test_extreme_weights_on_redundant_columns_cost_no_digits(seed):
    assert judge(seed) == "right"


@pytest.mark.parametrize("seed", [12948, 27426, 112938, 114847])
def test_extreme_weights_cost_no_digits_on_rows_that_are_not_in_memory(seed):
    assert judge(seed, in_chunks) == "right"


@pytest.mark.parametrize("seed", [417, 1040])
def test_one_row_in_use_among_chunks(seed):
    assert judge(seed, in_chunks) == "right"


@pytest.mark.parametrize("seed", [28858, 58263, 72901, 129089])
def test_a_small_penalty_leaves_no_rounding_along_a_redundancy(seed):
    assert judge(seed) == "right"


@pytest.mark.parametrize("seed", [14882, 43685, 63891, 80326, 117887, 164122, 178491, 192928])
def test_wide_relations_keep_terms_that_are_small_by_chance(seed):
    assert judge(seed) == "right"


@pytest.mark.parametrize("seed", [31278, 59971, 60869, 90819, 240379])
def test_moderate_weights_that_hide_a_direction_are_refused(seed):
    assert judge(seed) == "refused"


def test_a_ridge_fit_whose_rank_is_hidden_still_prints_and_saves(tmp_path):
    x, y, w, intercept, alpha, *_ = draw(119708)
    model = svdfit.ridge(x, y, alpha, weights=w, intercept=intercept)
    model.save(tmp_path / "model")
    assert "Ridge for" in str(model)
    assert (svdfit.load(tmp_path / "model").coef == model.coef).all()
    with pytest.raises(svdfit.SvdfitError, match="weights span"):
        model.rank  # noqa: B018


def test_weights_that_even_out_the_rows_keep_the_relations():
    rng = np.random.default_rng(0)
    x, y, size = rng.integers(-9, 10, (12, 4)) * 1.0, rng.normal(size=12), 2.0 ** rng.integers(-20, 21, 12)
    x[:, 3] = x[:, 0] - 2 * x[:, 1]
    found = svdfit.fit(x * size[:, None], y * size, weights=size**-2, intercept=False)
    np.testing.assert_allclose(found.coef, np.linalg.lstsq(x, y)[0], rtol=1e-13)


def test_an_accumulator_warns_of_extreme_weights_that_it_cannot_check():
    x, y, w, *_ = draw(112938)
    with pytest.warns(svdfit.SvdfitWarning, match="weights span"):
        svdfit.Accumulator(center=False).add(np.tile(x, (2, 1)), np.tile(y, 2), weights=np.tile(w, 2)).fit()


def test_one_light_row_is_no_cause_for_that_warning():
    rng = np.random.default_rng(0)
    x, y, w = rng.normal(size=(100, 3)), rng.normal(size=100), np.r_[1e-7, np.ones(99)]
    x[:, 0] = 1
    found = svdfit.Accumulator().add(x, y, weights=w).fit()
    np.testing.assert_allclose(found.coef, exact_fit(x, y, w, intercept=True)[0], atol=1e-14)


@pytest.mark.parametrize("seed", range(6))
def test_a_stream_that_turns_out_wide_under_extreme_weights(seed, tmp_path):
    rng = np.random.default_rng(seed)
    x, y, w = rng.normal(size=(8, 14)), rng.normal(size=8), 10 ** rng.uniform(-8, 0, 8)
    pl.DataFrame(x).with_columns(y=y, w=w).write_parquet(tmp_path / "wide.parquet")
    file = svdfit.File(tmp_path / "wide.parquet", stream=True)
    np.testing.assert_allclose(svdfit.fit(file, "y", weights="w").coef, exact_fit(x, y, w, 0, True)[0], atol=1e-13)
    found, want = svdfit.pca(file, 2, weights="w", drop="y"), svdfit.pca(x, 2, weights=w)
    np.testing.assert_allclose(found.components, want.components, atol=1e-11)


@pytest.mark.parametrize(
    ("grow", "seeds"),
    [
        ("rows", [288, 632, 1958, 2140, 2232, 21205, 26103, 28858, 43407, 48992, 60270, *range(12)]),
        ("rows", [41133, 43685, 53918, 60744, 75268, 80218, 80326, 2103788]),
        ("columns", [27, 33, 34, 112, 135, 338, 474, 568, 892, 1673, 4538, 4703, 8313, 10223, *range(12)]),
        ("columns", [1705, 3501, 8269, 35857, 40268, 51814, 52200, 53340, 55941, 1201919]),
        ("blocks", [3, 4, 21, 64, 84, 93, 176, 199, 228, 267, 342, 7096, 13342]),
    ],
)
def test_large_problems_made_of_copies(grow, seeds):
    verdicts = {seed: judge(seed, grow=grow) for seed in seeds}
    assert {seed: v for seed, v in verdicts.items() if v not in ("right", "refused", "undetermined")} == {}
