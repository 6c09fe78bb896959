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

from foil_edge.audio.frontend import Floats, FrontEnd, level_db

BACKGROUND_LABEL = -1  # indexes a network's last output, however many classes there are

_STRIDE_FRAMES = 8  # how finely the sound is located
_OVERHANG = 0.25  # the share of crops that may reach past an end, as when a sound has just begun


@dataclass(frozen=True)
class CachedClip:
    label: int
    start: int
    length: int
    sound_frames: NDArray[np.int32]  # those at which the sound is present
    loops: bool  # a synthesized crop stands for a longer sound, so it repeats and is never padded
    others: tuple[int, ...] = ()  # further classes that can be heard in it
    absent: tuple[int, ...] = ()  # if any, it is background for these classes alone


def places_in_class(labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each label, how many like it come before."""
    order = np.argsort(labels, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return places


class MelCache:
    """Holds its frames in a nameless file: they need not fit in memory, and nothing outlives us."""

    def __init__(self, front_end: FrontEnd, scratch: Path | None = None) -> None:
        self.front_end, self.clips = front_end, list[CachedClip]()
        self._no_signal_db = float(level_db(front_end.silence(1))[0]) + 1
        self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._frames, self._frame_bytes = 0, 2 * front_end.bands
        self._owner: MelCache | None = None
        # Closing the buffer would flush it, which fails a second time on a full disk.
        weakref.finalize(self, self._file.raw.close)

    def __len__(self) -> int:
        return len(self.clips)

    @property
    def labels(self) -> NDArray[np.int64]:
        return np.array([clip.label for clip in self.clips], np.int64)

    @property
    def background(self) -> "MelCache":
        """The clips that hold none of the classes."""
        marked = np.flatnonzero(self.labels == BACKGROUND_LABEL).tolist()
        return self.subset(index for index in marked if not self.clips[index].absent)

    @property
    def hard_negatives(self) -> "MelCache":
        """The clips of which we only know that they are not of certain classes."""
        return self.subset(index for index, clip in enumerate(self.clips) if clip.absent)

    @property
    def sounds(self) -> "MelCache":
        return self.subset(np.flatnonzero(self.labels != BACKGROUND_LABEL))

    def _sound_frames(self, levels: Floats) -> NDArray[np.int32]:
        """The frames nearer to the clip's peak than to its floor, in decibels."""
        peak = levels.max()
        floor = np.percentile(levels[levels >= min(peak, self._no_signal_db)], 10)
        loud = np.flatnonzero(levels >= peak - np.clip((peak - floor) / 2, 12, 30))
        return loud[np.unique(loud // _STRIDE_FRAMES, return_index=True)[1]].astype(np.int32)

    def add(self, pieces: Iterable[Floats], label: int, loops: bool = False) -> None:
        """Append one clip, given as consecutive (frames, bands) pieces."""
        levels = []
        self._file.seek(self._frames * self._frame_bytes)
        for piece in pieces:
            self._file.write(piece.astype(np.float16).tobytes())
            levels.append(level_db(piece))
        level = np.concatenate(levels)
        loud = self._sound_frames(np.zeros_like(level) if label == BACKGROUND_LABEL else level)
        self.clips.append(CachedClip(label, self._frames, len(level), loud, loops))
        self._frames += len(level)

    def subset(self, indices: Iterable[int]) -> "MelCache":
        """Some of the clips, to read only."""
        part = copy.copy(self)
        part.clips, part._owner = [self.clips[index] for index in indices], self
        return part

    def without(self, indices: Iterable[int]) -> "MelCache":
        return self.subset(sorted(set(range(len(self))) - set(indices)))

    def windows_in(self, window_frames: int) -> NDArray[np.float64]:
        """How many windows of sound each clip is worth; at least one."""
        frames = np.array([len(clip.sound_frames) * _STRIDE_FRAMES for clip in self.clips])
        return np.maximum(1, frames // window_frames).astype(np.float64)

    def crop(self, index: int, frames: int, rng: Generator, speed: float = 1.0) -> Floats:
        """A random crop that holds some of the sound: (frames, bands)."""
        clip, span = self.clips[index], round(frames * speed)
        margin = min(_STRIDE_FRAMES, span // 4)
        start = int(rng.choice(clip.sound_frames) - rng.integers(margin, span - margin))
        if clip.length < span or rng.random() > _OVERHANG:
            start = sorted((0, start, clip.length - span))[1]
        return self.read(clip, start + (np.arange(frames) * speed).astype(np.int64))

    def window(self, index: int, frames: int, rng: Generator) -> Floats:
        """A window of the sound as `classify` would see it: a short clip is padded at its end."""
        clip = self.clips[index]
        centre = rng.choice(clip.sound_frames)
        start = np.clip(centre - frames // 2, 0, max(0, clip.length - frames))
        return self.read(clip, start + np.arange(frames))

    def excerpt(self, index: int, frames: int, rng: Generator) -> Floats:
        """A window without the silence at its ends: (at most `frames`, bands)."""
        window = self.window(index, frames, rng)
        levels = level_db(window)
        heard = np.flatnonzero(levels > max(levels.max() - 60, self._no_signal_db))
        return window[heard[0] : heard[-1] + 1] if len(heard) >= _STRIDE_FRAMES else window

    def round_robin(self, frames: int, rng: Generator) -> NDArray[np.int64]:
        """Each clip once for each window of sound in it, taking the classes in turn."""
        units = rng.permutation(
            np.repeat(np.arange(len(self)), self.windows_in(frames).astype(int))
        )
        return units[np.argsort(places_in_class(self.labels[units]), kind="stable")]

    def read(self, clip: CachedClip, at: NDArray[np.int64]) -> Floats:
        """These frames of a clip, with silence for those outside it: (frames, bands)."""
        if clip.loops:
            at = at % clip.length
        inside = (at >= 0) & (at < clip.length)
        first, last = int(at[inside].min()), int(at[inside].max())
        self._file.seek((clip.start + first) * self._frame_bytes)
        stored = np.frombuffer(self._file.read((last + 1 - first) * self._frame_bytes), np.float16)
        crop = self.front_end.silence(len(at))
        crop[inside] = stored.reshape(-1, self.front_end.bands)[at[inside] - first]
        return crop
