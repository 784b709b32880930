"""What there is to say about a result, in plain strings that the terminal and the page both lay out."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from svdfit.errors import UnavailableError
from svdfit.sources.matrices import to_host
from svdfit.tables.names import counted, listing, quoted

_NUMBER = re.compile(r"-?([\d.,]+(e[-+]\d+)?%?|inf)?")
_ERROR_KINDS = {
    "loo": "leave-one-out",
    "gcv": "GCV",
    "kfold": "K-fold",
    "groups": "leave-group-out",
    "nested": "nested cross-validation",
}
_SELECTORS = _ERROR_KINDS | {"reml": "REML"}
_RULES = {
    "given": "as given",
    "share": "by share of the variance",
    "threshold": "by the noise threshold",
    "parallel": "by parallel analysis",
    "holdout": "by held-out cells",
}


@dataclass
class Table:
    headers: list[str]
    rows: list[list[str]]
    caption: str = ""  # says what was left out

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers."""
        return [all(map(_NUMBER.fullmatch, column)) for column in zip(*self.rows)]


@dataclass
class Section:
    heading: str
    lines: list[str]


@dataclass
class Findings:
    title: str
    answer: list[str]
    tables: list[Table]
    notes: list[str]  # what was done to the data
    route: str
    sections: list[Section] = field(default_factory=list)  # what the data do not determine


def findings(result: Any, most_rows: int) -> Findings:
    """Tables hold at most `most_rows` rows."""
    with result.reading():
        return {"fit": _fit, "ridge": _ridge, "pca": _pca, "denoise": _denoise}[result.kind](result, most_rows)


def number(value: Any, digits: int = 4) -> str:
    if value is None or np.isnan(value):
        return "-"
    return f"{value:,.0f}" if 10 ** min(digits, 5) <= abs(value) < 1e10 else f"{value + 0:.{digits}g}"


def _shape(result: Any) -> str:
    return f"{counted(result.n_rows, 'row')} and {counted(len(result.names), 'column')}"


def _route(result: Any) -> str:
    return f"Route {result.method}: {result.reason}." + ("" if result.converged else " It did not converge.")


def _fit(result: Any, most_rows: int) -> Findings:
    d, answer, sections = len(result.names), [], []
    scores = {"R²": result.r_squared}
    if result.rank is None:
        answer.append("The data are too large to factor, so rank and standard errors are unknown.")
    else:
        scores["residual SD"] = result.residual_sd
        answer.append(f"Rank {result.rank:,} of {d:,}, condition number {number(result.condition_number, 3)}.")
        if not result.dof_resid:
            answer.append("These columns can fit any target exactly, so the fit shows nothing. Try ridge.")
        elif result.robust:
            answer.append(f"Standard errors are heteroskedasticity-robust ({result.robust}).")
        sections = _undetermined(result)
    tables = _per_target(result, scores, answer, most_rows)
    title = f"Least squares for {listing(result.target_names, 3)} on {_shape(result)}"
    return Findings(title, answer, [*tables, *_coefficients(result, most_rows)], result.notes, _route(result), sections)


def _undetermined(result: Any) -> list[Section]:
    sections, lost = [], len(result.names) - result.rank
    if lost:
        estimable = np.reshape(result.estimable, (len(result.names), -1))[:, 0]
        open_terms = dict.fromkeys(name for equation in result.redundancies for name in equation.columns)
        which = counted(int(np.count_nonzero(~estimable)), "coefficient") if result.wide else listing(open_terms, 10)
        heading = (
            f"{lost:,} redundanc{'y' if lost == 1 else 'ies'}. Not separately estimable, and shown at their "
            f"minimum-norm values: {which}"
        )
        lines = [str(equation) for equation in result.redundancies]
        if result.wide:
            constant = sum(not equation.terms for equation in result.redundancies)
            repeats = f"{counted(len(lines) - constant, 'repeated column')} and {counted(constant, 'constant column')}"
            lines.insert(0, f"There are more columns than rows, with {repeats}.")
        sections.append(Section(heading, lines))
    if result.near_redundancies:
        lines = [f"{equation}  (off by {equation.misfit:.2g} of its spread)" for equation in result.near_redundancies]
        sections.append(Section("Nearly redundant, so these coefficients are unstable", lines))
    if result.dof_resid and result.rows_at_hand and (alone := result.self_fitting_rows).size:
        rows = ", ".join(f"{row + 1}" for row in alone[:10]) + (", …" if len(alone) > 10 else "")
        line = f"Row{'s' * (len(alone) > 1)} {rows} (counting from 1)"
        sections.append(
            Section(f"{counted(len(alone), 'row')} with leverage 1, fitted exactly whatever the target", [line])
        )
    return sections


