"""Spans of a long recording, cut as it is decoded."""

import math
from collections import deque
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path

from foil_edge.audio.decode import read_blocks
from foil_edge.audio.frontend import RATE, Floats
from foil_edge.errors import FoilError

Span = tuple[float, float]  # seconds. An end of infinity is that of the file.

_MOST_HELD_S = 120.0


def duration_s(path: Path) -> float:
    """By decoding it all, since a header may be wrong."""
    return sum(map(len, read_blocks(path))) / RATE


def late_time(start_s: float, end_s: float, duration_s: float) -> str | None:
    """What is wrong with a span that this recording cannot hold. An end may overshoot a little."""
    if start_s < duration_s and (end_s <= 2 * duration_s + 10 or end_s == math.inf):
        return None
    if end_s <= 2 * duration_s + 10:
        cause = "is the table for a longer recording?"
    else:
        cause = "are the times seconds, and not milliseconds or samples?"
    return f"the recording lasts only {duration_s:.1f} s; {cause}"


class _Cursor:
    """Decodes forwards, and holds only the blocks that a later span needs."""

    def __init__(self, path: Path, channel: int | None) -> None:
        self._path, self._blocks, self._decoded = path, read_blocks(path, channel), 0
        self._held: deque[tuple[int, Floats]] = deque()  # each with its first sample's number
        self._fault: FoilError | None = None

    def _rest(self, keep_from: float) -> Iterator[tuple[int, Floats]]:
        held = list(self._held)
        self._held = deque(each for each in held if each[0] + len(each[1]) > keep_from)
        yield from held
        if self._fault:
            raise self._fault
        try:
            for block in self._blocks:
                at, self._decoded = self._decoded, self._decoded + len(block)
                if self._decoded > keep_from:
                    self._held.append((at, block))
                yield at, block
        except FoilError as fault:
            self._fault = fault
            raise

    def cut(self, span: Span, next_start_s: float) -> Iterator[Floats]:
        first = round(span[0] * RATE)
        last = max(first + 1, round(min(span[1] * RATE, 2**62)))
        for at, block in self._rest(next_start_s * RATE - 1):
            if len(piece := block[max(0, first - at) : max(0, last - at)]):
                yield piece
            if at + len(block) >= last:
                return
        if cause := late_time(first / RATE, span[1], self._decoded / RATE):
            raise FoilError(f"{self._path} has no span from {span[0]:g} to {span[1]:g} s: {cause}")


def read_spans(
    path: Path, spans: Collection[Span], channel: int | None = None
) -> Iterator[tuple[Span, Iterator[Floats]]]:
    """Each span with its blocks, which must be read before the next span's.

    The file is decoded once. Only a span that overlaps the next by minutes waits for another pass,
    so that its audio need not be held.
    """
    waiting = sorted(set(spans))
    while waiting:
        later = {a for a, b in pairwise(waiting) if a[1] - b[0] > _MOST_HELD_S}
        cursor, now = _Cursor(path, channel), [span for span in waiting if span not in later]
        for span, following in pairwise([*now, (math.inf, math.inf)]):
            yield span, cursor.cut(span, following[0])
        waiting = sorted(later)
