"""Windows as a listener meets them: sounds over each other, at many levels and onsets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from foil_edge.audio.frontend import Floats, FrontEnd, level_db
from foil_edge.training.data.augment import Augmenter, shift_pitch
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.noise import frame_power, noise

# Levels are those of `frame_power`, in decibels: 0 is about -33 dBFS.
PEAK_DB = (-12, 26)
COVER_DB = (-15, 9)  # the peak of other sound, against the peak of a clip
SECOND_DB = (-8, 8)  # likewise for a second clip
ROOM_DB = (-55, -22)  # and for the noise floor
LOUD_DB, AUDIBLE_DB = 10, 15  # under a sound's peak
COVERED_SHARE, PAIRED_SHARE = 0.45, 0.3
ONSET_SHARE, ENDED_SHARE = 0.45, 0.2
ONSET_FRAMES = (55, 170)  # less of a sound is too much like any other
# Recordings often lack the highs, which must not be what tells them from replay.
CUTOFFS_HZ = (4000, 7000, 7600, 7600, 7600, 11_000, np.inf, np.inf, np.inf, np.inf)

_NO_POWER = np.float32(1e-12)


class Sound(NamedTuple):
    clip: int  # its index in the cache
    label: int
    age_s: float  # from its last audible frame to the end of the window


class Mixture(NamedTuple):
    log_mels: Floats  # (frames, bands)
    sounds: tuple[Sound, ...] = ()  # of the classes, two at most
    replayed: tuple[int, ...] = ()  # the labels of the replay in it, two at most, the main first


def _gain(rng: Generator, range_db: tuple[float, float]) -> float:
    return 10 ** (rng.uniform(*range_db) / 10)


class Mixer:
    """Draws mixtures. All of its arithmetic is on mel power, as replay has no waveform."""

    def __init__(self, front_end: FrontEnd, frames: int, rng: Generator) -> None:
        self._front_end, self._frames, self._rng = front_end, frames, rng
        self._augmenter = Augmenter(front_end)
        self._loud: dict[int, NDArray[np.int32]] = {}  # by a clip's start in its cache
        self._times_s = np.arange(frames, dtype=np.float32) / front_end.frames_per_s

    def positives(self, clips: MelCache, covers: list[MelCache], count: int) -> Iterator[Mixture]:
        """Windows of the clips, with as many for each class. `covers` hold none of the classes."""
        rng, labels = self._rng, clips.labels
        members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        for number in range(count):
            turn, at = divmod(number, len(members))
            mel, sound = self._sound(clips, members[at][turn % len(members[at])])
            sounds, replayed, kind = [sound], list[int](), rng.random()
            if kind < PAIRED_SHARE and len(members) > 1:
                other = members[(at + rng.integers(1, len(members))) % len(members)]
                second, sound = self._sound(clips, rng.choice(other))
                mel += second * _gain(rng, SECOND_DB)
                sounds.append(sound)
            elif kind > 1 - COVERED_SHARE and covers:
                cover, label = self._other(covers[rng.integers(len(covers))])
                mel += cover * _gain(rng, COVER_DB)
                replayed.append(label)
            yield Mixture(self._in_room(mel), tuple(sounds), tuple(replayed))

    def negatives(self, others: MelCache, count: int) -> Iterator[Mixture]:
        """Windows of replay or of background clips, alone and in pairs."""
        for number in range(count):
            mel, label = self._other(others, number % len(others))
            replayed = [label]
            if self._rng.random() < PAIRED_SHARE:
                second, label = self._other(others)
                mel += second * _gain(self._rng, (-20, 0))
                replayed.append(label)
            yield Mixture(self._in_room(mel), replayed=tuple(replayed))

    def generated(self, count: int) -> Iterator[Mixture]:
        """Silence, hum and quiet rooms."""
        for number in range(count):
            make = self._augmenter.quiet_room if number % 3 == 0 else self._augmenter.background
            yield Mixture(make(self._frames, self._rng))

    def _sound(self, clips: MelCache, index: int) -> tuple[Floats, Sound]:
        """A clip that has just begun, is going on, or has ended. Its peak is one.

        It keeps its pitch and colour. Varying them would let in sounds that only resemble it.
        """
        rng, frames, clip = self._rng, self._frames, clips.clips[index]
        kind, speed = rng.random(), 1.05 ** rng.uniform(-1, 1)
        first, last = 0, frames  # the part of the window that the clip fills
        if kind < ONSET_SHARE:
            first = max(0, frames - int(rng.integers(*ONSET_FRAMES)))
        elif kind > 1 - ENDED_SHARE:
            last = int(rng.integers(frames // 8, frames // 2))
        # One of the clip's loud frames falls within that part, and early in it for an onset.
        loud = self._loud_frames(clips, index)
        anchor = loud[0] if first and rng.random() < 0.5 else rng.choice(loud)
        before = rng.integers(12) if first else rng.integers(max(1, last - 12))
        at = anchor + ((np.arange(last - first) - before) * speed).astype(np.int64)
        mel = np.zeros((frames, self._front_end.bands), np.float32)
        mel[first:last] = self._front_end.to_power(clips.read(clip, at))
        if last < frames:  # no real sound stops dead
            fade = np.exp(-self._times_s[: frames - last, None] / rng.uniform(0.01, 0.05))
            mel[last:] = mel[last - 1] * fade
        power = frame_power(self._front_end, mel)
        newest = np.flatnonzero(power >= power.max() * 10 ** (-AUDIBLE_DB / 10))[-1]
        mel /= power.max() + _NO_POWER
        return mel, Sound(int(index), clip.label, float(self._times_s[-1 - newest]))

    def _loud_frames(self, clips: MelCache, index: int) -> NDArray[np.int32]:
        """The frames of the sound itself, without its tail."""
        clip = clips.clips[index]
        if clip.start not in self._loud:
            levels = level_db(clips.read(clip, clip.sound_frames.astype(np.int64)))
            self._loud[clip.start] = clip.sound_frames[levels >= levels.max() - LOUD_DB]
        return self._loud[clip.start]

    def _other(self, others: MelCache, index: int | None = None) -> tuple[Floats, int]:
        """Sound of none of the classes, with a peak of one, and its label."""
        rng = self._rng
        index = int(rng.integers(len(others))) if index is None else index
        crop = others.crop(index, self._frames, rng, 1.15 ** rng.uniform(-1, 1))
        mel = self._front_end.to_power(crop)
        if rng.random() < 0.5:
            mel = shift_pitch(mel, rng.uniform(-0.02, 0.02)) * self._augmenter.microphone(rng)
        mel[:, self._front_end.band_centres_hz.searchsorted(rng.choice(CUTOFFS_HZ)) :] = 0
        if rng.random() < 0.5:
            mel *= self._envelope()[:, None]
        # Replay may have lows that the network barely hears, and that would rule `frame_power`.
        return mel / (mel.sum(axis=1).max() + _NO_POWER), others.clips[index].label

    def _envelope(self) -> Floats:
        """Replay fills its window, but real sounds begin, end and repeat: (frames,)."""
        rng, times_s = self._rng, self._times_s
        since_s = times_s - np.float32(rng.uniform(0, 0.9 * times_s[-1]))
        begun = since_s >= 0
        if rng.random() < 0.3:
            since_s %= 2 ** rng.uniform(-2.5, 0)
        held_s, decay_s = 2 ** rng.uniform(-6, 1.5), 2 ** rng.uniform(-6, -2.5)
        return np.where(begun, np.exp(-np.clip((since_s - held_s) / decay_s, 0, 30)), 0)

    def _in_room(self, mel: Floats) -> Floats:
        """Power with a peak of about one, to log-mels at a real level over a noise floor."""
        rng = self._rng
        if rng.random() < 0.9:
            mel += noise(self._front_end, self._frames, rng) * _gain(rng, ROOM_DB)
        return self._front_end.to_decibels(mel * _gain(rng, PEAK_DB))
