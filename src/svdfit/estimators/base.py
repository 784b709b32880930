"""What all four estimators share: checked input, `result_`, and copies that leave the training data behind."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.validation import check_is_fitted, validate_data

from svdfit.errors import NotFiniteError
from svdfit.sources.matrices import Array, Matrix, is_sparse
from svdfit.tables import Encoding
from svdfit.tables.file import library_of


def plain_cells(X: Any) -> Array | None:
    """The cells of a pandas or Polars frame, if they need none of scikit-learn's conversions."""
    library = library_of(X) if type(X).__name__ == "DataFrame" else None
    if library == "polars" or (library == "pandas" and set(map(type, X.dtypes)) == {np.dtypes.Float64DType}):
        cells = X.to_numpy()  # for a wide Polars frame, this is quicker than asking for the types
        return cells if cells.size and cells.dtype.kind in "fiu" else None
    return None


class Estimator(BaseEstimator):
    _LEARNT: ClassVar[tuple[str, ...]] = ("result_",)  # the attributes that come from a result

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        raise NotImplementedError

    def _checked(self, X: Any, *, reset: bool) -> Matrix:
        """X in its own dtype, which the rank rule reads. Bad cells are left for the models, which find them free."""
        ready = (type(X) is np.ndarray or (is_sparse(X) and X.format == "csr")) and X.ndim == 2
        ready = ready and 0 not in X.shape and X.dtype.kind == "f"
        # With nothing to convert and no names to compare, scikit-learn's checks take a fifth as long as a small fit.
        if ready and "feature_names_in_" not in vars(self):
            if reset:
                self.n_features_in_ = X.shape[1]
                return X
            if self.__sklearn_is_fitted__() and X.shape[1] == self.n_features_in_:
                return X
        if not reset:
            check_is_fitted(self)
        if (cells := plain_cells(X)) is not None:
            validate_data(self, X, reset=reset, skip_check_array=True)
            return cells
        return validate_data(
            self, X, reset=reset, skip_check_array=ready, accept_sparse=("csr", "csc"), ensure_all_finite=False
        )

    def _require_finite(self, X: Matrix) -> None:
        assert_all_finite(X, input_name="X", estimator_name=type(self).__name__)

    @contextmanager
    def _bad_cells_in_sklearn_words(self, X: Matrix) -> Iterator[None]:
        """The models' own remedy is an argument that the estimators do not have."""
        try:
            yield
        except NotFiniteError:
            self._require_finite(X)
            raise

    def _forget(self, *others: str) -> None:
        for name in self._LEARNT + others:
            self.__dict__.pop(name, None)

    def _adopt(self, result: Any) -> None:
        if hasattr(self, "feature_names_in_"):
            result.encoding = Encoding.numeric(list(self.feature_names_in_))
        self._read(result)
        self.result_ = result

    def _read(self, result: Any) -> None:
        """Set the fitted attributes, and all that `predict` or `transform` needs."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in ("result_", "_training")}

    def __dir__(self) -> list[str]:
        # A notebook's display prints every fitted attribute that is listed, and must not go back to the rows.
        costly = {"result_"} | (set(self._LEARNT) - set(vars(self)))
        return [name for name in object.__dir__(self) if name not in costly and hasattr(self, name)]

    def __getattr__(self, name: str) -> Any:
        if name in self._LEARNT:
            check_is_fitted(self)
        if name == "result_":
            raise AttributeError(
                "result_ refers to the training data, so a pickled or copied estimator leaves it out. "
                "Fit again, or call result_.save(path) before pickling."
            )
        return object.__getattribute__(self, name)
