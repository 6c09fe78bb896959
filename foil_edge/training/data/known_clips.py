"""Which clips have been learned. A clip is known by its content, wherever its file is."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from foil_edge.data.dataset import BACKGROUND, Clip
from foil_edge.data.labels import clean_name, match_name, name_key
from foil_edge.data.saved_clips import keep
from foil_edge.errors import FoilError
from foil_edge.storage.files import File, checked
from foil_edge.training.head.examples import Examples


class KnownClip(msgspec.Struct, frozen=True, omit_defaults=True):
    key: str
    number: int  # as in `Examples.clips`
    label: str | None  # None once its class has been removed
    folder: str  # the label that it came with, which `classes` does not change
    mistaken_for: str | None = None  # the class that it is a false alarm of
    domain: str = ""  # in a run
    in_run: bool = False  # a model's run has learned it too
    others: tuple[str, ...] = ()  # these two are as in `Clip`
    absent: tuple[str, ...] = ()


class TaughtExamples(NamedTuple):
    """What a model hands back to a run."""

    networks: str  # their fingerprint
    classes: list[str]
    clips: list[KnownClip]
    examples: Examples


class Changes(NamedTuple):
    clips: list[Clip]  # new or moved
    keys: list[str]  # theirs
    outdated: list[KnownClip]  # what was known of the moved ones


def read_known(folder: Path, file: File | None) -> list[KnownClip]:
    if file is None:
        return []
    try:
        return msgspec.json.decode(checked(folder, file).read_bytes(), type=list[KnownClip])
    except msgspec.DecodeError as error:
        raise FoilError(f"{folder} is damaged: {file.name}: {error}") from None


def clip_keys(clips: Iterable[Clip]) -> list[str]:
    @cache
    def content(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]

    return [content(c.path) + ("" if c.start is None else f"@{c.start}-{c.end}") for c in clips]


def changes(clips: Sequence[Clip], known: Sequence[KnownClip]) -> Changes:
    """A clip whose folder has its class's name, present or former, has not moved."""
    names = [(each, {name_key(n) for n in (each.folder, each.label) if n}) for each in known]
    seen = {(each.key, name) for each, labels in names for name in labels}
    given = {(k, name_key(c.label)): c for k, c in zip(clip_keys(clips), clips, strict=True)}
    keys = {key for key, _ in given}
    outdated = [
        each
        for each, labels in names
        if each.key in keys and not any((each.key, name) in given for name in labels)
    ]
    new = [pair for pair in given if pair not in seen]
    return Changes([given[pair] for pair in new], [key for key, _ in new], outdated)


def records(
    clips: Sequence[Clip], keys: Sequence[str], classes: Sequence[str], first: int, domain: str = ""
) -> list[KnownClip]:
    """For clips that are numbered from `first` on."""

    @cache
    def spelled(*names: str) -> tuple[str, ...]:
        return tuple(filter(None, (match_name(name, classes) for name in names)))

    return [
        KnownClip(
            key, first + at, (*spelled(clip.label), BACKGROUND)[0], clip.label, domain=domain,
            others=spelled(*clip.others), absent=spelled(*clip.absent),
        )
        for at, (clip, key) in enumerate(zip(clips, keys, strict=True))
    ]  # fmt: skip


def keep_all(clips: Iterable[Clip]) -> None:
    """Put learned clips out of the size cap's reach."""
    for clip in clips:
        with suppress(OSError):  # where no mark can be written, no clip can be deleted
            keep(clip.path)


def class_edits(
    classes: Sequence[str], old: Sequence[str], new: str | None
) -> dict[str, str | None]:
    """The new name of each class in `old`, which is None to remove it. A name in use merges."""
    found = [match_name(name, classes) for name in old]
    if None in found:
        raise FoilError(
            f"There is no class {old[found.index(None)]!r}. `foil-edge classes` lists them."
        )
    if new is None and set(found) == set(classes):
        raise FoilError("The last class cannot be removed. Add your own first.")
    if new is not None:
        new = match_name(new, [name for name in classes if name not in found]) or clean_name(new)
        if name_key(new) == BACKGROUND:
            raise FoilError(f"No class can be named {BACKGROUND}. Remove the class instead.")
    return {name: new for name in found if name}


def renamed(known: Iterable[KnownClip], edits: dict[str, str | None]) -> list[KnownClip]:
    def now(name: str | None) -> str | None:
        return name and edits.get(name, name)

    def edited(clip: KnownClip) -> KnownClip:
        others, absent = (tuple(filter(None, map(now, x))) for x in (clip.others, clip.absent))
        label = None if clip.absent and not absent else now(clip.label)
        return msgspec.structs.replace(
            clip, label=label, mistaken_for=now(clip.mistaken_for), others=others, absent=absent
        )

    return list(map(edited, known))
