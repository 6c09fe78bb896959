"""CSV and TSV files as people and spreadsheets save them."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from foil_edge.errors import FoilError

MAX_TABLE_BYTES = 256 << 20
MAX_ROWS = 1_000_000
MAX_TITLE_LINES = 50

_DELIMITERS = "\t;,|"
_COLUMN_ALIASES = {
    "filename": ("file", "path", "filepath"),
    "class": ("label", "classname", "category"),
}


@dataclass(frozen=True, slots=True)
class Row:
    """Cells by column name, stripped. An optional column that the table lacks is not there."""

    path: Path
    line: int
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells[column]

    def error(self, cause: str) -> FoilError:
        return FoilError(f"{self.path}, line {self.line}: {cause}")


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """The rows under the header that names the `required` columns. Other columns are ignored."""
    rows = find_table(path, read_lines(path), required, optional)
    if rows is None:
        raise FoilError(f"{path} has no header with the columns {', '.join(required)}")
    return rows


def read_headless_table(path: Path, columns: Sequence[str]) -> list[Row]:
    """The rows of a table whose first columns are `columns`, and need not be named."""
    lines = read_lines(path)
    if (rows := find_table(path, lines, columns)) is not None:
        return rows
    indices = {column: index for index, column in enumerate(columns)}
    for delimiter in _DELIMITERS:
        for number, line in enumerate(lines[: MAX_TITLE_LINES + 1], 1):
            if sum(bool(cell.strip()) for cell in line.split(delimiter)) > 1:
                records = _records(path, lines, delimiter, number)
                return [_row(path, *record, indices) for record in records]
    if any(map(str.strip, lines)):
        raise FoilError(f"{path} must have the tab-separated columns {', '.join(columns)}")
    return []


def read_lines(path: Path) -> list[str]:
    """The lines of a UTF-8 file, each with its line end."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise FoilError(f"{path} is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB")
        with path.open(encoding="utf-8-sig") as file:
            lines = [line for line, _ in zip(file, range(MAX_ROWS + 1), strict=False)]
    except UnicodeDecodeError as error:
        raise FoilError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from error
    except OSError as error:
        raise FoilError(f"{path}: {error.strerror}") from error
    if len(lines) > MAX_ROWS:
        raise FoilError(f"{path} is longer than the limit of {MAX_ROWS:,} lines")
    return lines


def find_table(
    path: Path, lines: Sequence[str], required: Sequence[str], optional: Sequence[str] = ()
) -> list[Row] | None:
    """As `read_table`, but None if no line near the top is such a header."""
    for number, line in enumerate(lines[: MAX_TITLE_LINES + 1], 1):
        for delimiter in _DELIMITERS:
            # A title is free text, which need not be valid CSV.
            header = [_heading(cell) for cell in line.split(delimiter)]
            if all(_column_index(header, column) is not None for column in required):
                return _rows_under(path, lines, number, delimiter, required, optional)
    return None


def _rows_under(
    path: Path,
    lines: Sequence[str],
    header_line: int,
    delimiter: str,
    required: Sequence[str],
    optional: Sequence[str],
) -> list[Row]:
    (_, titles), *records = _records(path, lines, delimiter, header_line)
    header = [_heading(title) for title in titles]
    indices = {}
    for column in (*required, *optional):
        index = _column_index(header, column)
        if index is None:
            if column in required:
                raise FoilError(f"{path}, line {header_line}: no column is named {column}")
        elif header.count(header[index]) > 1:
            raise FoilError(f"{path}, line {header_line}: two columns are named {column}")
        elif column in required or any(any(cells[index : index + 1]) for _, cells in records):
            indices[column] = index
    rows = []
    for number, cells in records:
        if any(cells[len(header) :]):
            raise FoilError(
                f"{path}, line {number}: more cells than the header has; "
                f"put quotes around a cell that contains {delimiter!r}"
            )
        if cells != titles:  # joined tables repeat their header
            rows.append(_row(path, number, cells, indices))
    return rows


def _records(
    path: Path, lines: Sequence[str], delimiter: str, first_line: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """The line number and stripped cells of each record that has anything in it."""
    # Only a quote left open can swallow the blank record at the end.
    reader = csv.reader(
        [*lines[first_line - 1 :], "\n"], delimiter=delimiter, skipinitialspace=True
    )
    number = first_line
    try:
        for record in reader:
            if record and first_line + reader.line_num > len(lines) + 1:
                raise csv.Error("the table ends inside a cell")
            if any(cells := [cell.strip() for cell in record]):
                yield number, cells
            number = first_line + reader.line_num
    except csv.Error as error:
        raise FoilError(f"{path}, line {number}: {error}; is a quote left open?") from error


def _row(path: Path, number: int, cells: Sequence[str], indices: Mapping[str, int]) -> Row:
    row = Row(path, number, {c: cells[p] if p < len(cells) else "" for c, p in indices.items()})
    for column, cell in row.cells.items():
        if not cell:
            raise row.error(f"the {column} is missing")
        if "\n" in cell or "\0" in cell:
            raise row.error(f"the {column} has a line break or a NUL; is a quote left open?")
    return row


def _heading(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def _column_index(header: Sequence[str], column: str) -> int | None:
    headings = (_heading(column), *_COLUMN_ALIASES.get(column, ()))
    return next((header.index(heading) for heading in headings if heading in header), None)
