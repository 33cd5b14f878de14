"""CSV and its relatives. The file's bytes are kept, so results can repeat the rows as typed."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from app.engine.arrays import Indices, Labels
from app.engine.context import Context, current_context
from app.engine.kernels.scan import find_records
from app.errors import Unreadable, Unusable
from app.limits import check_shape
from app.tables.columns.levels import fresh_categories
from app.tables.columns.numbers import decimal_mark
from app.tables.formats.dialect import NO_DELIMITER, find_delimiter
from app.tables.formats.heading import HEAD_ROWS, TAIL_ROWS, Heading, count_footer, find_heading
from app.tables.table import TEXT_BYTES, Reading, Style, Table

# Python looks at each sampled cell, so types and the decimal mark are judged from few.
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 20, 50
_DELIMITER_SAMPLE_BYTES = 1 << 21  # This bounds the search where lines are very long.
_MOST_CELL_LINES = 50  # A quote that runs on for longer is taken to be unclosed.
_PIECE_BYTES = 1 << 22  # Only one such piece at a time is held both as a frame and in the array.
_WORTH_SHEDDING = 1 << 25  # Fewer bytes of text free too little to pay for parsing them again.
# Categories save room only in a long column whose sampled cells repeat.
_SHORT_COLUMN_ROWS, _MOST_CATEGORY_VARIETY = 10_000, 0.7
_RECORD_BYTES = 17  # A record has an int64 start, two int32 counts and a flag.
_LINE_BYTES = _RECORD_BYTES + 16  # Reading takes two more int64 for each.
_ROW_BYTES, _FIELD_BYTES, _LETTER_BYTES = 80, 64, 6  # of records as Python's lists of text
_SEP_LINE = re.compile(rb'"?sep=([^\r\n\x80-\xff])"?[,;\t]*(?=\r?\n)', re.IGNORECASE)
# No leading zero, and no more digits than float64 holds: reading it as a number loses nothing.
_PLAIN = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d*)?(?:[eE][-+]?\d+)?")
GUARDED = r"^'('*\s*[-=+@\t\r])"  # a cell to which a quote was added to keep it text

csv.field_size_limit(1 << 30)  # The default refuses long cells, and the body is limited already.


@dataclass(frozen=True)
class _Records:
    """The text, and for each of its records the start, the fields and the last filled field."""

    text: bytes
    delimiter: str
    starts: Indices
    fields: Labels
    filled: Labels

    def rows(self, start: int, stop: int) -> list[list[str]]:
        piece = self.text[self.starts[start] : self.starts[min(stop, len(self.fields))]]
        fields = self.fields[start:stop]
        current_context().reserve(
            _ROW_BYTES * len(fields) + _FIELD_BYTES * int(fields.sum()) + _LETTER_BYTES * len(piece)
        )
        return list(csv.reader(io.StringIO(piece.decode(), newline=""), delimiter=self.delimiter))

    def lines(self, records: list[int]) -> list[int]:
        found, line, counted = {}, 1, 0
        for record in sorted(records):
            line += self.text.count(b"\n", counted, int(self.starts[record]))
            found[record], counted = line, int(self.starts[record])
        return [found[record] for record in records]


def _find_records(text: bytes, delimiter: str, context: Context) -> _Records:
    n_lines = text.count(b"\n")
    context.reserve(_LINE_BYTES * n_lines)
    if delimiter != " ":
        *found, strict = find_records(np.frombuffer(text, np.uint8), 0, ord(delimiter), n_lines)
        if strict:
            return _Records(text, delimiter, *found)  # type: ignore[arg-type]
    # Runs of spaces and stray quotes are beyond Polars, so Python's forgiving reader goes first.
    context.reserve(2 * len(text))
    lines: Iterator[str] = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    tidy = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
    mark = "," if delimiter == " " else delimiter
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    writer, line = csv.writer(tidy, delimiter=mark, lineterminator="\n"), 0
    for row in rows:
        context.check()
        n_lines = rows.line_num - line
        if (n_lines > 1 and row[-1].endswith("\n")) or n_lines > _MOST_CELL_LINES:
            raise Unreadable(
                "unreadable_file", f"A quote opens on line {line + 1} and is not closed."
            )
        writer.writerow(row)
        line = rows.line_num
    return _find_records(tidy.detach().getvalue(), mark, context)


def _used_fields(columns: list[pl.Series], names: list[str] | None) -> list[int]:
    """Leave out the empty columns around a table, which spreadsheets save too."""
    used = []
    for field, column in enumerate(columns):
        # Without names, columns go by position, so only the last may be left out.
        expected = bool(names[field].strip()) if names else field < len(columns) - 1
        if expected or column.null_count() < len(column):
            used.append(field)
    return used


class Delimited(Table):
    """A table that keeps its text, from which it can read its columns again."""

    is_sheet = True

    def __init__(
        self, records: _Records, heading: Heading, stop: int, style: Style, reading: Reading
    ) -> None:
        self._records, self._first, self._stop = records, heading.first, stop
        self._width = heading.width
        self._kept = records.filled[heading.first : stop] > 0
        check_shape(int(self._kept.sum()), heading.width)
        self._check_widths()
        self.style, self._has_guards = style, b"'" in records.text
        # Polars reads decimal commas, but would take a point among them for one too.
        self._only_commas = (
            style.decimal == "," and records.delimiter != "," and b"." not in records.text
        )
        columns = self._read_columns() if self._kept.any() else []
        names = [re.sub(GUARDED, r"\1", name) for name in heading.names] if heading.names else None
        self._fields = _used_fields(columns, names)
        names = [names[field] for field in self._fields] if names else None
        super().__init__([columns[field] for field in self._fields], reading.columns or names)
        self.warnings += heading.warnings
        self._numeric = [column.dtype.is_numeric() for column in self._columns]

    def _check_widths(self) -> None:
        records, rows = self._records, slice(self._first, self._stop)
        too_short, too_long = records.fields[rows] < self._width, records.filled[rows] > self._width
        odd = self._kept & (too_short | too_long)
        if odd.any():
            record = self._first + int(odd.argmax())
            raise Unusable(
                "ragged_rows",
                f"Line {records.lines([record])[0]} has {records.fields[record]} fields where "
                f"{self._width} were expected. Correct it, or set `delimiter` or `header`.",
            )

    def _read_columns(self) -> list[pl.Series]:
        sampled = self._records.rows(self._first, min(self._first + _SAMPLE_ROWS, self._stop))
        head = [row for row in sampled if len(row) >= self._width]
        if self._only_commas:
            head = [[cell.replace(",", ".") for cell in row] for row in head]
        columns = list(zip(*head, strict=False))[: self._width]
        plain = [
            field
            for field, cells in enumerate(columns)
            if (self.style.has_points or self._only_commas)
            and all(_PLAIN.fullmatch(cell) or cell in ("", "NA") for cell in cells)
            and any(map(_PLAIN.fullmatch, cells))
        ]
        # A column of few words takes a quarter of the room as categories.
        repeated = [
            field
            for field, cells in enumerate(columns)
            if field not in plain
            and len(set(cells)) <= _MOST_CATEGORY_VARIETY * len(cells)
            and len(self._kept) > _SHORT_COLUMN_ROWS
        ]
        try:
            with current_context().scope():
                return self._collect(plain, repeated)
        except pl.exceptions.ComputeError:  # further down, a plain column holds more than numbers
            with current_context().scope():
                return self._collect([], repeated)

    def _collect(self, numeric: list[int], repeated: list[int]) -> list[pl.Series]:
        """Read all columns. Numbers go straight into one array, so that none is ever held twice."""
        n_rows, n_texts = int(self._kept.sum()), self._width - len(numeric) - len(repeated)
        current_context().reserve(
            n_rows * (8 * len(numeric) + 4 * len(repeated) + TEXT_BYTES * n_texts)
        )
        numbers = np.empty((len(numeric), n_rows))
        kinds = {str(field): fresh_categories() for field in repeated}
        texts, start = [], 0
        for frame in self._read(numeric):
            columns = frame.get_columns()
            for place, field in enumerate(numeric):
                numbers[place, start : start + len(frame)] = columns[field].to_numpy()
            start += len(frame)
            text = self._unguarded(pl.DataFrame([c for c in columns if c.dtype == pl.String]))
            texts.append(text.cast(kinds) if kinds else text)  # type: ignore[arg-type]
        whole = texts[0] if len(texts) == 1 else pl.concat(texts, rechunk=False)
        found = {int(column.name): column for column in whole.get_columns()}
        found |= {field: pl.Series(values) for field, values in zip(numeric, numbers, strict=True)}
        return [found[field] for field in range(self._width)]

    def _unguarded(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.select(pl.all().str.replace(GUARDED, "${1}")) if self._has_guards else frame

    def _read(self, numeric: list[int], only: list[int] | None = None) -> Iterator[pl.DataFrame]:
        records, starts = self._records, self._records.starts
        schema: dict[str, type[pl.DataType]] = dict.fromkeys(
            map(str, range(self._width)), pl.String
        )
        schema |= dict.fromkeys(map(str, numeric), pl.Float64)
        kept = np.flatnonzero(self._kept) + self._first
        at = 0
        while at < len(kept):
            current_context().check()
            start = kept[at]
            after_piece = int(starts.searchsorted(starts[start] + _PIECE_BYTES))
            stop = min(max(after_piece, start + 1), kept[-1] + 1)
            frame = pl.read_csv(
                # Without a line before it, text such as `x^` would be taken for compressed data.
                b"".join((b"\n", memoryview(records.text)[starts[start] : starts[stop]])),
                skip_lines=1,
                has_header=False,
                separator=records.delimiter,
                schema=schema,
                columns=only,
                decimal_comma=self._only_commas,
                truncate_ragged_lines=True,
                extra_columns="ignore",
                null_values=dict.fromkeys(map(str, numeric), "NA") or None,
            )
            mask = self._kept[start - self._first : stop - self._first]
            yield frame if mask.all() else frame.filter(mask)
            at = int(kept.searchsorted(stop))

    def shed(self) -> bool:
        if self.stored or len(self._records.text) < _WORTH_SHEDDING:
            return False
        self._columns = []
        return True

    def column(self, position: int) -> pl.Series:
        if not self._columns:
            columns = self._read_columns()
            self._columns = [columns[field] for field in self._fields]
        return self._columns[position]

    def is_numeric(self, position: int) -> bool:
        return self._numeric[position]

    def as_typed(self, position: int) -> pl.Series:
        if self.column(position).dtype != pl.Float64:
            return self.column(position)
        return pl.concat(self._read([], [self._fields[position]])).to_series()

    def batches(self) -> Iterator[pl.DataFrame]:
        for frame in self._read([]):
            columns = {str(p): frame.to_series(field) for p, field in enumerate(self._fields)}
            yield self._unguarded(pl.DataFrame(columns))

    def lines(self, rows: Sequence[int]) -> list[int]:
        records = self._first + np.flatnonzero(self._kept)[list(rows)]
        return self._records.lines(records.tolist())

    @property
    def nbytes(self) -> int:
        return self.added_bytes + len(self._records.text)

    @property
    def added_bytes(self) -> int:
        return super().nbytes + _RECORD_BYTES * len(self._records.fields)


def read_delimited(text: bytes, marked: bool, reading: Reading, context: Context) -> Table:
    """Read UTF-8 text, finding whichever of delimiter, header and decimal mark is not given."""
    if b"\r" in text and text.count(b"\r") != text.count(b"\r\n"):
        context.reserve(2 * len(text))
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in text:
        text = text.replace(b"\0", b"")
    delimiter = reading.delimiter
    if declared := _SEP_LINE.match(text):
        delimiter, text = delimiter or declared[1].decode(), text[declared.end() :]
    if delimiter is not None:
        return _read_as(text, delimiter, marked, reading, context)
    sample = b"".join(islice(io.BytesIO(text), HEAD_ROWS))[:_DELIMITER_SAMPLE_BYTES]
    delimiter = find_delimiter(sample.decode(errors="ignore"), reading.decimal)
    try:
        return _read_as(text, delimiter, marked, reading, context)
    except Unusable as error:
        if delimiter == "\t" and error.code == "ragged_rows":  # They may only line the columns up.
            with suppress(Unusable, Unreadable):
                return _read_as(text, " ", marked, reading, context)
        raise


def _read_as(
    text: bytes, delimiter: str, marked: bool, reading: Reading, context: Context
) -> Table:
    records = _find_records(text, delimiter, context)
    count = len(records.fields)
    check_shape(0, int(records.fields.max(initial=0)))
    first_filled = int((records.filled > 0).argmax()) if count else 0
    wanted = 0 if reading.header is None else int(reading.header)
    head = records.rows(0, max(first_filled, wanted) + HEAD_ROWS)
    heading = find_heading(head, reading)
    end = count - int((records.filled[::-1] > 0).argmax())
    tail = records.rows(max(end - TAIL_ROWS, min(heading.first, end)), end)
    footer, warnings = count_footer(tail, heading.width)
    heading.warnings.extend(warnings)
    sampled = (
        cell for row in head[heading.first :][:_SAMPLE_ROWS] for cell in row[:_SAMPLE_COLUMNS]
    )
    mark = "," if records.delimiter == NO_DELIMITER else records.delimiter
    decimal = reading.decimal or decimal_mark(sampled)
    if decimal is None and reading.precedent is not None:
        decimal = reading.precedent.decimal_beside(mark)
    style = Style(mark, decimal, marked, told=reading.decimal is not None)
    return Delimited(records, heading, end - footer, style, reading)
