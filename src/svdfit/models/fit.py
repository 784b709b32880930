"""Least squares, with what the data do and do not determine."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from svdfit.errors import SvdfitError, UnavailableError, require_choice
from svdfit.linalg import small
from svdfit.linalg.iterative.run import Iteration, iteration_settings
from svdfit.linalg.planner import DIRECT_METHODS, Problem
from svdfit.models.data import Data, by_name, intake, numbers
from svdfit.models.inference import (
    FULL_LEVERAGE,
    ROBUST_KINDS,
    Estimate,
    highest_exact_leverage,
    leverages,
    robust_covariance,
    two_sided_p,
)
from svdfit.models.linear import LinearResult, noise_variance_factor, rounding_of, t_quantile
from svdfit.models.missing import with_gaps_handled
from svdfit.models.redundancy import Redundancy, exact_redundancies, near_redundancies, repeated_columns
from svdfit.models.result import lazy
from svdfit.sources.matrices import Array, Matrix, as_float, squares, times, to_host
from svdfit.tables.names import find

_SHOWN = 1e-7  # a relative error that leaves the first few digits right


def fit(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    missing: str = "drop",
    method: str = "auto",
    robust: bool | str = False,
    drop: Iterable[str] = (),
    categorical: Iterable[str] = (),
    precise: bool | None = None,
    x0: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
) -> FitResult:
    """Minimize Σ w (y − intercept − X coef)². Of equally good fits, the one with the shortest `coef` is returned.

    X: an array, a data frame, or a path or glob. `y` and `weights` are arrays or column names.
    missing: "drop" rows with gaps, fill them with the column's "mean", or raise an "error".
    robust: base tests and intervals on heteroskedasticity-robust errors: True for "HC3", or "HC0" to "HC3".
    drop, categorical: columns to leave out, and columns whose numbers are codes.
    method, precise, x0, tol, max_iter: as in `linalg.lstsq`.
    """
    kind = robust if isinstance(robust, str) else "HC3" if robust else None
    require_choice("robust", kind, (None, *ROBUST_KINDS))
    if y is None:
        raise SvdfitError("y is missing. Give the target's values, or its column name.")
    levels = "reference" if intercept else "first-all"
    data = intake(X, y, weights, drop=drop, categorical=categorical, levels=levels, complete=missing == "drop")
    settings = iteration_settings(data.source, method, x0, tol, max_iter)

    def build(data: Data) -> FitResult:
        problem = Problem(data.source, centred=bool(intercept), method=method)
        return FitResult(data, problem, missing, kind, precise, settings)

    return with_gaps_handled(data, missing, build)


class FitResult(LinearResult):
    kind = "fit"
    _UNSEEN = "nan"
    _SAVED = (
        *LinearResult._SAVED,
        *("robust", "wide", "redundancies", "near_redundancies", "scaled_singular_values"),
        *("_whitening", "_robust_in_use"),
    )
    _SAVED_FOR_ROWS = (*LinearResult._SAVED_FOR_ROWS, "leverage", "_robust_covariance")

    def __init__(
        self,
        data: Data,
        problem: Problem,
        missing: str,
        robust: str | None = None,
        precise: bool | None = None,
        settings: Iteration | None = None,
    ) -> None:
        super().__init__(data, problem, problem.solve(precise=precise, settings=settings), missing)
        self.robust = robust
        self.wide = problem.replayable and self._totals.wide

    # What the data determine

    @property
    def _null_rounding(self) -> Array:
        """The size below which an entry of `_null` stands for 0. A tall matrix's relations hold exact zeros."""
        sizes = self._sizes[:, None]
        return self.wide * 1e-9 * (np.abs(self._null) * sizes).max(initial=0) * small.reciprocal(sizes)

    @lazy
    def estimable(self) -> Array:
        """Whether all equally good fits agree on each coefficient. Aligned with `coef`."""
        determined = (np.abs(self._null) <= self._null_rounding).all(axis=1)
        return self._shaped(np.repeat(determined[:, None], self._coef.shape[1], axis=1))

    @property
    def intercept_estimable(self) -> bool:
        return bool((np.abs(self._totals.mean @ self._null) <= self._slack(self._null)).all())

    @lazy
    def redundancies(self) -> list[Redundancy]:
        """One equation for each lost dimension. For wide data, only repeated and constant columns."""
        if self.wide:
            return repeated_columns(self._live(), self.names)
        return exact_redundancies(self._null, self._totals, self._noise, self.names)

    @lazy
    def near_redundancies(self) -> list[Redundancy]:
        """Equations that hold to within about 3% of a column's spread."""
        return [] if self.wide else near_redundancies(self._spectrum(None).root, self._totals, self.names)

    @lazy
    def scaled_singular_values(self) -> Array:
        """Those that count, with the centred columns at length 1. For wide data, columns keep their units."""
        spectrum = self._spectrum(_SHOWN)
        if self.wide or not spectrum.rank:
            return spectrum.s
        unit = spectrum.root.matrix() * small.reciprocal(self._totals.lengths + self._noise)
        if len(unit) > 200 and spectrum.root.amplification < 1e3:  # squaring then leaves seven digits or more
            return np.sqrt(np.linalg.eigvalsh(unit @ unit.T)[::-1])
        return np.linalg.svd(unit, compute_uv=False)

    @property
    def condition_number(self) -> float:
        s = self.scaled_singular_values
        return float(s[0] / s[-1]) if len(s) else np.nan

    # Sampling variation

    @property
    def dof_resid(self) -> int:
        if self.rank is None:
            raise UnavailableError("This needs the rank, and the data are too large to factor.")
        return self._totals.dimensions - self.rank

    @property
    def _sd(self) -> Array:
        return self._residual_norm / (self.dof_resid**0.5 or np.nan)

    @property
    def residual_sd(self) -> Any:
        return self._shaped(self._sd)

    @lazy
    def _whitening(self) -> Array:
        """F with cov(coef) = σ² F Fᵀ. An exact fit leaves no σ, so F is not worth computing."""
        if not self.dof_resid and self.wide:
            return np.empty((len(self._coef), 0))
        if self.wide:
            self._live()
        return self._spectrum().whitening()

    @lazy
    def _robust_covariance(self) -> Array:
        if not self.dof_resid:
            size = self._whitening.shape[1] + self.has_intercept
            return np.full((len(self._sd), size, size), np.nan)
        spectrum = self._spectrum()
        self._live()
        return robust_covariance(*spectrum.whitened(), self._totals, self._sd, self.robust or "HC3")

    @lazy
    def _robust_in_use(self) -> Array | None:
        return self._robust_covariance if self.robust else None

    def _errors(self, level: Array, rows: Array, covariance: Array | None) -> Array:
        """Standard errors of level · (the mean of y) + (combinations whose products with F are `rows`)."""
        if self.has_intercept:
            rows = np.column_stack([level / self._totals.weight**0.5, rows])
        size = small.lengths(rows.T)[:, None]
        if covariance is None:
            return size * self._sd
        rows = rows * small.reciprocal(size)
        return size * self._sd * np.sqrt(((rows @ covariance) * rows).sum(axis=2).T)

    def _coef_errors(self, covariance: Array | None) -> Any:
        errors = self._shaped(self._errors(np.zeros(len(self._coef)), self._whitening, covariance))
        return np.where(self.estimable, errors, np.nan)

    @lazy
    def stderr(self) -> Array:
        """Aligned with `coef`, and NaN where that is not estimable. Robust ones if `robust` was given."""
        return self._coef_errors(self._robust_in_use)

    @lazy
    def robust_stderr(self) -> Array:
        """Heteroskedasticity-robust standard errors: HC3, unless `robust` named another kind."""
        return self._coef_errors(self._robust_in_use if self.robust else self._robust_covariance)

    @lazy
    def t(self) -> Array:
        return self._shaped(self._coef) / self.stderr

    @lazy
    def p(self) -> Array:
        return two_sided_p(self.t, self.dof_resid)

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of each coefficient's confidence interval."""
        coef, reach = self._shaped(self._coef), t_quantile(self.dof_resid, level) * self.stderr
        return coef - reach, coef + reach

    @property
    def intercept_stderr(self) -> Any:
        return self.combination({}, intercept=1).stderr

    @np.errstate(all="ignore")
    def combination(self, factors: Mapping[str, float] | Any, *, intercept: float = 0, level: float = 0.95) -> Estimate:
        """Test Σ factors · coef + `intercept` · the intercept. `factors` is a vector, or a dict by name."""
        vector = self._as_vector(factors)
        centred = vector - intercept * self._totals.mean
        slack = np.abs(vector) @ (1e-8 * np.abs(self._null) + self._null_rounding) + abs(intercept) * self._slack(
            self._null
        )
        estimable = bool((np.abs(centred @ self._null) <= slack).all())
        known = 1.0 if estimable else np.nan
        estimate = known * (vector @ self._coef + intercept * self._intercept)
        error = known * self._errors(np.array([intercept]), centred[None, :] @ self._whitening, self._robust_in_use)[0]
        reach = t_quantile(self.dof_resid, level) * error
        t = estimate / error
        values = estimate, error, t, two_sided_p(t, self.dof_resid), estimate - reach, estimate + reach
        return Estimate(*map(self._shaped, values), estimable)  # type: ignore[call-arg]

    def _as_vector(self, factors: Mapping[str, float] | Any) -> Array:
        if isinstance(factors := by_name(factors), Mapping):
            chosen = dict(zip(find(factors, self.names, "the model"), factors.values()))
            factors = [chosen.get(name, 0.0) for name in self.names]
        vector = numbers(factors)
        if vector.shape != (len(self.names),):
            raise SvdfitError(f"Give one factor for each of the {len(self.names):,} columns, or a dict by name.")
        return vector

    @lazy
    def vif(self) -> Array:
        """Variance inflation factors, infinite for columns that the others determine."""
        estimable = self.estimable if self._one_target else self.estimable[:, 0]
        inflation = squares(self._whitening * self._totals.lengths[:, None], 1) if self._whitening.size else np.nan
        return np.where(estimable, inflation, np.inf)

    @lazy
    def leverage(self) -> Matrix:
        """The weight of each row's own target in its fitted value. At 1, the row fits itself whatever its target."""
        spectrum, totals = self._spectrum(1e-11), self._totals
        self._live()
        return spectrum.whitened()[0].rows(lambda block: np.minimum(leverages(block, totals), 1), width=spectrum.rank)

    @lazy
    def self_fitting_rows(self) -> Array:
        """The rows of leverage 1. Only a row with no residual can be one, which usually spares computing the rest."""
        if "leverage" not in vars(self) and self._problem and not self.wide and self.method in DIRECT_METHODS:
            root = self._spectrum(_SHOWN).root
            if highest_exact_leverage(self._live(), root, self._coef, self._residual_norm) < 1 - 1e-4:
                return np.empty(0, int)
        return np.flatnonzero(self.leverage > FULL_LEVERAGE)

    # New rows

    def predict_interval(self, new: Any, level: float = 0.95, *, weights: Any = 1.0) -> tuple[Matrix, Matrix]:
        """Where a new row's target falls with probability `level`. NaN for rows outside the training span."""
        data, centre, whitening, null = self.new_data(new), self._centring(), self._whitening, self._null
        slack, coef, intercept = self._slack(null), self._coef, self._intercept
        base, precision = self.has_intercept / self._totals.weight, rounding_of(data)

        def of_rows(x: Matrix) -> Array:
            view = centre(x)
            rounding = to_host(times(abs(as_float(x)), precision * np.abs(null)))
            outside = (np.abs(to_host(view.times(null))) > 4 * slack + rounding).any(axis=1)
            return np.column_stack(
                [to_host(times(x, coef)) + intercept, base + squares(view.times(whitening), 1), outside]
            )

        found = self._for_rows(data, of_rows, width=whitening.shape[1])
        variance = np.where(found[:, -1:] > 0, np.nan, found[:, -2:-1] + noise_variance_factor(weights, len(found)))
        reach = t_quantile(self.dof_resid, level) * self._sd * np.sqrt(variance)
        return self._shaped(found[:, :-2] - reach), self._shaped(found[:, :-2] + reach)

    def shown_columns(self) -> dict[str, Any]:
        """The last digits of standard errors can take longer than the fit, and a summary does not show them."""
        if "_whitening" in vars(self) or self.wide or self.robust or self.rank is None:
            return self.columns()
        rough, spectrum = object.__new__(FitResult), self._spectrum(_SHOWN)
        vars(rough).update(vars(self), _whitening=spectrum.whitening())
        # A large number is shown down to its units.
        return self.columns() if (spectrum.root.error * rough.stderr > 1e-3).any() else rough.columns()

    def columns(self) -> dict[str, Any]:
        table, shape = super().columns(), self._coef.shape
        with suppress(UnavailableError):
            first = self.combination({}, intercept=1)
            for name, values in zip(
                ("stderr", "t", "p", "low", "high"), (self.stderr, self.t, self.p, *self.interval())
            ):
                table[name] = self._terms(getattr(first, name), values.reshape(shape))
            table["vif"] = self._terms(np.nan, np.broadcast_to(self.vif[:, None], shape))
            table["estimable"] = self._terms(first.estimable, self.estimable.reshape(shape))
        return table
