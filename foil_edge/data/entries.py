"""Entries as a table or a folder gives them, and the validation that makes them a dataset."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from foil_edge.console import say
from foil_edge.data.dataset import BACKGROUND, DEFAULT_DOMAIN, Clip, Dataset, Split
from foil_edge.data.labels import (
    MAX_CLASSES,
    canonical_spellings,
    clean_name,
    match_name,
    name_key,
    natural_key,
)
from foil_edge.data.overlaps import by_recording, with_overlaps
from foil_edge.data.table import Row
from foil_edge.errors import FoilError

MAX_DOMAINS = 100
POINT_S = 1.0  # a label with no length stands for this much audio around it

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}


class DatasetEntry(NamedTuple):
    """A clip before its names and its split are normalised."""

    path: Path
    label: str
    domain: str | None  # None throughout a layout that names no domains
    split: str  # a value of SPLIT_NAMES
    start: float | None = None
    end: float | None = None
    fold: str | None = None
    is_absent: bool = False  # the clip is not of this class
    is_empty: bool = False  # a table of spans lists the recording, with none
    row: Row | None = None


def to_dataset(
    entries: Sequence[DatasetEntry], domain: str | None, test_fold: str | None = None
) -> Dataset:
    """`domain` names the domain of entries that have none, or else selects one."""
    if not entries:
        raise FoilError("there are no clips in it")
    entries = _with_test_fold(entries, test_fold)
    unnamed = all(entry.domain is None for entry in entries)
    default_domain = DEFAULT_DOMAIN if domain is None else clean_name(domain)
    domains = _canonical_names(
        (e.domain or default_domain for e in entries), MAX_DOMAINS, "domains"
    )
    labels = _canonical_names((e.label for e in entries), MAX_CLASSES, "classes")
    labels |= {label: BACKGROUND for label in labels if name_key(label) == BACKGROUND}
    # Validation clips are the test split of a dataset that has no other.
    held_out = "test" if any(entry.split == "test" for entry in entries) else "validation"
    clips = []
    for entry in entries:
        split: Split = "test" if entry.split == held_out else "train"
        label, start, end = labels[entry.label], entry.start, entry.end
        if start is not None and start == end:
            start, end = max(0.0, start - POINT_S / 2), start + POINT_S / 2
        label, absent = (BACKGROUND, (label,)) if entry.is_absent else (label, ())
        own_domain = domains[entry.domain or default_domain]
        clips.append(Clip(entry.path, label, own_domain, split, start, end, absent=absent))
    recordings = by_recording(dict.fromkeys(clips)).values()
    clips = [clip for own in recordings for clip in with_overlaps(own)]
    dataset = Dataset(clips, unnamed and domain is None)
    if domain is None:
        return dataset
    if (chosen := match_name(domain, dataset.domains)) is None:
        raise FoilError(f"it has no domain {domain!r}, only {', '.join(dataset.domains)}")
    return Dataset(dataset.select(chosen))


def _canonical_names(names: Iterable[str], limit: int, what: str) -> dict[str, str]:
    spellings = canonical_spellings(names)
    if (count := len(set(spellings.values()))) > limit:
        raise FoilError(f"it has {count:,} {what}, and the limit is {limit:,}")
    return spellings


def _with_test_fold(entries: Sequence[DatasetEntry], fold: str | None) -> Sequence[DatasetEntry]:
    folds = sorted({entry.fold for entry in entries if entry.fold}, key=natural_key)
    if fold is None:
        if folds and all(entry.split == "train" for entry in entries):
            say(f"All {len(folds)} folds are used. --test-fold {folds[-1]} would hold one out.")
        return entries
    if (chosen := match_name(fold, folds)) is None:
        only = f", only {', '.join(folds[:20])}" if folds else ": no table has the column fold"
        raise FoilError(f"it has no fold {fold!r}{only}")
    return [e._replace(split="test" if e.fold == chosen else "train") for e in entries]
