"""What the labels of one recording mean for each other, and for the audio between them."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path

from foil_edge.data.dataset import BACKGROUND, Clip
from foil_edge.errors import FoilError

MARGIN_S = 0.25  # labels are never exact, so background keeps this far from them
SHORTEST_BACKGROUND_S, LONGEST_BACKGROUND_S = 1.0, 10.0


class _Spans:
    def __init__(self, clips: Iterable[Clip]) -> None:
        spans = sorted(clip.span for clip in clips)
        self._starts = [start for start, _ in spans]
        self._last_ends = list(accumulate((end for _, end in spans), max))

    def overlap(self, clip: Clip) -> bool:
        before = bisect_left(self._starts, clip.span[1])
        return before > 0 and self._last_ends[before - 1] > clip.span[0]

    def gaps(self, start: float, end: float) -> Iterator[tuple[float, float]]:
        """What is left from `start` to `end`, in pieces of a clip's length."""
        for at in range(bisect_left(self._last_ends, start - MARGIN_S), len(self._starts) + 1):
            last = min(end, self._starts[at] - MARGIN_S) if at < len(self._starts) else end
            if last - start >= SHORTEST_BACKGROUND_S:
                count = math.ceil((last - start) / LONGEST_BACKGROUND_S)
                cuts = (round(start + (last - start) * n / count, 3) for n in range(count + 1))
                yield from pairwise(cuts)
            if last == end:
                return
            start = max(start, self._last_ends[at] + MARGIN_S)


def by_recording(clips: Iterable[Clip]) -> dict[Path, list[Clip]]:
    files = defaultdict(list)
    for clip in clips:
        files[clip.path].append(clip)
    return files


def with_overlaps(clips: Sequence[Clip]) -> Iterator[Clip]:
    """One recording's clips, each with the other classes in it. Background gives way to a class."""
    if len(clips) == 1:
        yield clips[0]
        return
    by_class = defaultdict(list)
    for clip in clips:
        if clip.label != BACKGROUND:
            by_class[clip.label].append(clip)
    classes = {label: _Spans(own) for label, own in by_class.items()}
    sounds = _Spans(clip for own in by_class.values() for clip in own)
    tests = _Spans(clip for clip in clips if clip.split == "test")
    for clip in clips:
        if clip.split != "test" and tests.overlap(clip):
            raise FoilError(f"{clip.path} is in both train and test; keep it in one")
        others = tuple(x for x, spans in classes.items() if x != clip.label and spans.overlap(clip))
        if clip.label != BACKGROUND or clip.absent or not others:
            yield replace(clip, others=others)
        elif clip.start is None:
            raise FoilError(f"{clip.path} is labelled both {others[0]!r} and {BACKGROUND!r}")
        else:
            yield from (replace(clip, start=a, end=b) for a, b in sounds.gaps(*clip.span))


def between_spans(clips: Sequence[Clip], duration_s: float) -> list[Clip]:
    """As background, what one recording's clips leave unlabelled. It is in the split before it."""
    ordered = sorted(clips, key=lambda clip: clip.span)
    starts, gaps = [clip.span[0] for clip in ordered], []
    for start, end in _Spans(clips).gaps(0, duration_s):
        before = ordered[max(0, bisect_left(starts, start) - 1)]
        gaps.append(Clip(before.path, BACKGROUND, before.domain, before.split, start, end))
    return gaps
