"""Delimited text as Tables. Polars parses tidy chunks; the others are tidied first."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import compress, islice

import numpy as np
import polars as pl

from svdfit.errors import SvdfitError
from svdfit.sources.matrices import Array, to_host
from svdfit.tables.file import File
from svdfit.tables.layout import Record, find_layout, ragged, records
from svdfit.tables.numerals import MARKERS
from svdfit.tables.origin import Origin
from svdfit.tables.polars_frames import PolarsTable
from svdfit.tables.table import BLOCK_CELLS, Request, Table, read_ahead

_CHUNK_BYTES = 2**24
_SAMPLE_BYTES, _SAMPLE_LINES = 2**16, range(8, 400)
_TOTALS = re.compile(r"(grand )?totals?:?|sum|summe|gesamt", re.IGNORECASE)


class DelimitedTable(PolarsTable):
    has_types = False

    def __init__(self, frame: pl.DataFrame, part: "Delimited", chunk: bytes, first_line: int) -> None:
        super().__init__(frame)
        self.title, self.decimal = part.origin.title, part.layout.decimal
        self.doubtful_marks = part.doubtful_marks
        self._separator, self._chunk, self._first_line = part.layout.separator, chunk, first_line

    def cells(self, name: str) -> Array:
        values, codes = self.text(name)
        return np.array(values, object)[codes]

    def place(self, row: int) -> str:
        rows = records(self._chunk.decode(), self._separator, self.title, self._first_line)
        return f"{self.title}, line {next(islice(rows, row, None)).line:,}"


class Delimited:
    """One file of delimited text."""

    def __init__(self, origin: Origin, file: File) -> None:
        self.origin, self.encoding = origin, file.encoding
        self.layout = find_layout(self._sample(), file, origin.title)
        self.names = self.layout.names
        self.n_rows = origin.size() / self.layout.row_bytes
        # Semicolons come from places where 1.234 may be a whole number.
        self.doubtful_marks = ",." if self.layout.separator == ";" else ","

    def _sample(self) -> str:
        sample = b""
        for chunk in self.origin.chunks(self.encoding, _SAMPLE_BYTES):
            sample += chunk
            lines = sample.count(b"\n") - sample.count(b"\n#")
            if lines >= _SAMPLE_LINES.start:
                break
        return "\n".join(sample.decode().split("\n")[: _SAMPLE_LINES.stop + sample.count(b"\n#")])

    def __call__(self, request: Request) -> Iterator[Table]:
        last = None
        for table in self._tables(request):
            last = table if table.n_rows else last
            yield table
        if request.columns is None and last and _ends_like_totals(last):
            # Reading again in this rare case spares every other stream the running sums.
            _refuse_totals(last, self._tables(request) if request.in_batches else [last])

    def _tables(self, request: Request) -> Iterator[DelimitedTable]:
        size = min(_CHUNK_BYTES, int(BLOCK_CELLS * self.layout.row_bytes / len(self.names)))
        line = 1
        chunks = self.origin.chunks(self.encoding, size if request.in_batches else -1)
        for chunk in read_ahead(chunks) if request.in_batches else chunks:
            if line < self.layout.first_line:
                *above, chunk = chunk.split(b"\n", self.layout.first_line - line)
                line += len(above)
            if line < self.layout.first_line or not chunk:
                continue
            newlines = _count(chunk, "\n")
            frame, empty_rows = self._parse(chunk, line, request)
            table = DelimitedTable(frame, self, chunk, line)
            table.empty_rows = empty_rows
            yield table
            line += newlines

    def _parse(self, chunk: bytes, line: int, request: Request) -> tuple[pl.DataFrame, int]:
        separator = self.layout.separator.encode()
        body = chunk.rstrip(b"\n") if chunk.endswith(b"\n\n") else chunk
        has_quotes = b'"' in body
        if separator == b" " and not has_quotes:
            body = b"\n".join(b" ".join(row.split()) for row in body.splitlines())
        if not (has_quotes and (separator == b" " or separator + b' "' in body or b'" ' + separator in body)):
            try:
                frame = self._read(body, request)
                if self._is_tidy(frame, body):
                    return frame, 0
            except pl.exceptions.PolarsError:
                pass
        tidy = io.StringIO()
        rows = map(self._fitted, records(chunk.decode(), self.layout.separator, self.origin.title, line))
        csv.writer(tidy, delimiter=self.layout.separator, lineterminator="\n").writerows(rows)
        if not tidy.tell():
            return pl.DataFrame(schema=dict.fromkeys(self.names, pl.Float64)), 0
        body_lines = chunk.rstrip(b"\n").count(b"\n") + 1
        return self._read(tidy.getvalue().encode(), request), body_lines - tidy.getvalue().count("\n")

    def _fitted(self, record: Record) -> list[str]:
        cells, width = record.cells, len(self.names)
        if any(cells[width:]) or not self.layout.unnamed.issuperset(self.names[len(cells) :]):
            raise ragged(record, width, self.origin.title)
        return cells[:width] + [""] * (width - len(cells))

    def _is_tidy(self, frame: pl.DataFrame, body: bytes) -> bool:
        """Whether no row is short or empty. Polars fills those with nulls, which show in the last column."""
        last, separator = frame.get_column(self.names[-1]), self.layout.separator
        if not last.null_count() and not (last.dtype == pl.String and (last.str.strip_chars() == "").any()):
            return True
        empty = rb'[ \t"' + re.escape(separator.encode()) + rb"]*"
        if re.match(empty + rb"(?:\n|\Z)", body) or re.search(rb"\n(?!\Z)" + empty + rb"(?:\n|\Z)", body):
            return False
        unquoted = re.sub(rb'"[^"]*"', b"", body) if b'"' in body else body
        return _count(unquoted, separator) == frame.height * (len(self.names) - 1)

    def _read(self, body: bytes, request: Request) -> pl.DataFrame:
        layout = self.layout
        texts = layout.texts.union(request.as_text)
        # Polars takes a point for the decimal mark even when told that the comma is.
        points_are_safe = layout.decimal == "." or (layout.decimal is None and "." not in self.doubtful_marks)
        if points_are_safe or b"." not in body:
            try:
                frame = self._read_as(body, texts | layout.blanks, request.columns)
                return self._with_numbers(frame, layout.blanks - texts, points_are_safe)
            except pl.exceptions.ComputeError:
                pass
        frame = self._read_as(body, frozenset(self.names), request.columns)
        return self._with_numbers(frame, frozenset(self.names) - texts, points_are_safe)

    def _read_as(self, body: bytes, texts: frozenset[str], columns: list[str] | None) -> pl.DataFrame:
        layout, text, number = self.layout, pl.String(), pl.Float64()
        wanted = None if columns is None else {*columns, self.names[-1]}
        return pl.read_csv(
            body,
            has_header=False,
            separator=layout.separator,
            schema={name: text if name in texts else number for name in self.names},
            columns=[position for position, name in enumerate(self.names) if name in wanted] if wanted else None,
            null_values={name: layout.marker for name in self.names if name not in texts} if texts else layout.marker,
            decimal_comma=layout.decimal == "," != layout.separator,
            raise_if_empty=False,
        )

    def _with_numbers(self, frame: pl.DataFrame, candidates: frozenset[str], points_are_safe: bool) -> pl.DataFrame:
        """Convert the candidates that hold only bare numbers and gaps, as one long column: there may be thousands."""
        if not candidates or not frame.height:
            return frame
        columns = dict(zip(frame.columns, frame.get_columns()))
        names = [name for name in columns if name in candidates]
        if not names:
            return frame
        cells = pl.concat([columns[name] for name in names], rechunk=True).str.strip_chars()
        spelt = cells if points_are_safe else cells.str.replace(".", "?", literal=True)
        if self.layout.decimal == ",":
            spelt = spelt.str.replace(",", ".", literal=True)
        numbers = spelt.cast(pl.Float64, strict=False)
        failed = (numbers.is_null() & cells.is_not_null()).arg_true()
        words = failed.filter(~cells.gather(failed).str.to_lowercase().is_in(list(MARKERS)))
        with_words = set((words // frame.height).unique())
        for index, name in enumerate(names):
            if index not in with_words:
                columns[name] = numbers.slice(index * frame.height, frame.height).alias(name)
        return pl.DataFrame(list(columns.values()))


def _count(data: bytes, character: str) -> int:
    """Several times quicker than bytes.count."""
    codes, step = np.frombuffer(data, np.uint8), 2**18
    return sum(int(np.count_nonzero(codes[at : at + step] == ord(character))) for at in range(0, len(codes), step))


def _ends_like_totals(table: DelimitedTable) -> bool:
    return any(_TOTALS.fullmatch((table.frame[name][-1] or "").strip()) for name in islice(table.stored, 5))


def _refuse_totals(last: DelimitedTable, tables: Iterable[DelimitedTable]) -> None:
    """Raise if the last row holds the sum of a column's other rows. `tables` include `last`."""
    names = [name for name in last.names if name not in last.stored]
    totals = to_host(last.numbers(names))[-1]
    sums, n_rows = -totals, 0
    for table in tables:
        numeric = np.array([name not in table.stored for name in names], bool)
        sums[numeric] += np.nansum(to_host(table.numbers(list(compress(names, numeric)))), axis=0)
        n_rows += table.n_rows
    if n_rows > 2 and (np.isclose(sums, totals, rtol=1e-3) & (totals != 0)).any():
        raise SvdfitError(f"{last.place(last.n_rows - 1)} holds the totals of the rows above. Delete it.")
