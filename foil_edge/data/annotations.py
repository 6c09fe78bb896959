"""The rows of a table of labels: a user's own, a dataset's, Raven's or Audacity's."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from foil_edge.data.folders import AUDIO_SUFFIXES
from foil_edge.data.table import (
    MAX_TITLE_LINES,
    Row,
    column_heading,
    find_header,
    read_headless_table,
    read_lines,
    read_table,
    unescape_formula,
)
from foil_edge.errors import FoilError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
SCAN_MARK = ".foil"  # in the names of the tables that `scan` writes for each recording

_LISTS_OF_CLASSES = ("labels", "eventlabels", "classes")
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?(?:e[-+]?\d\d?)?|[.,]\d+) ?s?", re.I)
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_AUDACITY_LINE = re.compile(r' *("?\d[\d.,:eE+-]{0,39}"? *[\t;,|] *){2}(?P<rest>.*)')
_TIME_HEADING = re.compile(r"(start|begin|onset|end|offset|stop)(time)?(ms|samples?|frames?)?")


class Annotation(NamedTuple):
    row: Row
    labels: list[str]  # none for a recording that is listed as having no events
    start: float | None  # seconds; None for a whole file
    end: float | None

    @property
    def filename(self) -> str:
        """Empty if the table is for one recording, which it does not name."""
        return unescape_formula(self.row.cells.get("filename", ""))


def _top_lines(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return list(islice(iter(lambda: file.readline(1 << 16), ""), MAX_TITLE_LINES + 1))


def holds_predictions(path: Path) -> bool:
    """Whether a detector wrote this table, as `scan` does."""
    return f"{SCAN_MARK}." in path.name or bool(find_header(_top_lines(path), ["class", "score"]))


def holds_labels(path: Path) -> bool:
    """Whether a file begins like a table of labels, though it may prove to be a faulty one."""
    lines = _top_lines(path)
    headers = ["filename", "class"], ["start", "end"], ["start", "class"]
    return any(find_header(lines, columns) for columns in headers) or _is_audacity(lines)


def _is_audacity(lines: Sequence[str]) -> bool:
    """Two times and a name: on the first line, or with Audacity's own tabs under a title."""
    texts = [line.replace("\0", "").lstrip("\ufffd") for line in lines if line.strip()]
    matches = (_AUDACITY_LINE.match(x) for at, x in enumerate(texts) if not at or "\t" in x)
    return any(match and re.search(r"[^\W\deE]", match["rest"]) for match in matches)


def read_annotations(table: Path) -> list[Annotation]:
    lines = read_lines(table)
    header = find_header(lines, ["filename", "class"]) or find_header(lines, ["start", "class"])
    if header is None:
        if not any(map(_AUDACITY_LINE.match, lines[: MAX_TITLE_LINES + 1])) or any(
            find_header(lines, [column]) for column in ("filename", "start")
        ):
            raise FoilError(
                f"{table} has no header with the columns filename, class or start, end, class"
            )
        # Under a label, Audacity may give its frequencies, on a line that starts with a backslash.
        lines = ["\n" if line.lstrip('"').startswith("\\") else line for line in lines]
        rows = read_headless_table(table, ["start", "end", "class"], lines)
        return list(_annotations(rows, is_list=False))
    times = _time_columns(table, header.headings)
    has_names = column_heading(header.headings, "filename") is not None
    required = ["filename", "class"] if has_names else ["class"]
    blank = [*times, "class"] if times and has_names else []
    rows = read_table(table, [*required, *times], ["domain", "split", "fold"], blank, lines)
    is_sequence = "begintimes" in header.headings and "fileoffset" not in times
    if is_sequence and len({row.cells.get("filename") for row in rows}) > 1:
        raise FoilError(
            f"{table}: Raven's times run on from file to file; add the measurement File Offset (s)"
        )
    return list(_annotations(rows, column_heading(header.headings, "class") in _LISTS_OF_CLASSES))


def _time_columns(table: Path, headings: Sequence[str]) -> list[str]:
    def has(column: str) -> bool:
        return column_heading(headings, column) is not None

    # UrbanSound8K's times say where in its source recording each file was cut from.
    if has("cutfrom") and has("filename"):
        return []
    if has("start") and (has("end") or has("duration")):
        offset = ["fileoffset"] if has("fileoffset") else []
        return ["start", "end" if has("end") else "duration", *offset]
    if has("start") or has("end") or any(map(_TIME_HEADING.fullmatch, headings)):
        raise FoilError(
            f"{table} seems to give times, but has no columns start and end in seconds; "
            "give both, or remove the times to label whole files"
        )
    return []


def _annotations(rows: Sequence[Row], is_list: bool) -> Iterator[Annotation]:
    _check_commas(rows)
    for row in rows:
        names = row["class"].split(",") if is_list else [row["class"]]
        labels = [unescape_formula(name.strip()) for name in names if name.strip()]
        has_times = any(row.cells.get(column) for column in ("start", "end", "duration"))
        is_audio = Path(row.cells.get("filename", "")).suffix.lower() in AUDIO_SUFFIXES
        if not labels and (has_times or not is_audio):
            raise row.error("the class is missing")
        if not has_times:
            yield Annotation(row, labels, None, None)
            continue
        start = _seconds(row, "start")
        end = _seconds(row, "end") if "end" in row.cells else start + _seconds(row, "duration")
        if end < start:
            raise row.error("start must be 0 or more, and end no earlier")
        shift = _seconds(row, "fileoffset") - start if "fileoffset" in row.cells else 0
        yield Annotation(row, labels, round(start + shift, 6), round(end + shift, 6))


def _check_commas(rows: Sequence[Row]) -> None:
    """A comma is the decimal mark, unless it could just as well separate thousands."""
    cells = [(row, row.cells.get(column, "")) for row in rows for column in ("start", "end")]
    commas = [(row, cell) for row, cell in cells if "," in cell]
    if commas and all(_MAY_BE_THOUSANDS.fullmatch(cell) for _, cell in commas):
        row, cell = commas[0]
        raise row.error(f"write {cell} as {cell.replace(',', '.')} or as {cell.replace(',', '')}")


def _seconds(row: Row, column: str) -> float:
    if len(row[column]) > 40 or not (match := _TIME.fullmatch(row[column])):
        raise row.error(
            f"start and end must be seconds, such as 12.5 or 0:01:12.5, not {row[column][:40]!r}"
        )
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds
