"""Datasets whose folders name the domains, classes and splits."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from os.path import realpath
from pathlib import Path
from typing import NamedTuple

from foil_edge.console import say
from foil_edge.data.dataset import BACKGROUND
from foil_edge.data.entries import SPLIT_NAMES, DatasetEntry
from foil_edge.data.folder_names import (
    BACKGROUND_NOISE,
    NON_EVENTS,
    SYSTEM_FOLDERS,
    decode_name,
    folder_labels,
    join_continued,
)
from foil_edge.data.labels import name_key, natural_key
from foil_edge.errors import FoilError

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aifc", ".aiff", ".au", ".snd", ".caf"}
    | {".flac", ".wv", ".mp2", ".mp3", ".oga", ".ogg", ".opus", ".aac", ".amr", ".awb", ".wma"}
    | {".m4a", ".m4b", ".m4r", ".3ga", ".mka", ".weba"}
    | {".mp4", ".m4v", ".mov", ".3gp", ".3gpp", ".3g2", ".mkv", ".webm", ".ogv", ".asf", ".wmv"}
)
# Notes, tables, pictures and editors' peak files. Any other file may be audio that a user expects.
_SIDECAR_SUFFIXES = frozenset(
    {".txt", ".md", ".pdf", ".html", ".log", ".csv", ".tsv", ".json", ".xml", ".toml", ".yaml"}
    | {".jpg", ".jpeg", ".png", ".db", ".ini", ".asd", ".pkf", ".reapeaks", ".labels"}
)
_SIDECAR_NAMES = ("readme", "license")
_MAX_NAMED = 10

_BIRDNET_CLASS = re.compile(r"[A-Z][^_]* [^_]+_.+|[A-Z][a-z]+_[A-Z].*")  # Genus species_Common name

Names = tuple[str, ...]


class Contents(NamedTuple):
    """What is below `root`, at any depth and in natural order."""

    root: Path
    audio: list[Path]  # at least one
    folders: list[Path]
    others: list[Path]  # tables, notes and pictures


def audio_files(folder: Path) -> list[Path]:
    return folder_contents(folder).audio


def folder_contents(root: Path) -> Contents:
    audio, folders, others, unknown = [], [], [], []
    try:
        for path, is_folder in walk(root):
            if is_folder:
                folders.append(path)
            elif (suffix := path.suffix.lower()) in AUDIO_SUFFIXES:
                audio.append(path)
            elif suffix in _SIDECAR_SUFFIXES or path.name.lower() in _SIDECAR_NAMES:
                others.append(path)
            else:
                unknown.append(path)
    except OSError as error:
        raise FoilError(f"{error.filename}: {error.strerror}") from error
    if unknown:
        say(
            f"Left out {len(unknown):,} file(s) with an unsupported extension, such as {unknown[0]}"
        )
    if not audio:
        raise FoilError(f"there are no audio files in {root}")
    return Contents(root, audio, folders, others)


def walk(folder: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[tuple[Path, bool]]:
    """Each visible path, and whether it is a folder."""
    if (real := folder.resolve()) in ancestors:  # a link back up the tree
        return
    for path in sorted(folder.iterdir(), key=lambda path: natural_key(path.name)):
        if not path.name.startswith(".") and path.name not in SYSTEM_FOLDERS:
            is_folder = path.is_dir()
            yield path, is_folder
            if is_folder:
                yield from walk(path, ancestors | {real})


def folder_entries(contents: Contents) -> list[DatasetEntry]:
    """`root/<class>/*` or `root/<domain>/<class>/*`, with split folders at any level."""
    root, audio, folders, _ = contents
    _report_empty_folders(root, folders, audio)
    files: dict[Names, list[Path]] = defaultdict(list)
    for path in audio:
        files[join_continued(path.parts[len(root.parts) : -1])].append(path)
    parsed = _extract_splits(files)
    unlabelled = [
        path for folder, (names, _) in parsed.items() if not names for path in files[folder]
    ]
    parsed = {
        folder: (tuple(BACKGROUND if x == BACKGROUND_NOISE else x for x in names), split)
        for folder, (names, split) in parsed.items()
        if names
    }
    if not parsed:
        raise FoilError(
            f"{root} has no class folders; put each class's clips in a folder of its own, "
            "or give a table of filename and class"
        )
    if unlabelled:
        say(f"Left out {len(unlabelled):,} clip(s) in no class folder, such as {unlabelled[0]}")
    domains = _domains([(names, files[folder]) for folder, (names, _) in parsed.items()])
    non_events = _non_events({names[-1 if domains else 0] for names, _ in parsed.values()})
    entries = []
    for folder, (names, split) in parsed.items():
        if not domains:
            label, domain = names[0], None
        elif name_key(names[0]) != BACKGROUND:
            label, domain = names[1], names[0]
        elif len(domains) == 1:
            label, domain = BACKGROUND, domains[0]
        else:
            raise FoilError(
                f"{files[folder][0]} is background of no domain; move it into a domain's own "
                f"background folder, such as {domains[0]}/{BACKGROUND}"
            )
        domain = domain and decode_name(domain)
        entries += [
            DatasetEntry(path, name, domain, split, is_absent=is_absent)
            for name, is_absent in folder_labels(BACKGROUND if label in non_events else label)
            for path in files[folder]
        ]
    _check_links(entries)
    return entries


def _non_events(folders: Collection[str]) -> set[str]:
    """Among folders named in BirdNET's way, those that it takes for background."""
    found = {folder for folder in folders if name_key(folder) in NON_EVENTS}
    rest = [x for x in folders if x not in found and name_key(x) != BACKGROUND]
    has_marks = any(folder_labels(x) != [(decode_name(x), False)] for x in rest)
    if not (found and rest and (has_marks or all(map(_BIRDNET_CLASS.fullmatch, rest)))):
        return set()
    say(f"As in BirdNET, these folders are background: {', '.join(sorted(found))}")
    return found


