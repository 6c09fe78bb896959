"""Which audio files a table means."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from foil_edge.data.folders import AUDIO_SUFFIXES, walk
from foil_edge.errors import FoilError

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:/|//")
_FOLDER = re.compile(r"[/\\]")
_FOLDER_OF_TABLES = re.compile(r".*(meta(data)?|ground.?truth|labels|annotations|tables)", re.I)


class Recordings:
    """The audio files under a folder, which is searched only if that is needed."""

    def __init__(self, root: Path, files: Sequence[Path] | None = None) -> None:
        self.root, self._files = root, files
        self._is_given = True  # and not merely where the table lies

    @classmethod
    def near(cls, table: Path) -> "Recordings":
        """For a table that is given alone."""
        folder = table.parent
        if _FOLDER_OF_TABLES.fullmatch(folder.name):
            return cls(folder.parent)
        recordings = cls(folder)
        recordings._is_given = False
        return recordings

    @cached_property
    def files(self) -> Sequence[Path]:
        if self._files is not None:
            return self._files
        return [p for p, _ in walk(self.root) if p.suffix.lower() in AUDIO_SUFFIXES]

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in self.files:
            found[path.name].append(path)
            found[path.stem].append(path)
        return found

    def named_like(self, table: Path) -> list[Path]:
        """`walk.wav` for `walk.txt` or `walk.Table.1.selections.txt`. One beside it comes first."""
        name = table.name
        while name := name.rpartition(".")[0]:
            if found := self._by_name.get(name):
                return [path for path in found if path.parent == table.parent] or found
        return []

    def locate(self, table: Path, names: Collection[str]) -> dict[str, Path]:
        """The file for each name. The empty name is the recording that the table is named after.

        Names are relative to the table. They are searched for only if none is there, so that a
        deleted file is never taken for another of its name.
        """
        if "" in names:
            beside = table.parent.iterdir() if self._files is None else ()
            nearest = Recordings(
                self.root, [p for p in beside if p.suffix.lower() in AUDIO_SUFFIXES]
            )
            found = nearest.named_like(table) or self.named_like(table) or self.files
            if len(found) != 1:
                raise FoilError(
                    f"{table} does not say which recording it labels. Name it like the recording, "
                    f"or give the recording and --labels {table.name}"
                )
            return {"": found[0]}
        paths = listed_paths(names, table.parent)
        is_relative = not self._is_given and any(map(_FOLDER.search, names))
        if is_relative or any(map(os.path.isfile, paths.values())):
            return paths
        return {name: self._search(table, name) or path for name, path in paths.items()}

    def _search(self, table: Path, name: str) -> Path | None:
        listed = name.replace("\\", "/")
        *folders, last = listed.split("/")
        found = self._by_name.get(last, [])
        if folders and not (listed.startswith("/") or _WINDOWS_ROOT.match(listed)):
            tail = tuple(folder for folder in folders if folder not in (".", ".."))
            found = [path for path in found if path.parts[-1 - len(tail) : -1] == tail]
        if len(found) > 1:  # dev.csv goes with dev_audio
            alike = [p for p in found if table.stem in str(p.parent.relative_to(self.root))]
            if len(alike) != 1:
                raise FoilError(f"{table}: {name} may be {found[0]} or {found[1]}; give its folder")
            return alike[0]
        return next(iter(found), None)


def listed_paths(names: Iterable[str], base: Path) -> dict[str, Path]:
    """Where these names lead from `base`, whether or not the files are there."""
    folders: dict[str, Path] = {}
    paths = {}
    for listed in names:
        folder, slash, name = listed.replace("\\", "/").rpartition("/")
        if (folder := folder + slash) not in folders:
            folders[folder] = _folder(folder, base)
        paths[listed] = folders[folder] / name
    return paths


def _folder(folder: str, base: Path) -> Path:
    """Where a table's folder is. One on another machine's drive is looked for below `base`."""
    if os.name != "nt" and _WINDOWS_ROOT.match(folder):
        parts = Path(folder.lstrip("/")).parts
        for start in range(len(parts)):
            if os.path.isdir(tail := base.joinpath(*parts[start:])):  # noqa: PTH112 (never raises)
                return tail
        return base if parts[-1:] == (base.name,) else Path(folder)
    return Path(os.path.normpath(base / folder))
