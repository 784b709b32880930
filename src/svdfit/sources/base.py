"""The Source interface."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from svdfit.errors import SvdfitError
from svdfit.sources.matrices import EPS, Array, Matrix, is_sparse, stack
from svdfit.sources.memory import fits_in_memory, require_memory

Summary = TypeVar("Summary")


class Block(NamedTuple):
    """Consecutive rows of a data set."""

    x: Matrix  # rows × columns, of any real dtype
    y: Array  # rows × targets, float64; there may be no targets
    w: Array | None = None  # one weight per row
    groups: Array | None = None  # one whole-number code per row

    def part(self, rows: slice | Array) -> Block:
        return Block(self.x[rows, :], *self.thin_part(rows))

    def thin_part(self, rows: slice | Array) -> tuple[Array, Array | None, Array | None]:
        return (
            self.y[rows],
            None if self.w is None else self.w[rows],
            None if self.groups is None else self.groups[rows],
        )


def even_slices(n_rows: int, count: int) -> list[slice]:
    return [slice(index * n_rows // count, (index + 1) * n_rows // count) for index in range(count)]


def join(blocks: list[Block]) -> Block:
    return Block(*(None if parts[0] is None else stack(parts) for parts in zip(*blocks)))


def joined_to_height(blocks: Iterable[Block], height: int) -> Iterator[Block]:
    """Neighbouring dense blocks, joined until they have `height` rows or memory would get short.

    A merge can cost columns³, which would outweigh the work on a block of a few rows.
    """
    waiting: list[Block] = []
    for block in blocks:
        waiting.append(block)
        rows = sum(len(part.y) for part in waiting)
        if rows >= height or is_sparse(block.x) or not fits_in_memory(48 * rows * block.x.shape[1]):
            block, waiting = join(waiting), []  # the pieces are freed before the work on their copy
            yield block
    if waiting:
        block, waiting = join(waiting), []
        yield block


def add(left: Any, right: Any) -> Any:
    """The usual merge: sums of numbers and arrays, concatenation of lists, and tuples of those."""
    if isinstance(left, tuple):
        return tuple(add(a, b) for a, b in zip(left, right))
    return left + right


def check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        name = "weights" if name == "w" else name
        raise SvdfitError(f"X has {n_rows:,} rows but {name} has {length:,}. Give one value for each row.")


class Source(ABC):
    """Row blocks that can be replayed. Subclasses decide where blocks live and how they are visited."""

    n_columns: int
    n_targets: int = 0
    n_rows: int | None = None  # unknown for files that have not been read through yet
    n_used: int | None = None  # rows whose weight is above 0, if that is known and they have weights
    precision: float | Array = EPS  # relative rounding of the stored numbers, for all columns or for each
    density: float | None = None  # share of stored cells, for sparse blocks
    in_memory = False  # whether the rows are in this process
    resident = False  # whether another pass costs no more than its arithmetic
    _changes: tuple[Callable[[Block], Block], ...] = ()

    def reduce(
        self,
        summarize: Callable[[Block], Summary],
        merge: Callable[[Summary, Summary], Summary] = add,
        *,
        width: int = 1,
    ) -> Summary:
        """Summarize each block and merge neighbours, in row order.

        `width` is the number of columns that a block is multiplied by. Wider products get taller blocks.
        """
        return self._reduce(self._after_changes(summarize), merge, width)

    def rows(self, compute: Callable[[Block], Matrix], *, width: int = 1) -> Matrix:
        """Stack a result that has one row for each row of data. It stays lazy on Dask."""
        return self._rows(self._after_changes(compute), width)

    def map(self, change: Callable[[Block], Block], **attributes: Any) -> Self:
        """A view in which each block is changed as it is visited. `attributes` are those that the change alters."""
        return self._with(_changes=(*self._changes, change), **attributes)

    def roomy(self, factor: int) -> Self:
        """With blocks up to `factor` times as tall. That saves time on middling data, and costs memory for copies."""
        return self

    def sample(self, n_rows: int) -> Block:
        """About `n_rows` rows, spread over the data where that is cheap."""
        return self._after_changes(lambda block: block)(self._sample(n_rows))

    def count_rows(self) -> int:
        if self.n_rows is None:
            self.n_rows = self._reduce(lambda block: len(block.y), add, 1)
        return self.n_rows

    def collect(self, work: str) -> Block:
        """All rows as one block in memory, for `work` that needs them together."""
        cells = self.count_rows() * self.n_columns * (1.5 * self.density if self.density else 1)
        require_memory(16 * cells, work, "Use fewer rows or columns.")
        return join(self.reduce(lambda block: [block], width=self.n_columns))

    def thin(self) -> Block:
        """Targets, weights and groups of all rows, without the matrix."""
        return join(self.reduce(lambda block: [block._replace(x=np.empty((len(block.y), 0)))]))

    def transposed(self) -> Source:
        """The columns of the matrix as rows, without targets or weights."""
        from svdfit.sources.array import ArraySource

        return ArraySource(self.collect("Data with more columns than rows").x.T)

    @abstractmethod
    def attach(self, **columns: Any) -> Source:
        """The same rows with `y`, `w` or `groups` from whole arrays. Earlier `map` changes see the new values."""

    @abstractmethod
    def _reduce(
        self, summarize: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary], width: int
    ) -> Summary: ...

    @abstractmethod
    def _sample(self, n_rows: int) -> Block: ...

    def _rows(self, compute: Callable[[Block], Matrix], width: int) -> Matrix:
        return stack(self._reduce(lambda block: [compute(block)], add, width))

    def _with(self, **attributes: Any) -> Self:
        view = object.__new__(type(self))
        vars(view).update(vars(self), **attributes)
        return view

    def _after_changes(self, finish: Callable[[Block], Summary]) -> Callable[[Block], Summary]:
        changes = self._changes  # the closure must not hold the data: Dask sends it to workers

        def run(block: Block) -> Summary:
            for change in changes:
                block = change(block)
            return finish(block)

        return run if changes else finish
