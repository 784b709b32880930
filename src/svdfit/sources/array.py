"""A Source over one matrix: NumPy, memory-mapped, sparse, on a device, or a linear operator."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from svdfit.sources.base import Block, Source, Summary, check_length, even_slices
from svdfit.sources.matrices import (
    LONGEST_SUM,
    Array,
    Matrix,
    is_operator,
    is_sparse,
    on_device,
    sharing,
    stored_precision,
    take,
)
from svdfit.sources.threads import blas_threads, in_parallel

_CACHED_CELLS = 2**18  # stays in the cache between two products, and outweighs the Python around them
_FLOAT64 = np.dtype(np.float64)
_DEVICE_CELLS = 2**26
_SPARSE_CELLS = 2**22


class ArraySource(Source):
    in_memory = resident = True
    threads: int | None = None  # by default, as many as BLAS may use
    _room = 1

    def __init__(self, x: Matrix, y: Array | None = None, w: Array | None = None, groups: Array | None = None) -> None:
        if is_sparse(x):
            from scipy.sparse import csr_array

            x = x.tocsr()
            if not x.has_canonical_format:
                x = x.copy()
                x.sum_duplicates()
            x = sharing(csr_array, x.shape, x.data, x.indices, x.indptr)
            self.density = max(x.nnz, 1) / max(x.shape[0] * x.shape[1], 1)
        elif isinstance(x, np.ndarray):
            x = np.asarray(x)  # a plain view of a memory map
        self.n_rows, self.n_columns = x.shape
        self.data = Block(x, np.empty((x.shape[0], 0)) if y is None else y, w, groups)
        self.n_targets = self.data.y.shape[1]
        self.n_used = None if w is None else int(np.count_nonzero(w))
        self.precision = stored_precision(x)

    def attach(self, **columns: Any) -> ArraySource:
        for name, values in columns.items():
            check_length(name, len(values), len(self.data.y))
        data = self.data._replace(**columns)
        n_used = int(np.count_nonzero(columns["w"])) if "w" in columns else self.n_used
        return self._with(data=data, n_targets=data.y.shape[1], n_used=n_used)

    def roomy(self, factor: int) -> ArraySource:
        return self._with(_room=factor) if self.data.x.dtype is _FLOAT64 and not self._changes else self

    def collect(self, work: str) -> Block:
        return super().collect(work) if self._changes else self.data

    def thin(self) -> Block:
        return super().thin() if self._changes else self.data._replace(x=np.empty((len(self.data.y), 0)))

    def _sample(self, n_rows: int) -> Block:
        total = len(self.data.y)
        if total < 2 * n_rows:  # gathering would cost more than it saves
            return self.data
        # Multiples of the golden ratio spread evenly and fall in step with no period in the data.
        rows = np.sort((np.arange(n_rows) * 0.6180339887498949 % 1 * total).astype(np.intp))
        return Block(take(self.data.x, rows, 0), *self.data.thin_part(rows))

    def _reduce(
        self, summarize: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary], width: int
    ) -> Summary:
        return self._visit(lambda rows, block: summarize(block), merge, width)

    def _rows(self, compute: Callable[[Block], Matrix], width: int) -> Matrix:
        # A thin product that needs no conversion is done before threads could be started.
        brief = width <= 24 and self._cells <= 2**22 and self.data.x.dtype is _FLOAT64 and not blas_threads.held
        if brief or self._block_count(width) == 1:
            return compute(self.data)
        first = compute(self._part(slice(0, 1)))
        if type(first) is not np.ndarray:
            return super()._rows(compute, width)
        whole = np.empty((len(self.data.y), *first.shape[1:]), first.dtype)
        self._visit(lambda rows, block: whole.__setitem__(rows, compute(block)), lambda a, b: None, width)
        return whole

    def _visit(
        self, visit: Callable[[slice, Block], Summary], merge: Callable[[Summary, Summary], Summary], width: int
    ) -> Summary:
        n, count = len(self.data.y), self._block_count(width)
        if count == 1:
            return visit(slice(None), self.data)
        serial = self._is_brief(width) or on_device(self.data.x)
        threads = 1 if serial else min(self.threads or blas_threads.count(), count)
        count = min(-(-count // threads) * threads, n)
        ranges = even_slices(n, count)

        def fold(share: Iterator[slice]) -> Summary:
            return functools.reduce(merge, (visit(rows, self._part(rows)) for rows in share))

        return functools.reduce(merge, in_parallel(fold, ranges, threads))

    @property
    def _cells(self) -> float:
        """The work of one thin product, in dense cells."""
        return len(self.data.y) * self.data.x.shape[1] * (4 * self.density if self.density else 1)

    def _is_brief(self, width: int) -> bool:
        """Whether a pass is over before a second thread would help."""
        return self._cells * (8 + width) < 2**21

    def _block_count(self, width: int) -> int:
        x = self.data.x
        n, d = x.shape
        if type(x) is np.ndarray:
            if n * d <= _CACHED_CELLS and n <= 4 * LONGEST_SUM:
                return 1 if self._is_brief(width) else min(n, 2)
            # Columns that lie apart in memory are read well only in long runs.
            shortest = 16 if x.strides[0] >= x.strides[1] else 1024
            # A shifted copy of a block must stay a small share of the whole.
            cells = max(min(n * d // 32, _CACHED_CELLS), _CACHED_CELLS // 2 * self._room)
            if 2 < width <= 24 and d * width <= 2**14:
                cells = min(cells, 10**6 // width - d)  # OpenBLAS multiplies up to this size without repacking
            return -(-n // max(min(cells // d, 4 * LONGEST_SUM), shortest, min(4 * width, 4096) * (width > 24)))
        if is_sparse(x):
            short_sums = x.nnz // (d * LONGEST_SUM)
            return min(n, max(-(-(x.nnz + n * width) // _SPARSE_CELLS), short_sums, 1 + (x.nnz > _CACHED_CELLS // 2)))
        return 1 if is_operator(x) else min(n, -(-n * d // _DEVICE_CELLS))

    def _part(self, rows: slice) -> Block:
        x = self.data.x
        if not is_sparse(x):
            return self.data.part(rows)
        cells, starts = slice(x.indptr[rows.start], x.indptr[rows.stop]), x.indptr[rows.start : rows.stop + 1]
        shape = rows.stop - rows.start, x.shape[1]
        part = sharing(type(x), shape, x.data[cells], x.indices[cells], starts - starts[0])
        return Block(part, *self.data.thin_part(rows))
