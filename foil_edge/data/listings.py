"""Datasets that tables list: a user's own, and the DCASE task's two forms.

Nothing here touches a listed file, since the audio of a learned domain may be gone.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from foil_edge.data.dataset import BACKGROUND
from foil_edge.data.entries import SPLIT_NAMES, DatasetEntry
from foil_edge.data.labels import dcase_class, name_key
from foil_edge.data.table import Row, read_headless_table, read_table

_SETUP_NAME = re.compile(r"development_(train|test)\.txt", re.IGNORECASE)
_METADATA_NAME = re.compile(r"(d[0-9]+)-dev-(train|test)\.csv", re.IGNORECASE)
_WINDOWS_ROOT = re.compile(r"[A-Za-z]:/|//")


def table_entries(table: Path) -> list[DatasetEntry]:
    """One table: a user's, or any one of the DCASE task's."""
    if match := _METADATA_NAME.fullmatch(table.name):
        rows = read_table(table, ["filename", "class"])
        return list(_entries(rows, _audio_folder(table), match[1].upper(), match[2]))
    if match := _SETUP_NAME.fullmatch(table.name):
        rows = read_headless_table(table, ["filename", "class", "domain"])
        return list(_entries(rows, table.parent.parent, None, match[1]))
    rows = read_table(table, ["filename", "class"], ["domain", "split"])
    return list(_entries(rows, table.parent, None, "train"))


def dcase_tables(root: Path) -> list[Path]:
    """The tables of whichever DCASE form `root` has, or is the tables' folder of."""
    for name, pattern in (("evaluation_setup", _SETUP_NAME), ("metadata", _METADATA_NAME)):
        for folder in (root / name, root):
            if tables := sorted(p for p in folder.glob("*") if pattern.fullmatch(p.name)):
                return tables
    return []


def dcase_entries(tables: Iterable[Path]) -> list[DatasetEntry]:
    """All the tables' clips. Where they spell one of the task's classes both ways, it is one."""
    entries = [entry for table in tables for entry in table_entries(table)]
    standard = {label: dcase_class(label) for label in {entry.label for entry in entries}}
    if not all(standard[label] or name_key(label) == BACKGROUND for label in standard):
        return entries
    spelled = set(map(name_key, standard))
    renamed = {label: name for label, name in standard.items() if name and name in spelled}
    return [entry._replace(label=renamed.get(entry.label, entry.label)) for entry in entries]


def _audio_folder(table: Path) -> Path:
    root = table.parent.parent
    folders = [parent / table.stem for parent in (root, root / "audio", table.parent)]
    return next(filter(Path.is_dir, folders), folders[0])


def _entries(
    rows: Iterable[Row], base: Path, domain: str | None, split: str
) -> Iterator[DatasetEntry]:
    folders: dict[str, Path] = {}
    for row in rows:
        named_split = row.cells.get("split", split)
        if (known_split := SPLIT_NAMES.get(name_key(named_split))) is None:
            raise row.error(f"the split {named_split!r} must be train, validation or test")
        folder, slash, name = row["filename"].replace("\\", "/").rpartition("/")
        if (folder := folder + slash) not in folders:
            folders[folder] = _locate(folder, base)
        path = folders[folder] / name
        yield DatasetEntry(path, row["class"], row.cells.get("domain", domain), known_split)


def _locate(folder: str, base: Path) -> Path:
    """Where a table's folder is. One on another machine's drive is looked for below `base`."""
    if os.name != "nt" and _WINDOWS_ROOT.match(folder):
        parts = Path(folder.lstrip("/")).parts
        for start in range(len(parts)):
            if os.path.isdir(tail := base.joinpath(*parts[start:])):  # noqa: PTH112 (never raises)
                return tail
        return base if parts[-1:] == (base.name,) else Path(folder)
    return Path(os.path.normpath(base / folder))
