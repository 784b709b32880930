"""The null space as short, named equations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svdfit.linalg import small
from svdfit.linalg.planner import Problem
from svdfit.linalg.root import Root
from svdfit.linalg.totals import Totals
from svdfit.sources.matrices import Array, to_host

# A column that others explain to about 3% of its length (a variance inflation of 1,000) is nearly redundant.
_NEARLY = 0.032
_MOST_TERMS = 30


@dataclass(frozen=True)
class Redundancy:
    """column = constant + Σ terms[name] · name, up to `misfit`, a share of the column's length."""

    column: str
    terms: dict[str, float]
    constant: float = 0.0
    misfit: float = 0.0

    @property
    def columns(self) -> list[str]:
        return [self.column, *self.terms]

    def __repr__(self) -> str:
        digits = 4 if self.misfit else 7
        parts = [(self.constant, f"{abs(self.constant):.{4 if self.misfit else 12}g}")] if self.constant else []
        for name, factor in self.terms.items():
            size = f"{abs(factor):.{digits}g}"
            parts.append((factor, name if size == "1" else f"{size} * {name}"))
        right = " ".join(f"{'-' if sign < 0 else '+'} {text}" for sign, text in parts) or "+ 0"
        return f"{self.column} {'≈' if self.misfit else '='} {'-' * right.startswith('-')}{right[2:]}"


def exact_redundancies(null: Array, totals: Totals, noise: Array, names: list[str]) -> list[Redundancy]:
    """One equation for each null vector. Those among plain numbers come before those among indicators."""
    found = [_equation(vector, totals, noise, names) for vector in _shortened(null).T]
    return sorted(found, key=lambda equation: (not equation.terms, any("=" in name for name in equation.columns)))


def near_redundancies(root: Root, totals: Totals, names: list[str]) -> list[Redundancy]:
    """Among the independent columns, those that others all but explain."""
    if root.amplification < 0.5 / _NEARLY:
        return []
    unit = root.triangle / root.lengths
    rows, order = small.pivoted_cholesky(unit.T @ unit, _NEARLY**2)
    null = Root.of_rows(rows, order).null_vectors()
    for vector, subject in zip(null.T, order[len(rows) :]):
        _drop_minor_terms(vector, subject, unit)
    vectors, noise = root.in_column_order(null / root.lengths[:, None]), totals.lengths * _NEARLY
    found = (_equation(vector, totals, noise, names, gap) for vector, gap in zip(vectors.T, small.lengths(unit @ null)))
    return sorted(found, key=lambda equation: (len(equation.terms), equation.misfit))


def _drop_minor_terms(vector: Array, subject: int, unit: Array) -> None:
    """Keep the fewest of the largest terms that explain the subject nearly as well as all do."""
    enough = 3 * np.linalg.norm(unit @ vector)
    largest = np.argsort(-np.abs(vector), kind="stable")[: min(np.count_nonzero(vector), _MOST_TERMS)]
    largest = largest[largest != subject]
    r = small.triangular(unit[:, [*largest, subject]])
    left = np.sqrt(np.cumsum(r[::-1, -1] ** 2))[::-1]  # of the subject, after so many terms
    if left[-1] <= enough:
        count = int((left <= enough).argmax())
        vector[:] = 0
        vector[largest[:count]], vector[subject] = -small.solve_upper(r[:count, :count], r[:count, -1:])[:, 0], 1


def repeated_columns(problem: Problem, names: list[str]) -> list[Redundancy]:
    """For wide data: constant columns, and repeats of an earlier one up to units, matched by random projections."""
    totals, noise = problem.totals, problem.noise
    constant = np.flatnonzero(totals.lengths <= noise)
    constants = [_named(np.array([j]), np.ones(1), 0, totals, noise, names) for j in constant]
    if len(constant) == len(names):
        return constants
    rows = problem.transposed.matrix
    marks = to_host(rows.times(small.seeded().standard_normal((rows.n_columns, 4))))
    varying = np.flatnonzero(totals.lengths > noise)
    factors = totals.lengths[varying] * np.sign(marks[varying, 0])
    marks = marks[varying] / factors[:, None]
    order = np.argsort(marks[:, 0], kind="stable")
    slack = 8 * (noise / np.maximum(totals.lengths, 1e-300))[varying][order]
    same = np.abs(np.diff(marks[order], axis=0)).max(axis=1, initial=0) <= slack[1:] + slack[:-1]
    groups = [np.sort(group) for group in np.split(order, np.flatnonzero(~same) + 1) if len(group) > 1]
    found = []
    for first, *copies in sorted(groups, key=lambda group: group[0]):
        for other in copies:
            pair, vector = varying[[first, other]], np.array([-factors[other] / factors[first], 1])
            found.append(_named(pair, vector, 1, totals, noise, names))
    return found + constants


def _shortened(null: Array) -> Array:
    """Subtract one vector from another wherever that leaves fewer terms."""
    null, changed = null.copy(), True
    while changed:
        changed, used = False, (null != 0).astype(np.float32)
        shared, sizes = used.T @ used, used.sum(axis=0)
        # To pay off, more than half of the subtracted vector's terms must cancel. Dense vectors have no short form.
        for short, long in np.argwhere((2 * shared > sizes[:, None]) & (sizes[:, None] <= 100) & (sizes <= 100)):
            both = np.flatnonzero(null[:, short] * null[:, long])
            ratios = null[both, long] / null[both, short]
            agree = np.abs(ratios - ratios[:, None]) <= 1e-9 * np.abs(ratios)
            if short == long or not len(both) or 2 * agree.sum(axis=1).max() <= np.count_nonzero(null[:, short]):
                continue
            best = agree.sum(axis=1).argmax()
            null[:, long] -= ratios[best] * null[:, short]
            null[both[agree[best]], long], changed = 0, True
    return null


def _equation(vector: Array, totals: Totals, noise: Array, names: list[str], gap: float = 0.0) -> Redundancy:
    """A total goes on the left: it is the one term whose sign differs. Otherwise the last column does."""
    used = np.flatnonzero(vector)
    signs = vector[used] > 0
    lone = np.flatnonzero(signs if signs.sum() == 1 else ~signs)
    subject = lone[0] if len(used) > 2 and len(lone) == 1 else len(used) - 1
    sizes = np.abs(vector[used]) * totals.lengths[used]
    if gap and sizes[subject] < sizes.max() / 2:  # a minor term is not itself well explained
        subject = sizes.argmax()
    return _named(used, vector[used], subject, totals, noise, names, gap)


def _named(
    used: Array, vector: Array, subject: int, totals: Totals, noise: Array, names: list[str], gap: float = 0.0
) -> Redundancy:
    misfit = gap / abs(vector[subject] * totals.lengths[used[subject]]) if gap else 0.0
    vector = vector / vector[subject]
    constant = vector @ totals.mean[used]
    if (
        abs(constant) * totals.weight**0.5
        <= np.abs(vector) @ noise[used] + 1e-12 * np.abs(vector) @ totals.lengths[used]
    ):
        constant = 0.0
    terms = {names[j]: float(-factor) for at, (j, factor) in enumerate(zip(used, vector)) if at != subject}
    return Redundancy(names[used[subject]], terms, float(constant), float(misfit))
