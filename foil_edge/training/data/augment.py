"""Other rooms and microphones, simulated on mel power. Replayed examples have no waveform."""

from typing import Literal

import numpy as np
from numpy.random import Generator

from foil_edge.audio.frontend import Floats, FrontEnd, db_to_power
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.noise import frame_power, hiss, noise, smooth_curve

Strength = Literal["light", "strong"]


def shift_pitch(frames: Floats, share: float) -> Floats:
    """By a share of all the bands."""
    bands = frames.shape[1]
    at = np.clip(np.arange(bands) + share * bands, 0, bands - 1)
    low = np.minimum(at.astype(np.intp), bands - 2)
    upper = (at - low).astype(np.float32)
    return frames[:, low] * (1 - upper) + frames[:, low + 1] * upper


class Augmenter:
    """Draws examples. `light` only adds a noise floor, so that padded clips work live."""

    def __init__(
        self, front_end: FrontEnd, strength: Strength = "strong", recorded: MelCache | None = None
    ) -> None:
        """`recorded` may hold the user's background, which then joins the generated kind."""
        self.front_end, self.strong = front_end, strength == "strong"
        self._recorded = recorded.background if recorded else None
        self._heights = np.linspace(0, 1, front_end.bands, endpoint=False, dtype=np.float32)

    def sound(
        self, clips: MelCache, index: int, frames: int, rng: Generator, onset: int = 0
    ) -> Floats:
        """A crop of a clip from frame `onset` on, as if recorded elsewhere: (frames, bands)."""
        front_end, mild = self.front_end, not self.strong or rng.random() < 0.1
        crop = clips.crop(index, frames - onset, rng, 1 if mild else 1.2 ** rng.uniform(-1, 1))
        if not mild:
            crop = shift_pitch(crop, rng.uniform(-0.024, 0.024))
        mel = front_end.to_power(np.concatenate([front_end.silence(onset), crop]))
        if mild:
            return front_end.to_decibels(self._add_noise(mel, 25, rng))
        if rng.random() < 0.4:
            mel = self.reverberate(mel, rng)
        response = self.microphone(rng) * np.float32(10 ** rng.uniform(-2, 1.2))
        if rng.random() < 0.5:
            return front_end.to_decibels(self._add_noise(mel, 10, rng) * response)
        return front_end.to_decibels(self._add_noise(mel * response, 10, rng))

    def background(self, frames: int, rng: Generator) -> Floats:
        """Generated background at any level, or digital silence, or one next to the other."""
        level = np.float32(10 ** (rng.triangular(-65, -20, 30) / 10))
        mel = noise(self.front_end, frames, rng) * level
        if rng.random() < 0.5:
            mel *= self.microphone(rng)
        if rng.random() < 0.25:
            cut = int(np.clip(rng.uniform(-0.2, 1.2), 0, 1) * frames)
            part = slice(cut) if rng.random() < 0.6 else slice(cut, None)
            mel[part] *= rng.choice([0, 10 ** rng.uniform(-4, -1)])
        return self.front_end.to_decibels(mel)

    def quiet_room(self, frames: int, rng: Generator) -> Floats:
        """Faint background, with the ticks, bumps and rustles that a real room has."""
        mel, ticks = noise(self.front_end, frames, rng), np.zeros((frames, 1), np.float32)
        rise, fall = 2 ** rng.uniform(-2, 2), 2 ** rng.uniform(-2, 3)
        for _ in range(int(2 ** rng.uniform(0, 4.5))):
            since = np.arange(frames)[:, None] - rng.integers(frames)
            ticks += np.exp(-np.maximum(-since / rise, since / fall)) * 10 ** rng.uniform(-2, 0)
        mel += noise(self.front_end, frames, rng) * ticks * np.float32(10 ** rng.uniform(0, 3))
        if rng.random() < 0.5:
            mel *= self.microphone(rng)
        # Only loudness tells these from a class such as knocking, so even the peak stays faint.
        peak = 10 ** (rng.uniform(-35, -5) / 10)
        return self.front_end.to_decibels(mel * np.float32(peak / self._peak(mel)))

    def _peak(self, mel: Floats) -> np.float32:
        """The power of the loudest frame."""
        return frame_power(self.front_end, mel).max()

    def reverberate(self, mel: Floats, rng: Generator) -> Floats:
        """Add a tail that dies by 60 dB in up to 2.5 s, sooner in the high bands."""
        decay_s = rng.uniform(0.2, 2.5) * (1 - rng.uniform(0, 0.6) * self._heights)
        loss_db = (60 / (decay_s * self.front_end.frames_per_s)).astype(np.float32)  # a frame
        tail, lag = mel * (1 - db_to_power(-loss_db)), 1
        while lag < len(mel):  # a running sum that leaks, by doubling
            tail[lag:] += tail[:-lag] * db_to_power(np.maximum(-loss_db * lag, -120))
            lag *= 2
        # A real tail is not smooth: it fluctuates like noise, and has the room's resonances.
        resonances = db_to_power(rng.normal(0, 1.5, len(self._heights)).astype(np.float32))
        tail *= hiss(self.front_end, len(mel), rng) * resonances
        wet = np.float32(min(1, rng.uniform(0.1, 1.2)))
        return mel * (1 - wet) + tail * wet

    def microphone(self, rng: Generator) -> Floats:
        """An uneven response, which may also lack the lows or the highs, as a telephone does."""
        heights = self._heights
        curve_db = smooth_curve(rng, len(heights), int(rng.integers(2, 10)), rng.uniform(0, 8))
        if rng.random() < 0.4:
            curve_db -= np.clip((rng.uniform(0, 0.16) - heights) * rng.uniform(64, 384), 0, 50)
        if rng.random() < 0.4:
            slope_db = 2 ** rng.uniform(5.5, 10.5)
            curve_db -= np.clip((heights - rng.uniform(0.56, 0.97)) * slope_db, 0, 90)
        return db_to_power(curve_db)

    def _add_noise(self, mel: Floats, least_snr_db: float, rng: Generator) -> Floats:
        """The ratio is that of the loudest frame, so that a short sound is never drowned."""
        if rng.random() < 0.25:
            return mel
        if self._recorded and rng.random() < 0.5:
            index = int(rng.integers(len(self._recorded)))
            floor = db_to_power(self._recorded.crop(index, len(mel), rng))
            floor /= self._peak(floor)
        else:
            floor = noise(self.front_end, len(mel), rng)
        snr = 10 ** (rng.uniform(least_snr_db, least_snr_db + 45) / 10)
        return mel + floor * np.float32(self._peak(mel) / snr)
