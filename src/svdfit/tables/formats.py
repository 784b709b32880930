"""Opening files: each format is told by its first bytes."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import IO, Any

import numpy as np

from svdfit.errors import SvdfitError
from svdfit.sources.matrices import Array, Matrix
from svdfit.sources.memory import fits_in_memory
from svdfit.tables.arrays import MatrixTable
from svdfit.tables.file import File
from svdfit.tables.names import listing, numbered, quoted
from svdfit.tables.origin import Origin
from svdfit.tables.table import BLOCK_CELLS, Reader, Request, Table, read_ahead

_STREAMED_CELLS = 100e6 / 8


def open_file(file: File) -> Reader:
    notes: list[str] = []
    parts = [_open_part(Origin.of(path), file, notes) for path in file.paths() or [None]]  # type: ignore[list-item]
    first = parts[0]
    for part in parts[1:]:
        if differing := sorted(set(first.names).symmetric_difference(part.names)):
            raise SvdfitError(
                f"{first.origin.title} and {part.origin.title} differ in columns {listing(differing)}. "
                "Give files with the same columns."
            )
    n_rows, n_columns = sum(part.n_rows for part in parts), len(first.names)
    reader = Reader(first.names, parts, wrap_file, first.origin.title if len(parts) == 1 else str(file.path), notes)
    reader.streamed = _is_worth_streaming(n_rows, n_columns) if file.stream is None else file.stream
    if isinstance(first, MatrixFile):
        reader.mapped = len(parts) == 1
        reader.streamed &= first.loaded is None
    elif isinstance(first, Parquet):
        reader.row_names = first.row_names
    else:
        reader.row_names, reader.unnamed = first.layout.row_names, first.layout.unnamed
        notes += first.layout.notes
    reader.notes = list(dict.fromkeys(notes))[:5]
    return reader


def _is_worth_streaming(n_rows: int, n_columns: int) -> bool:
    """A stream holds some thirty matrices of columns² numbers, so it saves memory only on far more rows than that."""
    cells = n_rows * n_columns
    if cells <= _STREAMED_CELLS or n_rows <= 2 * n_columns:
        return False
    return n_rows > 50 * n_columns or not fits_in_memory(64 * cells)


def wrap_file(values: Matrix, names: list[str], labels: dict[int, tuple[str, Array]]) -> Any:
    from svdfit.tables.polars_frames import wrap_polars

    return wrap_polars(values, names, labels)


def _open_part(origin: Origin, file: File, notes: list[str]) -> Any:
    with origin.open() as stream:
        start = stream.read(14)
    if start.startswith(b"PAR1\x15"):
        return Parquet(origin)
    if start.startswith(b"\x93NUMPY") or start.lower() == b"%%matrixmarket":
        return MatrixFile(origin, is_npy=start.startswith(b"\x93"))
    from svdfit.tables.delimited import Delimited

    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from svdfit.tables.workbooks import sheet_as_csv

        with _reading(origin, "a workbook"):
            origin = sheet_as_csv(origin, file, notes)
        file = replace(file, separator="\t", decimal=file.decimal or ".", encoding="utf-8")
    return Delimited(origin, file)


@contextmanager
def _reading(origin: Origin, kind: str) -> Iterator[None]:
    """Each library has its own exceptions for a damaged file."""
    try:
        yield
    except (SvdfitError, MemoryError, ImportError):
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0][:120]
        raise SvdfitError(f"Cannot read {origin.title} as {kind} ({reason}). Save it again.") from None


class Parquet:
    def __init__(self, origin: Origin) -> None:
        import polars as pl

        from svdfit.tables.polars_frames import pandas_index

        self.origin = origin
        with _reading(origin, "Parquet"):
            self.names = self._scan().collect_schema().names()
            self.n_rows = self._scan().select(pl.len()).collect().item()
        self.row_names = pandas_index(self.names)

    def _scan(self) -> Any:
        import polars as pl

        return pl.scan_parquet(self.origin.content, glob=False)

    def __call__(self, request: Request) -> Iterator[Table]:
        import polars as pl

        from svdfit.tables.polars_frames import PolarsTable

        names, scan = request.columns or self.names, self._scan()
        step = max(BLOCK_CELLS // len(self.names) if request.in_batches else self.n_rows, 1)
        # Polars holds a whole row group of the columns it reads, and one group can be most of a file.
        size = max(len(names) // 8, 4) if request.in_batches else len(names)
        scans = [scan.select(pl.selectors.by_name(names[at : at + size])) for at in range(0, len(names), size)]

        def read(start: int) -> tuple[int, pl.DataFrame]:
            with _reading(self.origin, "Parquet"):
                return start, reduce(pl.DataFrame.hstack, (scan.slice(start, 4 * step).collect() for scan in scans))

        for start, frame in read_ahead(map(read, range(0, self.n_rows, 4 * step))):
            for offset in range(0, frame.height, step):
                table = PolarsTable(frame.slice(offset, step))
                table.title, table.first_row = self.origin.title, start + offset
                yield table


class MatrixFile:
    """A .npy file, which is memory-mapped, or a Matrix Market file, which stays sparse."""

    def __init__(self, origin: Origin, is_npy: bool) -> None:
        self.origin, self.loaded = origin, None
        with origin.open() as stream, _reading(origin, "a NumPy array" if is_npy else "Matrix Market"):
            if not is_npy:
                self.loaded = _read_market(stream)
            elif not isinstance(stream, io.BufferedReader):  # compressed or piped, so it cannot be mapped
                self.loaded = np.load(stream)
            matrix = self._matrix()
        if matrix.ndim != 2 or matrix.dtype.kind not in "fiub":
            raise SvdfitError(
                f"{origin.title} holds {quoted(str(matrix.dtype))} values of shape {matrix.shape}. "
                "Save a matrix of real numbers."
            )
        self.n_rows, self.names = matrix.shape[0], numbered(matrix.shape[1])

    def _matrix(self) -> Matrix:
        matrix = np.asarray(np.load(self.origin.content, mmap_mode="r")) if self.loaded is None else self.loaded
        return matrix[:, None] if matrix.ndim == 1 else matrix

    def __call__(self, request: Request) -> Iterator[Table]:
        step = max(BLOCK_CELLS // len(self.names) if request.in_batches else self.n_rows, 1)
        for start in range(0, self.n_rows, step):
            matrix = self._matrix()  # a fresh map lets go of the pages read so far
            table = MatrixTable(matrix[start : start + step] if step < self.n_rows else matrix, self.names)
            table.title, table.first_row = self.origin.title, start
            yield table


def _read_market(stream: IO[bytes]) -> Matrix:
    import scipy.io
    import scipy.sparse

    matrix = scipy.io.mmread(stream)
    return scipy.sparse.csr_array(matrix) if scipy.sparse.issparse(matrix) else matrix
