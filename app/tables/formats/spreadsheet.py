"""Excel workbooks (xlsx and xls)."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, compress, islice
from typing import Any

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetVisibleEnum,
)

from app.engine.context import current_context
from app.errors import TooLarge, Unreadable, Unsupported, Unusable, WarningNote, listed, quoted
from app.limits import check_shape
from app.tables.formats.columnar import CAUSE_LENGTH
from app.tables.formats.heading import HEAD_ROWS, TAIL_ROWS, count_footer, find_heading
from app.tables.formats.rows import as_text, table_of_rows
from app.tables.table import Reading, Table, normalize_name

_BATCH_ROWS = 5_000  # Only a batch or two at a time are held as Python objects.
_MOST_CELLS = 50_000_000  # The reader allocates every cell that a sheet spans, even an empty one.
_CELL_BYTES = 32  # of each of those
_PIECE_BYTES = 1 << 20  # A sheet's XML is scanned in pieces, so that it is never held whole.
_OVERLAP_BYTES = 32  # A cell's reference may straddle two pieces.
_MOST_LETTERS, _MOST_DIGITS = 8, 12  # A reference this long is already far past every limit.
_NEAR_ROWS = 999  # The pattern of rows matches only those beyond this.
_COLUMN = re.compile(rb""" r=["']([A-Za-z]++)\d""")
_FAR_ROW = re.compile(rb""" r=["'][A-Za-z]*(\d{4,})""")


def read_spreadsheet(body: bytes, reading: Reading) -> Table:
    try:
        if body.startswith(b"PK"):
            _check_size(body, reading.max_bytes)
        sheet, warnings = _choose_sheet(body, reading.sheet)
    except PasswordError:
        raise Unsupported(
            "unsupported_format", "The workbook is encrypted. Save it without a password."
        ) from None
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        NotImplementedError,
        RuntimeError,
    ) as error:
        cause = str(error)[:CAUSE_LENGTH]
        raise Unreadable(
            "unreadable_file", f"The file is not a readable Excel workbook: {cause}"
        ) from None
    rows = sheet.iter_rows() if sheet.height else iter(())
    head = list(islice(rows, HEAD_ROWS + int(reading.header or 0)))
    heading = find_heading(_texts(head), reading)
    rows, is_filled = chain(head[heading.first :], rows), list[bool]()

    def batches() -> Iterator[list[Any]]:
        batch = list(islice(rows, _BATCH_ROWS))
        while batch:
            following = list(islice(rows, _BATCH_ROWS))
            if len(following) < _BATCH_ROWS:
                batch, following = batch + following, []
                footer, noted = count_footer(_texts(batch[-TAIL_ROWS:]), heading.width)
                del batch[len(batch) - footer :]
                warnings.extend(noted)
            filled = [row.count("") < len(row) for row in batch]
            is_filled.extend(filled)
            yield [
                [None if cell == "" else cell for cell in row] for row in compress(batch, filled)
            ]
            batch = following

    whole = table_of_rows(batches(), replace(reading, columns=None), strict=False)
    names = heading.names
    if names:
        names = names + [""] * (whole.width - len(names))
    used = [
        p for p in range(whole.width) if (names and names[p].strip()) or whole.column(p).count()
    ]
    if names:
        names = [names[p] for p in used]
    table = Table([whole.column(p) for p in used], reading.columns or names)
    table.is_sheet, table.sheet_rows = True, np.flatnonzero(is_filled) + heading.first + 1
    table.style, table.warnings = whole.style, heading.warnings + warnings
    return table


def _texts(rows: list[list[Any]]) -> list[list[str]]:
    return [list(map(as_text, row)) for row in rows]


def _check_size(body: bytes, max_bytes: int) -> None:
    """Refuse a workbook that unpacks to too much, or has a sheet that spans too many cells.

    The reader allocates the whole rectangle around a sheet's cells, however few they are.
    """
    with zipfile.ZipFile(io.BytesIO(body)) as archive:
        if sum(part.file_size for part in archive.infolist()) > max_bytes:
            raise TooLarge(
                "too_large", f"The workbook unpacks to more than the limit of {max_bytes:,} bytes."
            )
        if any(name.endswith(".npy") for name in archive.namelist()):
            what = "a sparse matrix" if "format.npy" in archive.namelist() else "several arrays"
            raise Unsupported(
                "unsupported_format",
                f"This is an npz file, for {what}. Send one dense array, as npy.",
            )
        if "xl/workbook.xml" not in archive.namelist():
            raise zipfile.BadZipFile("it is a zip archive of something else")
        cells = 0
        for part in archive.infolist():
            rows, columns = _NEAR_ROWS, 1
            with archive.open(part) as stream:
                tail = b""
                while piece := stream.read(_PIECE_BYTES):
                    text, tail = tail + piece, piece[-_OVERLAP_BYTES:]
                    for letters in set(_COLUMN.findall(text)):
                        columns = max(columns, _column_number(letters))
                    far_rows = (int(row[:_MOST_DIGITS]) for row in set(_FAR_ROW.findall(text)))
                    rows = max(rows, max(far_rows, default=0))
            check_shape(rows, columns)
            if rows * columns > _MOST_CELLS:
                raise TooLarge(
                    "too_large",
                    f"A sheet spans more than {_MOST_CELLS:,} cells. Delete its stray cells.",
                )
            cells = max(cells, rows * columns)
    current_context().reserve(cells * _CELL_BYTES, "Delete any stray cells far from the table")


def _column_number(letters: bytes) -> int:
    """Convert a column's letters to its number, where A is 1 and AA is 27."""
    number = 0
    for letter in letters.upper()[:_MOST_LETTERS]:
        number = 26 * number + letter - ord("A") + 1
    return number


def _choose_sheet(body: bytes, wanted: str | None) -> tuple[CalamineSheet, list[WarningNote]]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(body))
    names, read = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
    if wanted is not None:
        matches = [name for name in names if normalize_name(name) == normalize_name(wanted)]
        matches += [name for number, name in enumerate(names) if str(number) == wanted]
        if not matches:
            raise Unusable(
                "invalid_option",
                f"There is no `sheet` {quoted(wanted)}. The sheets are {listed(names)}.",
            )
        return read(matches[0]), []
    visible = [
        about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible
    ]
    sheets = [sheet for sheet in map(read, visible) if sheet.height]
    tables = [sheet for sheet in sheets if sheet.height > 2 and sheet.width > 1] or sheets
    if not tables:
        raise Unusable("no_rows", "The workbook has no rows.")
    if len(tables) > 1:
        raise Unusable(
            "ambiguous_file",
            f"The workbook has tables on {listed(sheet.name for sheet in tables)}. Set `sheet` to one.",
        )
    if len(sheets) == 1:
        return tables[0], []
    message = (
        f"Sheet {quoted(tables[0].name)} was read; the others hold no table. `sheet` picks another."
    )
    return tables[0], [WarningNote(code="sheet_chosen", message=message)]
