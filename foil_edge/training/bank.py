"""Log-mels to train on, and the crops of them that hold the sound."""

import copy
import tempfile
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from foil_edge.audio.frontend import BANDS, SILENCE_DB, Floats, level_db

BACKGROUND_LABEL = -1  # indexes a network's last output, however many classes there are

_STRIDE_FRAMES = 8  # how finely the sound is located
_OVERHANG = 0.25  # the share of crops that may reach past an end, as when a sound has just begun
_NO_SIGNAL_DB = float(level_db(np.full(BANDS, SILENCE_DB, np.float32))) + 1


@dataclass(frozen=True)
class Entry:
    label: int
    start: int
    length: int
    anchors: NDArray[np.int32]  # frames at which the sound is present
    loops: bool  # a synthesized crop stands for a longer sound, so it repeats and is never padded


def _anchors(levels: Floats) -> NDArray[np.int32]:
    """The frames nearer to the clip's peak than to its floor, in decibels."""
    peak = levels.max()
    floor = np.percentile(levels[levels >= min(peak, _NO_SIGNAL_DB)], 10)
    loud = np.flatnonzero(levels >= peak - np.clip((peak - floor) / 2, 12, 30))
    return loud[np.unique(loud // _STRIDE_FRAMES, return_index=True)[1]].astype(np.int32)


def places_in_class(labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each label, how many like it come before."""
    order = np.argsort(labels, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return places


class Bank:
    """Holds its frames in a nameless file: they need not fit in memory, and nothing outlives us."""

    def __init__(self, scratch: Path | None = None) -> None:
        self.entries: list[Entry] = []
        self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._frames = 0
        self._owner: Bank | None = None
        # Closing the buffer would flush it, which fails a second time on a full disk.
        weakref.finalize(self, self._file.raw.close)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def labels(self) -> NDArray[np.int64]:
        return np.array([entry.label for entry in self.entries], np.int64)

    def add(self, pieces: Iterable[Floats], label: int, loops: bool = False) -> None:
        """Append one clip, given as consecutive (frames, bands) pieces."""
        levels = []
        self._file.seek(self._frames * BANDS * 2)
        for piece in pieces:
            self._file.write(piece.astype(np.float16).tobytes())
            levels.append(level_db(piece))
        level = np.concatenate(levels)
        anchors = _anchors(np.zeros_like(level) if label == BACKGROUND_LABEL else level)
        self.entries.append(Entry(label, self._frames, len(level), anchors, loops))
        self._frames += len(level)

    def subset(self, indices: Iterable[int]) -> "Bank":
        """Some of the clips, to read only."""
        part = copy.copy(self)
        part.entries, part._owner = [self.entries[index] for index in indices], self
        return part

    def windows_in(self, window_frames: int) -> NDArray[np.float64]:
        """How many windows of sound each clip is worth; at least one."""
        sound_frames = np.array([len(entry.anchors) * _STRIDE_FRAMES for entry in self.entries])
        return np.maximum(1, sound_frames // window_frames).astype(np.float64)

    def crop(self, index: int, frames: int, rng: Generator, speed: float = 1.0) -> Floats:
        """A random crop that holds some of the sound: (frames, bands)."""
        entry, span = self.entries[index], round(frames * speed)
        margin = min(_STRIDE_FRAMES, span // 4)
        start = int(rng.choice(entry.anchors) - rng.integers(margin, span - margin))
        if entry.length < span or rng.random() > _OVERHANG:
            start = sorted((0, start, entry.length - span))[1]
        return self._read(entry, start + (np.arange(frames) * speed).astype(np.int64))

    def window(self, index: int, frames: int, rng: Generator) -> Floats:
        """A window of the sound as `classify` would see it: a short clip is padded at its end."""
        entry = self.entries[index]
        start = np.clip(rng.choice(entry.anchors) - frames // 2, 0, max(0, entry.length - frames))
        return self._read(entry, start + np.arange(frames))

    def excerpt(self, index: int, frames: int, rng: Generator) -> Floats:
        """A window without the silence at its ends: (at most `frames`, bands)."""
        window = self.window(index, frames, rng)
        levels = level_db(window)
        heard = np.flatnonzero(levels > max(levels.max() - 60, _NO_SIGNAL_DB))
        return window[heard[0] : heard[-1] + 1] if len(heard) >= _STRIDE_FRAMES else window

    def in_turn(self, frames: int, rng: Generator) -> NDArray[np.int64]:
        """Each clip once for each window of sound in it, taking the classes in turn."""
        units = rng.permutation(
            np.repeat(np.arange(len(self)), self.windows_in(frames).astype(int))
        )
        return units[np.argsort(places_in_class(self.labels[units]), kind="stable")]

    def _read(self, entry: Entry, at: NDArray[np.int64]) -> Floats:
        if entry.loops:
            at = at % entry.length
        inside = (at >= 0) & (at < entry.length)
        first, last = int(at[inside].min()), int(at[inside].max())
        self._file.seek((entry.start + first) * BANDS * 2)
        stored = np.frombuffer(self._file.read((last + 1 - first) * BANDS * 2), np.float16)
        crop = np.full((len(at), BANDS), SILENCE_DB, np.float32)
        crop[inside] = stored.reshape(-1, BANDS)[at[inside] - first]
        return crop
