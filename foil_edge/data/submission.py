"""The DCASE submission file: a file's name, a tab and its class, with no header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from foil_edge.data.table import escape_formula
from foil_edge.errors import FoilError
from foil_edge.storage.durable import write_whole


class Submission:
    def __init__(self, path: Path, files: Sequence[Path]) -> None:
        name, count = Counter(file.name for file in files).most_common(1)[0]
        if count > 1:
            raise FoilError(
                f"A submission gives only a file's name, and {count} files are named {name}."
            )
        if path.resolve() in {file.resolve() for file in files}:
            raise FoilError(f"The submission would overwrite the audio file {path}.")
        if not path.parent.is_dir():
            raise FoilError(f"There is no folder {path.parent} for the submission.")
        self._path, self._text = path, io.StringIO()

    def add(self, file: Path, label: str) -> None:
        # A name such as -abc.wav is ordinary in AudioSet, and must reach the scorer unchanged.
        name = file.name if re.fullmatch(r"[\w.-]+", file.name) else escape_formula(file.name)
        csv.writer(self._text, delimiter="\t", lineterminator="\n").writerow(
            [name, escape_formula(label)]
        )

    def write(self) -> None:
        write_whole(self._path, self._text.getvalue().encode(errors="surrogateescape"))