def _report_empty_folders(root: Path, folders: Sequence[Path], audio: Sequence[Path]) -> None:
    """Name each class, domain or split that has no clips. A class's subfolders do not matter."""
    with_clips = {path.parent for path in audio} - {root}
    above_clips = {root}.union(*(folder.parents for folder in with_clips)) - with_clips
    empty = [
        str(folder.relative_to(root))
        for folder in folders
        if folder.parent in above_clips and folder not in above_clips and folder not in with_clips
    ]
    if empty:
        names = ", ".join(empty[:_MAX_NAMED]) + (", ..." if len(empty) > _MAX_NAMED else "")
        say(f"Left out {len(empty):,} folder(s) of {root} with no audio files: {names}")


def _check_links(entries: Collection[DatasetEntry]) -> None:
    """Splits are often made of links into one pool of clips."""
    if tests := {realpath(entry.path) for entry in entries if entry.split == "test"}:
        for entry in entries:
            if entry.split != "test" and realpath(entry.path) in tests:
                raise FoilError(f"{entry.path} is in both train and test, through a link")


def _extract_splits(folders: Collection[Names]) -> dict[Names, tuple[Names, str]]:
    """Each folder's split, and the names that remain."""
    parsed: dict[Names, tuple[Names, str]] = {}
    for level in range(max(map(len, folders))):
        splits = {
            folder: SPLIT_NAMES.get(name_key(folder[level]))
            for folder in folders
            if len(folder) > level and folder not in parsed
        }
        # Beside "car" and "bus", with no "test" at its level, "train" is a class.
        if None not in splits.values() or "test" in splits.values():
            for folder, split in splits.items():
                if split:
                    parsed[folder] = folder[:level] + folder[level + 1 :], split
    return {folder: parsed.get(folder, (folder, "train")) for folder in folders}


def _domains(folders: Collection[tuple[Names, list[Path]]]) -> list[str]:
    """The top folders, if they are domains. Classes may have subfolders too, so count the clips.

    `background` is never a domain, and its subfolders say nothing of the layout.
    """
    shallow = [(names[0], path) for names, paths in folders if len(names) == 1 for path in paths]
    deep = [
        (names[0], path)
        for names, paths in folders
        if len(names) > 1 and name_key(names[0]) != BACKGROUND
        for path in paths
    ]
    if not shallow:
        return list({name_key(top): top for top, _ in deep}.values())
    classes = {top for top, _ in shallow}
    conflicts = deep if len(deep) > len(shallow) else [d for d in deep if d[0] not in classes]
    if conflicts:
        raise FoilError(
            f"{shallow[0][1]} is laid out as <class>/<clip>, but {conflicts[0][1]} as "
            "<domain>/<class>/<clip>; move one of them"
        )
    return []
