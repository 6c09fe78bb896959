"""From a dataset's clips to what training reads. Every file is decoded before the long work."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from foil_edge.audio.frontend import FrontEnd
from foil_edge.data.clip_audio import clip_audio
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
    for label in {x for clips in groups for clip in clips for x in (*clip.others, *clip.absent)}:
        if known := match_name(label, classes):
            indices[label] = classes.index(known)
        elif any(label in clip.absent for clips in groups for clip in clips):
            raise FoilError(f"Some clips are marked as not {label}, but there is no such class.")
    faults: dict[Path, str] = {}
    caches = [_cached(clips, indices, MelCache(front_end, scratch), faults) for clips in groups]
    if faults:
        heading = f"{len(faults)} of the files cannot be used. Mend or remove them:"
        raise FoilError("\n  ".join([heading, *faults.values()]))
    return caches


def _cached(
    clips: Sequence[Clip], indices: Mapping[str, int], cache: MelCache, faults: dict[Path, str]
) -> MelCache:
    """Fill `cache` in the order of `clips`. Clips of the same audio share their frames."""
    cached = {}
    for places, blocks in clip_audio(clips, "reading audio") if clips else ():
        first = clips[places[0]]
        try:
            label = max(indices[clips[place].label] for place in places)
            cache.add(cache.front_end.log_mel_pieces(blocks), label)
        except FoilError as fault:
            faults.setdefault(first.path, str(fault))
            continue
        for place in places:
            clip = clips[place]
            cached[place] = replace(
                cache.clips[-1],
                label=indices[clip.label],
                others=tuple(indices[name] for name in clip.others if name in indices),
                absent=tuple(indices[name] for name in clip.absent),
            )
    cache.clips = [cached[place] for place in sorted(cached)]
    return cache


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
