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
from foil_edge_calibration.extremes import extremes
from foil_edge_calibration.tuning_windows import tuning_windows

CHECK_EVERY = 4  # one example in this many is kept from calibration
UNTUNED_EVERY = 8  # and one of the other sounds in this many from tuning


@dataclass(frozen=True)
class Inputs:
    """Each window is (frames, bands)."""

    source: str
    calibration: list[Floats]
    check: list[Floats]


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
    """A network whose INT8 form is stored is checked on other sounds than it was tuned on."""
    is_tuned = [bool(expert.quantization) for expert in run.networks.values()]
    caches = [] if all(is_tuned) else list(replay_sample(run).values())
    if run.other_sounds and any(is_tuned):
        others = run.other_sounds.cache(run.front_end)
        caches.append(others.subset(range(0, len(others), UNTUNED_EVERY)))
    return from_caches("replay", caches, run)


def for_tuning(run: Run, frames: int) -> list[Floats]:
    assert run.other_sounds
    others, rng = run.other_sounds.cache(run.front_end), seeded(run.settings.seed, "tuning")
    kept = others.without(range(0, len(others), UNTUNED_EVERY))
    return tuning_windows([kept], frames, rng)


def from_audio(folder: Path, run: Run) -> Inputs:
    files = audio_files(folder)
    picks = np.unique(np.linspace(0, len(files) - 1, SAMPLE_EXAMPLES).round().astype(int))
    clips = [Clip(files[index], "sound", "calibration", "train") for index in picks]
    return from_caches("audio", read_clips([clips], ["sound"], run.front_end, None), run)
