"""What all four results share: text, pictures, a page and a file."""

from __future__ import annotations

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from svdfit.errors import UnavailableError
from svdfit.linalg.planner import Problem
from svdfit.linalg.small import numerics
from svdfit.models.data import Data
from svdfit.sources.caching import cached_property
from svdfit.sources.matrices import Matrix
from svdfit.tables import Design, Encoding

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

Value = TypeVar("Value")


def lazy(compute: Callable[[Any], Value]) -> cached_property[Value]:
    """A result that is computed when first asked for."""

    @functools.wraps(compute)
    def run(result: Result) -> Value:
        with result.reading():
            return compute(result)

    return cached_property(run)


class Result(ABC):
    kind: ClassVar[str]
    # The attributes that make up a saved model. Those for rows are computed for the file only if that is cheap.
    _SAVED: ClassVar[tuple[str, ...]] = ("encoding", "notes", "n_rows", "_named")
    _SAVED_FOR_ROWS: ClassVar[tuple[str, ...]] = ("_labels",)

    # A loaded model has none of these.
    _problem: Problem | None = None
    _design: Design | None = None
    _device: Matrix = None

    n_rows: int  # those used

    def __init__(self, data: Data) -> None:
        self.encoding: Encoding = data.encoding
        self.notes = list(data.notes)  # what was done to the data
        self._named, self._design, self._device = data.named, data.design, data.device

    @property
    def names(self) -> list[str]:
        return self.encoding.names

    @lazy
    def _labels(self) -> dict[str, list[str]]:
        labels = {} if self._design is None else self._design.labels
        return {name: ["" if cell is None else str(cell) for cell in cells] for name, cells in labels.items()}

    @property
    def row_labels(self) -> dict[str, list[str]]:
        """The input's label columns, as text."""
        return self._labels

    @property
    def rows_at_hand(self) -> bool:
        """Whether results for each training row are cheap, or already there."""
        if self._problem is None:
            return self._SAVED_FOR_ROWS[0] in vars(self)
        return self._problem.rows_at_hand

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Within this, results that are computed on request share one check that the data are unchanged."""
        checked = nullcontext() if self._problem is None else self._problem.checked_once()
        with numerics(self.n_rows, len(self.names)), checked:
            yield

    def _live(self, *, reread: bool = True) -> Problem:
        """The problem behind this result. With `reread`, its rows are about to be read again."""
        if self._problem is None:
            raise UnavailableError("This needs the training data, which a saved model does not hold. Fit again.")
        if reread:
            self._problem.require_unchanged()
        return self._problem

    @abstractmethod
    def columns(self) -> dict[str, Any]:
        """The main table, as a dict of columns."""

    def shown_columns(self) -> dict[str, Any]:
        """The main table, to as many digits as a summary shows."""
        return self.columns()

    def table(self) -> pl.DataFrame:
        """The main table, as a Polars frame."""
        import polars as pl

        return pl.DataFrame(self.columns(), nan_to_null=True)

    def plot(self) -> list[Figure]:
        """The report's Matplotlib figures. `get_label()` names each."""
        from svdfit.report.figures import figures

        return figures(self)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from svdfit.report.page import write_page

        write_page(self, path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `svdfit.load` opens."""
        from svdfit.models.storage import write_model

        write_model(path, self.kind, self.__getstate__())

    def __getstate__(self) -> dict[str, Any]:
        with self.reading():
            return self._state()

    def _state(self) -> dict[str, Any]:
        state = {}
        for name in self._SAVED + self._SAVED_FOR_ROWS:
            if name in self._SAVED or name in vars(self) or self.rows_at_hand:
                with suppress(UnavailableError):
                    state[name] = getattr(self, name)
        return state

    def __repr__(self) -> str:
        from svdfit.report.text import summary

        return summary(self)

    def _repr_html_(self) -> str:
        from svdfit.report.page import fragment

        return fragment(self)
