"""What the two regressors share."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from svdfit.errors import SvdfitError
from svdfit.estimators.incremental import Incremental
from svdfit.sources.matrices import Array, Matrix
from svdfit.tables.names import numbered


class Linear(MultiOutputMixin, RegressorMixin, Incremental):
    _LEARNT: ClassVar[tuple[str, ...]] = (*Incremental._LEARNT, "coef_", "intercept_")
    fit_intercept: bool

    def _fit(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> Self:
        self._start_afresh()
        X, y, weights = self._checked_rows(X, y, sample_weight)
        if weights is not None and not weights.any():
            raise SvdfitError("Every sample weight is zero. Give at least one row a weight above zero.")
        with self._bad_cells_in_sklearn_words(X):
            result = self._model(X, y, intercept=self.fit_intercept, weights=weights, missing="error", **options)
        return self._finish_fit(result, X, y, weights)

    def _model(self, X: Matrix, y: Array, **options: Any) -> Any:
        raise NotImplementedError

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The model is then that of all rows so far, including those given to `fit`."""
        return self._add_batch(*self._checked_rows(X, y, sample_weight), center=self.fit_intercept)

    def _checked_rows(self, X: Any, y: Any, weights: Any) -> tuple[Matrix, Array, Array | None]:
        if y is None:
            raise SvdfitError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        first = not self.__sklearn_is_fitted__()
        given, X = X, self._checked(X, reset=first)
        if first:
            self._float32 = X.dtype == np.float32
        if type(X) is np.ndarray and X.dtype == np.float64 and given is not X:
            X = _with_float32_columns(X, getattr(given, "dtypes", ()))
        if np.isscalar(weights):
            weights = np.full(X.shape[0], weights)
        return X, _finite(y, "y"), None if weights is None else _finite(weights, "sample_weight")

    def _read(self, result: Any) -> None:
        self.coef_ = result.coef.T.copy()
        self.intercept_ = np.copy(result.intercept)[()] if result.has_intercept else 0.0

    @np.errstate(all="ignore")
    def predict(self, X: Any) -> Array:
        """X @ coef_.T + intercept_, in float32 if both these rows and the training rows are."""
        X = self._checked(X, reset=False)
        dtype = np.float32 if self._float32 and X.dtype == np.float32 else np.float64
        predicted = X @ np.asarray(self.coef_, dtype).T
        predicted += self.intercept_
        if not np.isfinite(predicted).all():
            self._require_finite(X)
        return predicted


def _with_float32_columns(X: Array, dtypes: Any) -> Matrix:
    """A frame of mixed types has become float64, but the rank rule must know which columns hold fewer digits."""
    kinds = list(map(type, dtypes))
    if not any(kind.__name__.startswith("Float32") for kind in set(kinds)):
        return X
    narrow = [kind.__name__.startswith("Float32") for kind in kinds]
    import polars as pl

    return pl.DataFrame(
        X, dict(zip(numbered(len(narrow)), (pl.Float32 if n else pl.Float64 for n in narrow))), orient="row"
    )


def _finite(values: Any, name: str) -> Array:
    # On small data, check_array would take a tenth as long as the fit.
    if type(values) is np.ndarray and values.dtype == np.float64 and np.isfinite(values).all():
        return values
    return check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
