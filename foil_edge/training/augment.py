"""Other rooms and microphones, simulated on mel power. Replayed examples have no waveform."""

from typing import Literal

import numpy as np
from numpy.random import Generator

from foil_edge.audio.frontend import BANDS, FRAMES_PER_S, Floats, decibels, power
from foil_edge.training.background import hiss, noise, smooth_curve
from foil_edge.training.bank import BACKGROUND_LABEL, Bank

Strength = Literal["light", "strong"]

_BANDS = np.arange(BANDS, dtype=np.float32)


def _shift_pitch(frames: Floats, bands: float) -> Floats:
    at = np.clip(_BANDS + bands, 0, BANDS - 1)
    low = np.minimum(at.astype(np.intp), BANDS - 2)
    upper = (at - low).astype(np.float32)
    return frames[:, low] * (1 - upper) + frames[:, low + 1] * upper


def _reverberate(mel: Floats, rng: Generator) -> Floats:
    """Add a tail that dies by 60 dB in up to 2.5 s, sooner in the high bands."""
    decay_s = rng.uniform(0.2, 2.5) * (1 - rng.uniform(0, 0.6) * _BANDS / BANDS)
    loss_db = (60 / (decay_s * FRAMES_PER_S)).astype(np.float32)  # a frame
    tail, lag = mel * (1 - power(-loss_db)), 1
    while lag < len(mel):  # a running sum that leaks, by doubling
        tail[lag:] += tail[:-lag] * power(np.maximum(-loss_db * lag, -120))
        lag *= 2
    # A real tail is not smooth: it fluctuates like noise, and has the room's resonances.
    tail *= hiss(len(mel), rng) * power(rng.normal(0, 1.5, BANDS).astype(np.float32))
    wet = np.float32(min(1, rng.uniform(0.1, 1.2)))
    return mel * (1 - wet) + tail * wet


def _microphone_db(rng: Generator) -> Floats:
    """An uneven response, which may also lack the lows or the highs, as a telephone does."""
    curve = smooth_curve(rng, BANDS, int(rng.integers(2, 10)), rng.uniform(0, 8))
    if rng.random() < 0.4:
        curve -= np.clip((rng.uniform(0, 10) - _BANDS) * rng.uniform(1, 6), 0, 50)
    if rng.random() < 0.4:
        curve -= np.clip((_BANDS - rng.uniform(36, 62)) * 2 ** rng.uniform(-0.5, 4.5), 0, 90)
    return curve


class Augmenter:
    """Draws examples. `light` only adds a noise floor, so that padded clips work live."""

    def __init__(self, strength: Strength, recorded: Bank | None = None) -> None:
        """`recorded` may hold the user's background, which then joins the generated kind."""
        self.strong = strength == "strong"
        self._bank = recorded or Bank()
        self._recorded = np.flatnonzero(self._bank.labels == BACKGROUND_LABEL)

    def sound(self, bank: Bank, index: int, frames: int, rng: Generator, wait: int = 0) -> Floats:
        """A crop of one clip, as it might have been recorded elsewhere: (frames, bands).

        The clip comes in after `wait` frames.
        """
        mild, before = not self.strong or rng.random() < 0.1, np.zeros((wait, BANDS), np.float32)
        if mild:
            mel = np.concatenate([before, power(bank.crop(index, frames - wait, rng))])
            return decibels(self._add_noise(mel, 25, rng))
        crop = bank.crop(index, frames - wait, rng, speed=1.2 ** rng.uniform(-1, 1))
        mel = np.concatenate([before, power(_shift_pitch(crop, rng.uniform(-1.5, 1.5)))])
        mel[mel < 2e-10] = 0  # digital silence stays so under any gain
        if rng.random() < 0.4:
            mel = _reverberate(mel, rng)
        response = power(_microphone_db(rng) + np.float32(rng.uniform(-20, 12)))
        if rng.random() < 0.5:
            return decibels(self._add_noise(mel, 10, rng) * response)
        return decibels(self._add_noise(mel * response, 10, rng))

    def background(self, frames: int, rng: Generator) -> Floats:
        """Generated background at any level, or digital silence, or one next to the other."""
        mel = noise(frames, rng) * np.float32(10 ** (rng.triangular(-65, -20, 30) / 10))
        if rng.random() < 0.5:
            mel *= power(_microphone_db(rng))
        if rng.random() < 0.25:
            cut = int(np.clip(rng.uniform(-0.2, 1.2), 0, 1) * frames)
            part = slice(cut) if rng.random() < 0.6 else slice(cut, None)
            mel[part] *= rng.choice([0, 10 ** rng.uniform(-4, -1)])
        return decibels(mel)

    def quiet_room(self, frames: int, rng: Generator) -> Floats:
        """Faint background, with the ticks, bumps and rustles that a real room has."""
        mel, ticks = noise(frames, rng), np.zeros(frames, np.float32)
        rise, fall = 2 ** rng.uniform(-2, 2), 2 ** rng.uniform(-2, 3)
        for _ in range(int(2 ** rng.uniform(0, 4.5))):
            since = np.arange(frames) - rng.integers(frames)
            ticks += np.exp(-np.maximum(-since / rise, since / fall)) * 10 ** rng.uniform(-2, 0)
        mel += noise(frames, rng) * ticks[:, None] * np.float32(10 ** rng.uniform(0, 3))
        if rng.random() < 0.5:
            mel *= power(_microphone_db(rng))
        # Only loudness tells these from a class such as knocking, so even the peak stays faint.
        return decibels(mel * np.float32(10 ** (rng.uniform(-35, -5) / 10) / mel.sum(axis=1).max()))

    def _add_noise(self, mel: Floats, least_snr_db: float, rng: Generator) -> Floats:
        """The ratio is that of the loudest frame, so that a short sound is never drowned."""
        if rng.random() < 0.25:
            return mel
        if len(self._recorded) and rng.random() < 0.5:
            floor = power(self._bank.crop(rng.choice(self._recorded), len(mel), rng))
            floor /= floor.sum(axis=1).max()
        else:
            floor = noise(len(mel), rng)
        snr = 10 ** (rng.uniform(least_snr_db, least_snr_db + 45) / 10)
        return mel + floor * np.float32(mel.sum(axis=1).max() / snr)
