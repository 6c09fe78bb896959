"""Tells which layout DATA has, and reads it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from foil_edge.console import say
from foil_edge.data.annotations import TABLE_SUFFIXES, holds_labels, holds_predictions
from foil_edge.data.dataset import BACKGROUND, Dataset
from foil_edge.data.edge_impulse import INFO_NAME, edge_impulse_entries
from foil_edge.data.entries import SPLIT_NAMES, DatasetEntry, to_dataset
from foil_edge.data.folder_names import decode_name
from foil_edge.data.folders import AUDIO_SUFFIXES, Contents, folder_contents, folder_entries
from foil_edge.data.labels import name_key
from foil_edge.data.listings import dcase_entries, dcase_tables, table_entries, with_split_lists
from foil_edge.data.overlaps import between_spans, by_recording
from foil_edge.data.recordings import Recordings
from foil_edge.errors import FoilError

# Folders with only such names are no classes.
_GENERIC_FOLDER = re.compile(
    r"audio|clips|data|recordings|sounds|wavs?|fold[-_ ]?\d+|.*\.\w+_audio|audio_(train|test)"
)


def read_dataset(
    path: Path,
    domain: str | None = None,
    *,
    labels: Path | None = None,
    complete: bool = False,
    test_fold: str | None = None,
) -> Dataset:
    """The clips of a folder, a table or a labelled recording, with absolute paths.

    `domain` selects one of the layout's domains, or names its only one if the layout does not.
    `labels` is the table for `path`. With `complete`, what lies between spans is background, and
    only then is any audio opened.
    """
    try:
        entries = _entries(absolute(path), labels and absolute(labels))
    except OSError as error:
        raise FoilError(f"{error.filename}: {error.strerror}") from error
    try:
        dataset = to_dataset([e for e in entries if complete or not e.is_empty], domain, test_fold)
    except FoilError as error:
        raise FoilError(f"{path}: {error}") from error
    return _with_background(dataset) if complete else dataset


def absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _with_background(dataset: Dataset) -> Dataset:
    from foil_edge.audio.spans import duration_s

    clips = list(dataset.clips)
    for path, own in by_recording(dataset.clips).items():
        # The audio of a learned domain may be gone.
        if all(clip.start is not None for clip in own) and path.exists():
            clips += between_spans(own, duration_s(path))
    return Dataset(clips, dataset.unnamed)


def _entries(path: Path, labels: Path | None) -> list[DatasetEntry]:
    if path.is_dir():
        if labels:
            return table_entries(labels, Recordings(path))
        if tables := dcase_tables(path):
            return dcase_entries(tables)
        return _folder_entries(folder_contents(path))
    if labels or path.suffix.lower() in AUDIO_SUFFIXES:
        return recording_entries(path, labels or _table_beside(path))
    return edge_impulse_entries(path) if path.name == INFO_NAME else table_entries(path)


def recording_entries(recording: Path, table: Path) -> list[DatasetEntry]:
    """The rows of `table` that are about this recording."""
    entries = table_entries(table, Recordings(recording.parent, [recording]))
    names = recording.name, recording.stem
    files = {entry.path for entry in entries if entry.path.name in names}
    if len(files) > 1:
        files = {path for path in files if path.resolve() == recording.resolve()}
    if entries and not files:
        raise FoilError(f"{table} has no row for {recording}; it begins with {entries[0].path}")
    return [entry._replace(path=recording) for entry in entries if entry.path in files]


def _table_beside(recording: Path) -> Path:
    alone = Recordings(recording.parent, [recording])
    beside = sorted(filter(_may_be_table, recording.parent.iterdir()))
    tables = [table for table in beside if alone.named_like(table) and holds_labels(table)]
    tables = [table for table in tables if not holds_predictions(table)]
    if len(tables) != 1:
        raise FoilError(
            f"{recording} is one recording; name its table with --labels, "
            "or give a folder of class folders"
        )
    return tables[0]


def _may_be_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and path.is_file()


def _folder_entries(contents: Contents) -> list[DatasetEntry]:
    root = contents.root
    if listed := _listed_entries(contents):
        if unlisted := sorted(set(contents.audio) - {entry.path for entry in listed}):
            say(f"Left out {len(unlisted):,} file(s) that no table labels, such as {unlisted[0]}")
        return listed
    entries = folder_entries(contents)
    labels = {entry.label for entry in entries} - {BACKGROUND}
    if labels and all(_GENERIC_FOLDER.fullmatch(name_key(label)) for label in labels):
        tables = (path for path in contents.others if path.suffix.lower() in (".csv", ".tsv"))
        raise FoilError(
            f"{root} has no class folders, as {min(labels)} is no class; if a table lists its "
            f"clips, give {next(tables, 'that table')}"
        )
    return with_split_lists(entries, root)


def _listed_entries(contents: Contents) -> list[DatasetEntry]:
    """What the folder's tables say of its audio, unless its class folders say as much."""
    root, audio = contents.root, set(contents.audio)
    if infos := [path for path in contents.others if path.name == INFO_NAME]:
        return [entry for info in infos for entry in edge_impulse_entries(info)]
    recordings = Recordings(root, contents.audio)
    read = {table: table_entries(table, recordings) for table in _tables(contents, recordings)}
    read = {table: own for table, own in read.items() if any(e.path in audio for e in own)}
    entries = [entry for own in read.values() for entry in own]
    if all(_repeats_its_folder(entry, root) for entry in entries):
        return []
    labelled_by: dict[Path, Path] = {}
    for table, own in read.items():
        for path in {entry.path for entry in own}:
            if (other := labelled_by.setdefault(path, table)) != table:
                raise FoilError(f"Both {other} and {table} label {path}; choose one with --labels")
    more = f" and {len(read) - 1:,} more table(s)" if len(read) > 1 else ""
    say(f"The labels come from {next(iter(read))}{more}.")
    if any(entry.split != "train" for entry in entries) and len(read) == 1:
        return entries
    return [_split_by_names(e, table, root) for table, own in read.items() for e in own]


def _tables(contents: Contents, recordings: Recordings) -> Sequence[Path]:
    """Those that are named after a recording, and the topmost of the rest."""
    tables = [path for path in contents.others if _may_be_table(path) and holds_labels(path)]
    if predictions := set(filter(holds_predictions, tables)):
        say(f"{min(predictions)} holds a model's predictions, so it is read only with --labels.")
        tables = [table for table in tables if table not in predictions]
    own = set(filter(recordings.named_like, tables))
    top = min((len(table.parts) for table in tables if table not in own), default=0)
    return [table for table in tables if table in own or len(table.parts) == top]


def _repeats_its_folder(entry: DatasetEntry, root: Path) -> bool:
    folders = {name_key(decode_name(name)) for name in entry.path.parts[len(root.parts) : -1]}
    says_more = entry.start is not None or entry.fold or entry.domain or entry.split != "train"
    return not says_more and name_key(entry.label) in folders


def _split_by_names(entry: DatasetEntry, table: Path, root: Path) -> DatasetEntry:
    """eval.csv lists test clips, and so does a table for the folder `test`."""
    if entry.split != "train":
        return entry
    depth = len(root.parts)
    names = table.stem, *table.parts[depth:-1], *entry.path.parts[depth:-1]
    # Beside `eval`, `dev` is what is trained on.
    splits = (SPLIT_NAMES.get(key) for key in map(name_key, names) if key != "dev")
    return entry._replace(split=next(filter(None, splits), "train"))
