import numpy as np
import pytest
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
