"""A scan's events as text, in the forms that other programs open."""

import csv
import io
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from foil_edge.audio.frontend import RATE
from foil_edge.console import printable
from foil_edge.data.annotations import SCAN_MARK
from foil_edge.data.folders import AUDIO_SUFFIXES
from foil_edge.data.table import escape_formula
from foil_edge.errors import FoilError
from foil_edge.scanning.recording import Scanned
from foil_edge.storage.durable import write_whole

_HEADERS = {
    "csv": "file,label,start,end,score\n",
    "raven": (
        "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
        "Begin Path\tFile Offset (s)\tAnnotation\tScore\n"
    ),
}
_SUFFIXES = {"raven": ".selections.txt", "audacity": ".txt"}


def _cell(name: str) -> str:
    return escape_formula(printable(name))


def _tabbed(rows: Iterable[Sequence[object]]) -> str:
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


class Table:
    """Gives the text of one table, a recording at a time."""

    def __init__(self, form: str) -> None:
        self._form, self.header = form, _HEADERS.get(form, "")
        self._selections, self._earlier_s = 0, 0.0

    def lines(self, scanned: Scanned) -> str:
        events = scanned.events
        if self._form == "json":
            return "".join(f"{json.dumps(event)}\n" for event in msgspec.to_builtins(events))
        if self._form == "audacity":
            return _tabbed((f"{e.start:.6f}", f"{e.end:.6f}", _cell(e.label)) for e in events)
        if self._form == "raven":
            return self._selection_lines(scanned)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            (_cell(e.file), _cell(e.label), e.start, e.end, f"{e.score:.3f}") for e in events
        )
        return text.getvalue()

    def _selection_lines(self, scanned: Scanned) -> str:
        """Raven opens several files end to end, and counts its times from the first."""
        path, earlier_s = _cell(str(Path(scanned.file).absolute())), self._earlier_s
        rows = [
            (
                number, "Spectrogram 1", 1, f"{earlier_s + e.start:.3f}",
                f"{earlier_s + e.end:.3f}", 0, RATE // 2, path, e.start, _cell(e.label),
                f"{e.score:.3f}",
            )
            for number, e in enumerate(scanned.events, self._selections + 1)
        ]  # fmt: skip
        self._selections += len(rows)
        self._earlier_s += scanned.duration_s
        return _tabbed(rows)


class Destination:
    """What `--out` names: one table, or a folder with a table for each recording."""

    def __init__(self, path: Path, form: str, files: Sequence[Path]) -> None:
        self._path, self._form = path, form
        self._is_folder = form in _SUFFIXES and (path.is_dir() or not path.suffix)
        if path.suffix.lower() in AUDIO_SUFFIXES or path.resolve() in map(Path.resolve, files):
            raise FoilError(f"--out is for a table, and {path} is the name of a recording.")
        if self._is_folder:
            path.mkdir(parents=True, exist_ok=True)
        elif path.exists() and not path.is_file():
            raise FoilError(f"--out must name a file, such as events.{form}, and not {path}.")
        elif form == "audacity" and len(files) > 1:
            raise FoilError("Audacity's labels are for one recording, so --out must be a folder.")
        elif not path.parent.is_dir():
            raise FoilError(f"There is no folder {path.parent} for --out.")
        self._root = os.path.commonpath([os.path.abspath(file.parent) for file in files])  # noqa: PTH100
        self.journal = path / ".scan" if self._is_folder else path.with_name(f".{path.name}.scan")

    def write(self, results: Sequence[Scanned]) -> None:
        if not self._is_folder:
            return self._write(self._path, results)
        for scanned in results:
            name = f"{os.path.relpath(scanned.file, self._root)}{SCAN_MARK}{_SUFFIXES[self._form]}"
            (self._path / name).parent.mkdir(parents=True, exist_ok=True)
            self._write(self._path / name, [scanned])

    def _write(self, path: Path, results: Sequence[Scanned]) -> None:
        table = Table(self._form)
        write_whole(path, "".join([table.header, *map(table.lines, results)]).encode())