def _ridge(result: Any, most_rows: int) -> Findings:
    how = {"given": "as given", "dof": "from the degrees of freedom"}.get(result.chosen)
    how = how or f"by {_SELECTORS[result.select]}" + (" among the candidates" if result.chosen == "candidates" else "")
    answer, scores = [f"The penalty is chosen {how}" + (f": {result.verdict}." if result.verdict else ".")], {}
    scores["alpha"] = result.alpha
    with suppress(UnavailableError):
        scores["degrees of freedom"] = result.dof
        if result.select == "reml":
            scores |= {"noise SD": result.noise_sd, "signal share": result.signal_share}
        scores[f"{_ERROR_KINDS[result.error_kind]} mean squared error"] = result.error
        unpenalized = result.rank is not None and np.isinf(result.singular_values).any()
        baseline = "the unpenalized columns alone" if unpenalized else "the mean" if result.has_intercept else "0"
        scores[f"against predicting {'from ' * bool(unpenalized)}{baseline}"] = result.baseline_error
        if result.chosen in ("auto", "candidates") and result.error_kind == result.select:
            answer.append("The same estimate chose the penalty, so it is a little hopeful; a nested one is not.")
    tables = _per_target(result, scores, answer, most_rows)
    title = f"Ridge for {listing(result.target_names, 3)} on {_shape(result)}"
    return Findings(title, answer, [*tables, *_coefficients(result, most_rows)], result.notes, _route(result))


def _per_target(result: Any, scores: dict[str, Any], answer: list[str], most_rows: int) -> list[Table]:
    """One target's scores lead the answer. Those of several get a table."""
    columns = [np.atleast_1d(values) for values in scores.values()]
    if len(result.target_names) == 1:
        known = (f"{name} {number(values[0])}" for name, values in zip(scores, columns) if not np.isnan(values[0]))
        answer.insert(0, ", ".join(known) or "The target is constant")
        answer[0] += "."
        return []
    headers = [name.replace("mean squared error", "MSE").replace("against predicting", "MSE of") for name in scores]
    rows = [[name, *map(number, values)] for name, *values in zip(result.target_names[:most_rows], *columns)]
    return [Table(["target", *headers], rows, _left_out(len(rows), len(result.target_names), "first", "targets"))]


def _coefficients(result: Any, most_rows: int) -> list[Table]:
    """Those of the first target, with the ones that matter most where they do not all fit."""
    columns, lead, d = result.shown_columns(), int(result.has_intercept), len(result.names)
    columns = {name: values[: lead + d] for name, values in columns.items()}
    tested = "t" in columns and np.isfinite(columns["t"][lead:]).any()
    shown, caption = np.arange(lead + d), ""
    if len(result.target_names) > 1:
        most_rows, caption = max(most_rows - len(result.target_names), 5), f"For {quoted(result.target_names[0])}. "
    if lead + d > most_rows:
        size = np.abs(columns["t"][lead:] if tested else columns["coef"][lead:] * result.column_sd)
        shown = np.concatenate(
            [shown[:lead], lead + np.argsort(-np.nan_to_num(size), kind="stable")[: most_rows - lead]]
        )
        caption += _left_out(most_rows - lead, d, "most significant" if tested else "weightiest", "coefficients")
    headers = ["coef", "stderr", "t", "p", "low", "high"] if tested else ["coef"]
    rows = [[columns["term"][j], *(number(columns[h][j], 6 if h == "coef" else 3) for h in headers)] for j in shown]
    if "estimable" in columns and not columns["estimable"][shown].all():
        headers, rows = (
            [*headers, ""],
            [[*r, "" if columns["estimable"][j] else "not estimable"] for r, j in zip(rows, shown)],
        )
    named = {"low": "95% from", "high": "to"}
    return [Table(["term", *(named.get(header, header) for header in headers)], rows, caption.strip())]


def _left_out(shown: int, total: int, which: str, what: str) -> str:
    return "" if shown >= total else f"The {which} {shown:,} of {total:,} {what}; table() or -o gives all."


def _rank(result: Any) -> list[str]:
    choice = result.choice
    lines = [
        f"Rank {choice.rank:,}, {_RULES[choice.rule]}" + ("." if choice.rank else ": nothing stands out from noise.")
    ]
    if choice.threshold is not None:
        beside = " and ".join(number(value) for value in result.spectrum[max(choice.rank - 1, 0) : choice.rank + 1])
        lines[0] += f" The threshold is {number(choice.threshold)}; the singular values beside it are {beside}."
    with suppress(UnavailableError):
        if any(rank != choice.rank for rank in result.rule_ranks.values()):
            others = ", ".join(f"{rank:,} {_RULES[rule]}" for rule, rank in result.rule_ranks.items())
            lines.append(f"The rules disagree: {others}.")
    return lines


def _pca(result: Any, most_rows: int) -> Findings:
    share, cells = result.explained_variance_ratio, result.n_rows * len(result.names)
    answer = [
        *_rank(result),
        f"It holds {share.sum():.1%} of the variance, in {result.stored_numbers():,} numbers in place of {cells:,}.",
    ]
    with suppress(UnavailableError):
        answer[-1] += f" The Frobenius error is {number(result.error())}."
    s, vectors = to_host(result.singular_values), to_host(result.components).T
    rows = [
        [
            name,
            number(s[j], 6),
            f"{share[j]:.1%}",
            f"{share[: j + 1].sum():.1%}",
            _heaviest(result.names, vectors[:, j]),
        ]
        for j, name in enumerate(result.score_names[:most_rows])
    ]
    headers = ["component", "singular value", "variance", "cumulative", "heaviest columns"]
    tables = [Table(headers, rows, _left_out(len(rows), result.rank, "first", "components"))] if rows else []
    return Findings(f"Principal components of {_shape(result)}", answer, tables, result.notes, _route(result))


def _heaviest(names: list[str], vector: np.ndarray) -> str:
    heaviest = np.argsort(-np.abs(vector), kind="stable")[:3]
    return ", ".join(f"{'-' if vector[j] < 0 else '+'}{names[j]}" for j in heaviest)


def _denoise(result: Any, most_rows: int) -> Findings:
    cells = result.n_rows * len(result.names)
    answer = [
        *_rank(result),
        f"Set aside {counted(result.n_outliers, 'outlier')} ({100 * result.n_outliers / cells:.2g}% of the cells) "
        f"and filled {counted(result.n_filled, 'gap')} ({result.n_filled / cells:.1%}).",
    ]
    columns = {name: values[:most_rows] for name, values in result.columns().items()}
    rows = [[number(cell) if isinstance(cell, float) else str(cell) for cell in row] for row in zip(*columns.values())]
    tables = (
        [Table(list(columns), rows, _left_out(len(rows), result.n_outliers, "farthest", "outliers"))] if rows else []
    )
    route = "" if result.converged else "Filling the gaps did not converge."
    return Findings(f"Denoising of {_shape(result)}", answer, tables, result.notes, route)
