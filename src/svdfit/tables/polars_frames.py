"""Polars and Arrow frames. Parsed files arrive as Polars frames too."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from svdfit.sources.matrices import Array, Matrix, to_host
from svdfit.tables.names import require_distinct
from svdfit.tables.table import Reader, Table, is_gap

_STORED = {
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Datetime: "date",
    pl.Duration: "duration",
    pl.Categorical: "category",
    pl.Enum: "category",
}
# Any mix of these leaves Polars as one array without a loss, which spares a wide frame a call for each column.
_EXACT = {pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32}
_PRECISION = {"Float32": float(np.finfo("f4").eps), "Float16": float(np.finfo("f2").eps)}


class PolarsTable(Table):
    def __init__(self, frame: pl.DataFrame) -> None:
        super().__init__(frame.height)
        self.frame, self.names = frame, frame.columns
        self._to_cast = set()
        kinds: list[Any] = list(map(type, frame.dtypes))
        for name, kind in () if set(kinds) <= _EXACT else zip(self.names, kinds):
            if kind.__name__ in _PRECISION:
                self.precision[name] = _PRECISION[kind.__name__]
            elif not kind.is_numeric():
                self.stored[name] = _STORED.get(kind, "text")
            if kind not in _EXACT and kind is not pl.Float32:
                self._to_cast.add(name)

    def cells(self, name: str) -> Array:
        return self.frame[name].to_numpy()

    def declared_levels(self, name: str) -> list[str]:
        return self.text(name).values if self.frame[name].dtype == pl.Enum else []

    def _numbers(self, names: list[str]) -> Array:
        part = self.frame.clone() if names == self.names else self.frame[names]
        for position, name in enumerate(names) if self._to_cast else ():
            if name in self._to_cast:
                part.replace_column(position, self._floats(name))
        return part.to_numpy().astype(np.float64, copy=False)

    def _floats(self, name: str) -> pl.Series:
        column = self.frame[name]
        if self.stored.get(name) == "date":
            return column.dt.epoch("us") / 86400e6
        if self.stored.get(name) == "duration":
            return column.dt.total_microseconds() / 86400e6
        return column.cast(pl.Float64)

    def _factorize(self, name: str) -> tuple[Iterable[object], Array]:
        column = self.frame[name]
        if column.dtype.is_nested():
            raise TypeError
        if column.dtype == pl.Object or len(column) <= 4096:  # below this, Polars' cost per call outweighs its speed
            declared = column.dtype.categories if isinstance(column.dtype, pl.Enum) else ()
            cells = column.to_list()
            codes = {cell: code for code, cell in enumerate(dict.fromkeys([*declared, *cells]))}
            return codes, np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))
        if column.dtype in (pl.String, pl.Categorical):
            column = column.cast(pl.String)
            column = column.cast(pl.Enum(column.drop_nulls().unique(maintain_order=True)))
        if isinstance(column.dtype, pl.Enum):
            values = column.dtype.categories.to_list()
            return [*values, None], column.to_physical().cast(pl.Int64).fill_null(len(values)).to_numpy()
        if column.null_count() == len(column):
            return [None], np.zeros(len(column), np.intp)
        return [None, *column.drop_nulls().unique().sort()], column.rank("dense").fill_null(0).to_numpy()


def open_polars(frame: pl.DataFrame | pl.LazyFrame) -> Reader:
    # A query need not give its rows in the same order twice, so it is run once.
    table = PolarsTable(frame.collect() if isinstance(frame, pl.LazyFrame) else frame)
    return Reader(table.names, [lambda request: [table]], wrap_polars, "the frame")


def open_arrow(frame: Any) -> Reader:
    require_distinct(frame.column_names, "The frame")
    reader = open_polars(pl.DataFrame(frame))
    reader.row_names = pandas_index(reader.names)
    reader.wrap = lambda *parts: wrap_polars(*parts).to_arrow()
    return reader


def pandas_index(names: list[str]) -> list[str]:
    """The columns in which Arrow and Parquet keep a pandas index."""
    return [name for name in names if name.startswith("__index_level_")]


def as_series(name: str, cells: Array) -> pl.Series:
    """A column that may hold Python objects of several types."""
    if cells.dtype.kind != "O":
        return pl.Series(name, cells)
    values = [None if is_gap(cell) else cell for cell in cells]
    if len({type(value) for value in values} - {type(None)}) == 1:
        series = pl.Series(name, values, strict=False)
        if series.dtype != pl.Object and not series.dtype.is_nested():
            return series
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)


def wrap_polars(values: Matrix, names: list[str], labels: dict[int, tuple[str, Array]]) -> pl.DataFrame:
    frame = pl.from_numpy(to_host(values), schema=names, orient="row")
    for position, label in labels.items():
        frame.insert_column(position, as_series(*label))
    return frame
