"""From a dataset's clips to what training reads. Every file is decoded before the long work."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from foil_edge.audio.decode import read_blocks
from foil_edge.audio.frontend import FrontEnd
from foil_edge.console import progress
from foil_edge.data.dataset import BACKGROUND, Clip, source_of
from foil_edge.data.labels import MAX_CLASSES, match_name, natural_key
from foil_edge.errors import FoilError
from foil_edge.training.data.mel_cache import BACKGROUND_LABEL, MelCache

LEAST_SOURCES = 10  # a class with fewer recordings needs them all
VALIDATION_SHARE = 0.2
MOST_VALIDATION_SOURCES = 50  # recordings a class


def extend_classes(classes: Sequence[str], clips: Sequence[Clip]) -> list[str]:
    labels = {clip.label for clip in clips} - {BACKGROUND}
    added = sorted(
        (label for label in labels if match_name(label, classes) is None), key=natural_key
    )
    if len(classes) + len(added) > MAX_CLASSES:
        raise FoilError(f"A run can have at most {MAX_CLASSES:,} classes.")
    return [*classes, *added]


def read_clips(
    groups: Sequence[Sequence[Clip]],
    classes: Sequence[str],
    front_end: FrontEnd,
    scratch: Path | None,
) -> list[MelCache]:
    """A cache for each group of clips, labelled by index in `classes`."""
    indices = {BACKGROUND: BACKGROUND_LABEL}
    for label in {clip.label for clips in groups for clip in clips} - {BACKGROUND}:
        if (known := match_name(label, classes)) is None:
            raise FoilError(f"The label {label} is none of the classes: {', '.join(classes)}.")
        indices[label] = classes.index(known)
    caches, faults = [MelCache(front_end, scratch) for _ in groups], []
    work = [(cache, clip) for cache, clips in zip(caches, groups, strict=True) for clip in clips]
    for cache, clip in progress(work, "reading audio"):
        try:
            cache.add(front_end.log_mel_pieces(read_blocks(clip.path)), indices[clip.label])
        except FoilError as fault:
            faults.append(str(fault))
    if faults:
        raise FoilError(
            "\n  ".join(
                [f"{len(faults)} of the files cannot be used. Mend or remove them:", *faults]
            )
        )
    return caches


def validation_split(
    clips: Sequence[Clip], seed: int, share: float = VALIDATION_SHARE
) -> list[int]:
    """The clips to measure accuracy on. Those cut from one recording stay together."""
    sources: dict[str, set[str]] = defaultdict(set)
    for clip in clips:
        sources[clip.label].add(source_of(clip))
    held, rng = set[str](), np.random.default_rng(seed)
    for label, names in sources.items():
        if label != BACKGROUND and len(names) >= LEAST_SOURCES:
            count = min(round(share * len(names)), MOST_VALIDATION_SOURCES)
            held.update(rng.permutation(sorted(names))[:count].tolist())
    return [
        at for at, clip in enumerate(clips) if clip.label != BACKGROUND and source_of(clip) in held
    ]


def fingerprint(clips: Sequence[Clip]) -> str:
    """Changes when any clip or its file does."""
    digest = hashlib.sha256()
    for clip in clips:
        stat = clip.path.stat()
        digest.update(ascii((clip, stat.st_size, stat.st_mtime_ns)).encode())
    return digest.hexdigest()
