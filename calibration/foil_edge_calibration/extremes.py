"""The quietest and the loudest inputs, which every range must hold."""

import numpy as np
from numpy.random import Generator

from foil_edge.audio.frontend import Floats, FrontEnd


def extremes(front_end: FrontEnd, window_s: float, rng: Generator) -> list[Floats]:
    """Digital silence; then noise, a square wave, a sweep, clicks and bursts, all at full scale."""
    count, rate = front_end.samples_in(window_s), front_end.sample_rate
    time_s, noise = np.arange(count) / rate, rng.choice([-1.0, 1.0], count)
    sweep = np.sin(2 * np.pi * np.geomspace(50, front_end.high_hz, count).cumsum() / rate)
    square = np.sign(np.sin(2 * np.pi * rng.uniform(100, 1000) * time_s))
    clicks, bursts = noise * (time_s % 0.3 < 0.005), noise * (time_s % 0.6 > 0.3)
    return [
        front_end.log_mel(wave.astype(np.float32))
        for wave in (0 * noise, noise, square, sweep, clicks, bursts)
    ]
