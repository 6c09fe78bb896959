"""Generated background: the hiss, rumble and hum of rooms and machines, as mel power."""

from functools import cache

import numpy as np
from numpy.random import Generator

from foil_edge.audio.frontend import BANDS, RATE, Floats, log_mel, power

_POSITIONS = np.linspace(0, 1, BANDS, dtype=np.float32)


def smooth_curve(rng: Generator, length: int, knots: int, spread_db: float) -> Floats:
    """Straight lines through `knots` random levels: (length,), in decibels."""
    levels = rng.normal(0, spread_db, knots)
    return np.interp(np.linspace(0, knots - 1, length), range(knots), levels).astype(np.float32)


@cache
def _hiss() -> Floats:
    """White noise through the real front end, for how each band fluctuates: (frames, bands)."""
    mel = power(log_mel(np.random.default_rng(0).standard_normal(20 * RATE, np.float32)))
    return mel / mel.mean(axis=0)


@cache
def _hums() -> Floats:
    """Steady tones with overtones, from mains hum to a whine: (hums, frames, bands)."""
    rng, time_s, hums = np.random.default_rng(0), np.arange(RATE // 2) / RATE, []
    for hz in np.geomspace(45, 9000, 48).round():
        overtones = np.arange(1, rng.integers(1, min(24, 14_000 // hz) + 1) + 1)[:, None]
        weights = rng.random(overtones.shape) / overtones ** rng.uniform(0, 1.5)
        wave = (weights * np.sin((2 * np.pi * hz * overtones * time_s).astype(np.float32))).sum(0)
        mel = power(log_mel(wave)[3:-3])
        hums.append(mel / mel.sum(axis=1).mean())
    return np.stack(hums)


def _stretch(mel: Floats, frames: int, rng: Generator) -> Floats:
    return mel.take(rng.integers(len(mel)) + np.arange(frames), axis=0, mode="wrap")


def hiss(frames: int, rng: Generator) -> Floats:
    """Noise with a mean power of one in every band: (frames, bands)."""
    return _stretch(_hiss(), frames, rng)


def noise(frames: int, rng: Generator) -> Floats:
    """A steady background whose frames have a total power of about one: (frames, bands)."""
    colour = power(
        smooth_curve(rng, BANDS, int(rng.integers(3, 12)), 5) - rng.uniform(-5, 50) * _POSITIONS
    )
    mel = hiss(frames, rng) * (colour / colour.sum())
    if rng.random() < 0.35:
        share = 1 / (1 + 10 ** rng.uniform(-3, 1.5))
        mel = mel * (1 - share) + _stretch(rng.choice(_hums()), frames, rng) * share
    drift = smooth_curve(rng, frames, 2 + frames // 64, rng.uniform(0, 1.2))
    return (mel * power(drift)[:, None]).astype(np.float32, copy=False)
