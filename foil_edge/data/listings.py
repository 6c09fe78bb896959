"""Datasets that tables list: a user's own, and the DCASE task's two forms.

A listed file need not exist, since the audio of a learned domain may be gone.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from foil_edge.data.annotations import Annotation, read_annotations
from foil_edge.data.dataset import BACKGROUND
from foil_edge.data.entries import SPLIT_NAMES, DatasetEntry
from foil_edge.data.labels import dcase_class, name_key
from foil_edge.data.recordings import Recordings, listed_paths
from foil_edge.data.table import Row, read_headless_table, read_lines, read_table
from foil_edge.errors import FoilError

_SETUP_NAME = re.compile(r"development_(train|test)\.txt", re.IGNORECASE)
_METADATA_NAME = re.compile(r"(d[0-9]+)-dev-(train|test)\.csv", re.IGNORECASE)


def table_entries(table: Path, recordings: Recordings | None = None) -> list[DatasetEntry]:
    """One table: a user's, a dataset's, or any one of the DCASE task's."""
    if match := _METADATA_NAME.fullmatch(table.name):
        rows = read_table(table, ["filename", "class"])
        return _whole_files(rows, _audio_folder(table), match[1].upper(), match[2])
    if match := _SETUP_NAME.fullmatch(table.name):
        rows = read_headless_table(table, ["filename", "class", "domain"])
        return _whole_files(rows, table.parent.parent, None, match[1])
    annotations = read_annotations(table)
    names = dict.fromkeys(each.filename for each in annotations)
    paths = (recordings or Recordings.near(table)).locate(table, names)
    return list(_entries(annotations, paths, None, "train"))


def with_split_lists(entries: list[DatasetEntry], root: Path) -> list[DatasetEntry]:
    """The splits that files such as Speech Commands' `testing_list.txt` give, a path a line."""
    splits: dict[Path, str] = {}
    for name, split in SPLIT_NAMES.items():
        if (path := root / f"{name}_list.txt").is_file():
            listed = listed_paths(filter(None, map(str.strip, read_lines(path))), root).values()
            if listed and {entry.path for entry in entries}.isdisjoint(listed):
                raise FoilError(f"{path} names none of the clips; give paths from {root}")
            splits |= dict.fromkeys(listed, split)
    return [e._replace(split=splits[e.path]) if e.path in splits else e for e in entries]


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


def _whole_files(
    rows: Sequence[Row], base: Path, domain: str | None, split: str
) -> list[DatasetEntry]:
    annotations = [Annotation(row, [row["class"]], None, None) for row in rows]
    paths = listed_paths((each.filename for each in annotations), base)
    return list(_entries(annotations, paths, domain, split))


def _entries(
    annotations: Iterable[Annotation], paths: Mapping[str, Path], domain: str | None, split: str
) -> Iterator[DatasetEntry]:
    for each in annotations:
        cells = each.row.cells
        named_split = cells.get("split", split)
        if (known_split := SPLIT_NAMES.get(name_key(named_split))) is None:
            raise each.row.error(f"the split {named_split!r} must be train, validation or test")
        for label in each.labels or [BACKGROUND]:
            yield DatasetEntry(
                paths[each.filename], label, cells.get("domain", domain), known_split,
                each.start, each.end, cells.get("fold"), is_empty=not each.labels, row=each.row,
            )  # fmt: skip
