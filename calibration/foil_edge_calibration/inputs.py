"""The windows that a model is calibrated on, and the others that it is then checked on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from foil_edge.audio.frontend import Floats, FrontEnd
from foil_edge.data.dataset import Clip
from foil_edge.data.folders import audio_files
from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.loading import read_clips
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.sampler import background_windows, sample_windows
from foil_edge.training.device import seeded
from foil_edge.training.replay.schedule import SAMPLE_EXAMPLES, replay_sample
from foil_edge.training.run import Run

CHECK_EVERY = 4  # one example in this many is kept from calibration


@dataclass(frozen=True)
class Inputs:
    """Each window is (frames, bands)."""

    source: str
    calibration: list[Floats]
    check: list[Floats]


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


def generated(source: str, front_end: FrontEnd, window_s: float, rng: Generator) -> Inputs:
    calibration, check = (extremes(front_end, window_s, rng) for _ in range(2))
    return Inputs(source, calibration, check[1:3])


def from_caches(source: str, caches: Sequence[MelCache], run: Run) -> Inputs:
    """Each example as it is and augmented, with background and the extremes."""
    rng, augmenter = seeded(run.settings.seed, "calibration"), Augmenter(run.front_end)
    frames = run.window_frames
    inputs = generated(source, run.front_end, run.window_s, rng)
    inputs.calibration.extend(window for window, _ in background_windows(4, frames, augmenter, rng))
    for cache in caches:
        checked = range(len(cache) - 1, -1, -CHECK_EVERY)
        # A lone recording gives both sets other windows of itself.
        others = sorted(set(range(len(cache))) - set(checked)) or checked
        for windows, part in (
            (inputs.calibration, cache.subset(others)),
            (inputs.check, cache.subset(checked)),
        ):
            count = int(min(2 * part.windows_in(frames).sum(), 2 * SAMPLE_EXAMPLES))
            windows.extend(
                window for window, _ in sample_windows(part, count, frames, augmenter, rng)
            )
    return inputs


def from_replay(run: Run) -> Inputs:
    return from_caches("replay", list(replay_sample(run).values()), run)


def from_audio(folder: Path, run: Run) -> Inputs:
    files = audio_files(folder)
    picks = np.unique(np.linspace(0, len(files) - 1, SAMPLE_EXAMPLES).round().astype(int))
    clips = [Clip(files[index], "sound", "calibration", "train") for index in picks]
    return from_caches("audio", read_clips([clips], ["sound"], run.front_end, None), run)
