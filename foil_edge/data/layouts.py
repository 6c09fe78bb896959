"""Tells which layout DATA has, and reads it."""

import os
from pathlib import Path

from foil_edge.data.dataset import Dataset
from foil_edge.data.entries import DatasetEntry, to_dataset
from foil_edge.data.folders import AUDIO_SUFFIXES, folder_entries
from foil_edge.data.listings import dcase_entries, dcase_tables, table_entries
from foil_edge.errors import FoilError

# A folder with such a name is no class if a table lies beside it.
_GENERIC_FOLDERS = {"audio", "clips", "data", "recordings", "sounds", "wav", "wavs"}


def read_dataset(path: Path, domain: str | None = None) -> Dataset:
    """The clips of a folder or a table, with absolute paths. No audio is opened.

    `domain` selects one of the layout's domains, or names its only one if the layout does not.
    """
    try:
        entries = _entries(Path(os.path.normpath(path.absolute())))
    except OSError as error:
        raise FoilError(f"{error.filename}: {error.strerror}") from error
    try:
        return to_dataset(entries, domain)
    except FoilError as error:
        raise FoilError(f"{path}: {error}") from error


def _entries(path: Path) -> list[DatasetEntry]:
    if path.is_dir():
        if tables := dcase_tables(path):
            return dcase_entries(tables)
        entries = folder_entries(path)
        labels = {entry.label for entry in entries}
        if labels <= _GENERIC_FOLDERS and (table := min(path.glob("[!.]*.[ct]sv"), default=None)):
            raise FoilError(
                f"{path} has no class folders; if a table lists its clips, give {table}"
            )
        return entries
    if path.suffix.lower() in AUDIO_SUFFIXES:
        raise FoilError(f"{path} is one recording; give a folder of class folders, or a table")
    return table_entries(path)
