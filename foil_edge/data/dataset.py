"""Labelled clips, whichever layout they came in."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from foil_edge.data.labels import natural_key

BACKGROUND = "background"  # the label of clips that hold none of the classes
DEFAULT_DOMAIN = "default"

Split = Literal["train", "test"]

# In each pattern, the group names the recording. These name it throughout a public dataset.
_PUBLIC_NAMES = (
    # ESC: fold, Freesound number and piece, as in 1-17367-A. ESC-50 appends the class number.
    re.compile(r"(?:.*_)?([1-5]-[0-9]{3,})-[A-Z](?:-[0-9]{1,2})?"),
    # UrbanSound8K: Freesound number, class, occurrence and slice, as in 100032-3-0-0. Not a date.
    re.compile(r"(?!(?:19|20)\d\d-)(\d{3,})-\d-\d+-\d+"),
)
# These name it only within one folder.
_PIECE_NAMES = (
    # walk_part2, walk-segment-002, walk.chunk2, and the clips of one `record`.
    re.compile(r"(.+)[-_. ](?:part|piece|seg|segment|chunk|slice|split)[-_ ]?\d+", re.IGNORECASE),
    # Edge Impulse's walk.s2.
    re.compile(r"(.+)\.s\d+"),
    # A start and an end: walk_3.0_6.0, walk_3s-6s.
    re.compile(r"(.+)[-_]\d+(?:\.\d+s?|m?s)[-_]\d+(?:\.\d+s?|m?s)"),
    # Clips of `listen` and `record` that give only the time of saving: an hour is one recording.
    re.compile(r"((?:heard|recorded)-\d{8}-\d\d)\d{4}-\d+(?:-[0-9a-f]{8})?"),
)


@dataclass(frozen=True, slots=True)
class Clip:
    """A file, or a span of one. Audio that has several labels is one clip for each."""

    path: Path
    label: str
    domain: str
    split: Split
    start: float | None = None  # seconds; None for a whole file
    end: float | None = None
    others: tuple[str, ...] = ()  # further classes that can be heard in it
    absent: tuple[str, ...] = ()  # if any, it is `background` for these classes alone

    @property
    def span(self) -> tuple[float, float]:
        return self.start or 0.0, math.inf if self.end is None else self.end


@dataclass(frozen=True)
class Dataset:
    clips: list[Clip]
    unnamed: bool = False  # neither the layout nor the user named the one domain

    @cached_property
    def domains(self) -> list[str]:
        return sorted({clip.domain for clip in self.clips}, key=natural_key)

    @cached_property
    def has_test_split(self) -> bool:
        return any(clip.split == "test" for clip in self.clips)

    def select(self, domain: str | None = None, split: Split | None = None) -> list[Clip]:
        return [c for c in self.clips if domain in (None, c.domain) and split in (None, c.split)]


def source_of(clip: Clip) -> str:
    """A key shared by clips cut from one recording, which must be held out together."""
    for pattern in (*_PUBLIC_NAMES, *_PIECE_NAMES):
        if match := pattern.fullmatch(clip.path.stem):
            return match[1] if pattern in _PUBLIC_NAMES else f"{clip.path.parent}/{match[1]}"
    return str(clip.path)
