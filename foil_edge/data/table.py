"""CSV and TSV files as people and spreadsheets save them."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from foil_edge.errors import FoilError

MAX_TABLE_BYTES = 256 << 20
MAX_ROWS = 1_000_000
MAX_TITLE_LINES = 50

_DELIMITERS = "\t;,|"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# Headings without their spaces and punctuation. The first that a table has is the one used.
_COLUMN_ALIASES = {
    "filename": (
        *("file", "path", "filepath", "fname", "slicefilename", "audiofilename"),
        *("beginpath", "beginfile"),
    ),
    "class": (
        *("label", "classname", "category", "eventlabel", "labels", "eventlabels", "classes"),
        *("annotation", "species", "commonname"),
    ),
    "start": ("starts", "starttime", "starttimes", "onset", "begin", "begintime", "begintimes"),
    "end": ("ends", "endtime", "endtimes", "offset", "stop"),
    "duration": ("durations",),
    "fileoffset": ("fileoffsets",),
    "score": ("confidence",),
    "cutfrom": ("fsid", "ytid"),
}


class Header(NamedTuple):
    line: int
    delimiter: str
    headings: list[str]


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


def escape_formula(cell: str) -> str:
    """So that a spreadsheet does not take a name for a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    blank: Collection[str] = (),
    lines: Sequence[str] | None = None,
) -> list[Row]:
    """The rows under the header that names the `required` columns. Other columns are ignored.

    Only the `blank` columns may have empty cells. `lines` are the file's, if it has been read.
    """
    rows = find_table(path, lines or read_lines(path), required, optional, blank)
    if rows is None:
        raise FoilError(f"{path} has no header with the columns {', '.join(required)}")
    return rows


def read_headless_table(
    path: Path, columns: Sequence[str], lines: Sequence[str] | None = None
) -> list[Row]:
    """The rows of a table whose first columns are `columns`, and need not be named."""
    lines = lines or read_lines(path)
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


def find_header(lines: Sequence[str], required: Sequence[str]) -> Header | None:
    """The first line near the top that names the `required` columns."""
    for number, line in enumerate(lines[: MAX_TITLE_LINES + 1], 1):
        # A title is free text, which need not be valid CSV.
        for delimiter in _DELIMITERS:
            headings = [_heading(cell) for cell in line.split(delimiter)]
            if all(column_heading(headings, column) for column in required):
                return Header(number, delimiter, headings)
    return None


def find_table(
    path: Path,
    lines: Sequence[str],
    required: Sequence[str],
    optional: Sequence[str] = (),
    blank: Collection[str] = (),
) -> list[Row] | None:
    """As `read_table`, but None if no line near the top is such a header."""
    if not (found := find_header(lines, required)):
        return None
    header_line, delimiter, _ = found
    (_, titles), *records = _records(path, lines, delimiter, header_line)
    header = [_heading(title) for title in titles]
    indices = {}
    for column in (*required, *optional):
        if (heading := column_heading(header, column)) is None:
            if column in required:
                raise FoilError(f"{path}, line {header_line}: no column is named {column}")
            continue
        if header.count(heading) > 1:
            raise FoilError(f"{path}, line {header_line}: two columns are named {column}")
        index = header.index(heading)
        if column in required or any(any(cells[index : index + 1]) for _, cells in records):
            indices[column] = index
    rows = []
    for number, cells in records:
        if any(cells[len(header) :]):
            raise FoilError(
                f"{path}, line {number}: more cells than the header has; "
                f"put quotes around a cell that contains {delimiter!r}"
            )
        if cells != titles:  # joined tables repeat their header
            rows.append(_row(path, number, cells, indices, blank))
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


def _row(
    path: Path,
    number: int,
    cells: Sequence[str],
    indices: Mapping[str, int],
    blank: Collection[str] = (),
) -> Row:
    row = Row(path, number, {c: cells[p] if p < len(cells) else "" for c, p in indices.items()})
    for column, cell in row.cells.items():
        if not cell and column not in blank:
            raise row.error(f"the {column} is missing")
        if "\n" in cell or "\0" in cell:
            raise row.error(f"the {column} has a line break or a NUL; is a quote left open?")
    return row


def _heading(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def column_heading(headings: Sequence[str], column: str) -> str | None:
    """Which of a header's `headings` names this column."""
    aliases = (_heading(column), *_COLUMN_ALIASES.get(column, ()))
    return next((alias for alias in aliases if alias in headings), None)
