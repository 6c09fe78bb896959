"""Generated background: the hiss, rumble and hum of rooms and machines, as mel power."""

from functools import cache

import numpy as np
from numpy.random import Generator

from foil_edge.audio.frontend import PANNS, Floats, FrontEnd, db_to_power


def smooth_curve(rng: Generator, length: int, knots: int, spread_db: float) -> Floats:
    """Straight lines through `knots` random levels: (length,), in decibels."""
    levels = rng.normal(0, spread_db, knots)
    return np.interp(np.linspace(0, knots - 1, length), range(knots), levels).astype(np.float32)


@cache
def _white(front_end: FrontEnd) -> Floats:
    """White noise through the real front end: (frames, bands)."""
    white = np.random.default_rng(0).standard_normal(20 * front_end.sample_rate, np.float32)
    return db_to_power(front_end.log_mel(white))


@cache
def white_power(front_end: FrontEnd) -> Floats:
    """The mean power of white noise in each band: (bands,)."""
    return _white(front_end).mean(axis=0)


@cache
def _band_gains(front_end: FrontEnd) -> Floats:
    """Divided by these, the bands sum to the power that PANNs' front end reads: (bands,)."""
    if front_end == PANNS:
        return np.ones(front_end.bands, np.float32)
    return white_power(front_end) * front_end.bands / white_power(PANNS).sum()


def frame_power(front_end: FrontEnd, mel: Floats) -> Floats:
    """(frames, bands) -> (frames,), on one scale for all front ends: one is about -33 dBFS."""
    return (mel / _band_gains(front_end)).sum(axis=1)


@cache
def _hiss(front_end: FrontEnd) -> Floats:
    """How each band of noise fluctuates: (frames, bands)."""
    return _white(front_end) / white_power(front_end)


@cache
def _hums(front_end: FrontEnd) -> Floats:
    """Steady tones with overtones, from mains hum to a whine: (hums, frames, bands)."""
    rng, hums = np.random.default_rng(0), []
    time_s = np.arange(front_end.sample_rate // 2) / front_end.sample_rate
    for hz in np.geomspace(45, 9000, 48).round():
        overtones = np.arange(1, rng.integers(1, min(24, 14_000 // hz) + 1) + 1)[:, None]
        weights = rng.random(overtones.shape) / overtones ** rng.uniform(0, 1.5)
        wave = (weights * np.sin((2 * np.pi * hz * overtones * time_s).astype(np.float32))).sum(0)
        mel = front_end.to_power(front_end.log_mel(wave)[3:-3])
        hums.append(mel / frame_power(front_end, mel).mean())
    return np.stack(hums)


def _looped(mel: Floats, frames: int, rng: Generator) -> Floats:
    return mel.take(rng.integers(len(mel)) + np.arange(frames), axis=0, mode="wrap")


def hiss(front_end: FrontEnd, frames: int, rng: Generator) -> Floats:
    """Noise with a mean power of one in every band: (frames, bands)."""
    return _looped(_hiss(front_end), frames, rng)


def noise(front_end: FrontEnd, frames: int, rng: Generator) -> Floats:
    """A steady background whose frames have a `frame_power` of about one: (frames, bands)."""
    uneven = smooth_curve(rng, front_end.bands, int(rng.integers(3, 12)), 5)
    tilt = np.linspace(0, rng.uniform(-5, 50), front_end.bands, dtype=np.float32)
    colour = db_to_power(uneven - tilt)
    mel = hiss(front_end, frames, rng) * (colour / colour.sum() * _band_gains(front_end))
    if rng.random() < 0.35:
        share = 1 / (1 + 10 ** rng.uniform(-3, 1.5))
        mel = mel * (1 - share) + _looped(rng.choice(_hums(front_end)), frames, rng) * share
    drift = smooth_curve(rng, frames, 2 + frames // 64, rng.uniform(0, 1.2))
    return (mel * db_to_power(drift)[:, None]).astype(np.float32, copy=False)
