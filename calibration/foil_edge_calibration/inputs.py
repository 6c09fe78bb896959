"""The windows that a model is calibrated on, and the others that it is then checked on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from foil_edge.audio.frontend import HIGH_HZ, LOW_HZ, RATE, Floats, log_mel
from foil_edge.data.dataset import Clip
from foil_edge.data.folders import audio_files
from foil_edge.runtime.timing import window_samples
from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.mel_cache import Bank
from foil_edge.training.device import seeded
from foil_edge.training.data.loading import read_banks
from foil_edge.training.replay.schedule import FEW, recall_few
from foil_edge.training.head.embeddings import backgrounds, views
from foil_edge.training.run import Run

CHECK_EVERY = 4  # one example in this many is kept from calibration


@dataclass(frozen=True)
class Inputs:
    """Each window is (frames, bands)."""

    source: str
    calibration: list[Floats]
    check: list[Floats]


def extremes(window_s: float, rng: Generator) -> list[Floats]:
    """Digital silence; then noise, a square wave, a sweep, clicks and bursts, all at full scale."""
    count = window_samples(window_s)
    time_s, noise = np.arange(count) / RATE, rng.choice([-1.0, 1.0], count)
    sweep = np.sin(2 * np.pi * np.geomspace(LOW_HZ, HIGH_HZ, count).cumsum() / RATE)
    square = np.sign(np.sin(2 * np.pi * rng.uniform(100, 1000) * time_s))
    clicks, bursts = noise * (time_s % 0.3 < 0.005), noise * (time_s % 0.6 > 0.3)
    return [
        log_mel(wave.astype(np.float32))
        for wave in (0 * noise, noise, square, sweep, clicks, bursts)
    ]


def from_banks(source: str, banks: Sequence[Bank], run: Run) -> Inputs:
    """Each example as it is and augmented, with background and the extremes."""
    rng, augmenter = seeded(run.settings.seed, "calibration"), Augmenter("strong")
    frames = run.settings.window_frames
    inputs = Inputs(source, extremes(run.window_s, rng), extremes(run.window_s, rng)[1:3])
    inputs.calibration.extend(window for window, _ in backgrounds(4, frames, augmenter, rng))
    for bank in banks:
        checked = range(len(bank) - 1, -1, -CHECK_EVERY)
        # A lone recording gives both sets other windows of itself.
        others = sorted(set(range(len(bank))) - set(checked)) or checked
        for windows, part in (
            (inputs.calibration, bank.subset(others)),
            (inputs.check, bank.subset(checked)),
        ):
            count = int(min(2 * part.windows_in(frames).sum(), 2 * FEW))
            windows.extend(window for window, _ in views(part, count, frames, augmenter, rng))
    return inputs


def from_replay(run: Run) -> Inputs:
    return from_banks("replay", list(recall_few(run).values()), run)


def from_audio(folder: Path, run: Run) -> Inputs:
    files = audio_files(folder)
    picks = np.unique(np.linspace(0, len(files) - 1, FEW).round().astype(int))
    clips = [Clip(files[index], "sound", "calibration", "train") for index in picks]
    return from_banks("audio", read_banks([clips], ["sound"], None), run)
