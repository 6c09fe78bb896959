"""Entries as a table or a folder gives them, and the validation that makes them a dataset."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from foil_edge.data.dataset import BACKGROUND, DEFAULT_DOMAIN, Clip, Dataset, Split
from foil_edge.data.labels import MAX_CLASSES, canonical_spellings, clean_name, match_name, name_key
from foil_edge.errors import FoilError

MAX_DOMAINS = 100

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


def to_dataset(entries: Sequence[DatasetEntry], domain: str | None) -> Dataset:
    """`domain` names the domain of entries that have none, or else selects one."""
    if not entries:
        raise FoilError("there are no clips in it")
    unnamed = entries[0].domain is None
    default_domain = DEFAULT_DOMAIN if domain is None else clean_name(domain)
    domains = _canonical_names(
        (e.domain or default_domain for e in entries), MAX_DOMAINS, "domains"
    )
    labels = _canonical_names((e.label for e in entries), MAX_CLASSES, "classes")
    labels |= {label: BACKGROUND for label in labels if name_key(label) == BACKGROUND}
    # Validation clips are the test split of a dataset that has no other.
    held_out = "test" if any(entry.split == "test" for entry in entries) else "validation"
    clips = []
    for path, label, named_domain, named_split in entries:
        split: Split = "test" if named_split == held_out else "train"
        clips.append(Clip(path, labels[label], domains[named_domain or default_domain], split))
    dataset = Dataset(_deduplicate(clips), unnamed and domain is None)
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


def _deduplicate(clips: Iterable[Clip]) -> list[Clip]:
    """Drop repeats, and refuse two that disagree."""
    unique = list(dict.fromkeys(clips))
    first: dict[Path, Clip] = {}
    for clip in unique:
        other = first.setdefault(clip.path, clip)
        if other.split != clip.split:
            raise FoilError(f"{clip.path} is in both train and test; keep it in one")
        if other.label != clip.label:
            raise FoilError(
                f"{clip.path} is labelled both {other.label!r} and {clip.label!r}; "
                "a clip has one class"
            )
    return unique
