"""The windows that a quantization is tuned on, made from replay alone."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from foil_edge.audio.frontend import Floats
from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.mel_cache import MelCache
from foil_edge_calibration.extremes import extremes

REPLAY_WINDOWS = 512
BACKGROUND_WINDOWS = 48


def _envelope(frames: int, rng: Generator) -> Floats:
    """A sudden start, a decay and a sudden end, as gains in power: (frames, 1)."""
    since = np.arange(frames, dtype=np.float32)[:, None] - int(rng.integers(frames))
    sounds = (since >= 0) & (since < rng.uniform(0.1, 1) * frames)
    return np.where(sounds, np.exp(-np.abs(since) / 2 ** rng.uniform(1, 8)), np.float32(0))


def tuning_windows(replay: Sequence[MelCache], frames: int, rng: Generator) -> list[Floats]:
    """Replay in other rooms and at other levels, background and the extremes: (frames, bands)."""
    front_end = replay[0].front_end
    augmenter = Augmenter(front_end)
    windows = [each[:frames] for each in extremes(front_end, frames / front_end.frames_per_s, rng)]
    windows += [augmenter.background(frames, rng) for _ in range(BACKGROUND_WINDOWS)]
    clips = [(cache, index) for cache in replay for index in range(len(cache))]
    for at in np.resize(rng.permutation(len(clips)), REPLAY_WINDOWS):
        mel = front_end.to_power(augmenter.sound(*clips[at], frames, rng))
        if rng.random() < 0.5:  # replay fills its window, which many real sounds do not
            mel *= _envelope(frames, rng)
        windows.append(front_end.to_decibels(mel * np.float32(10 ** rng.uniform(-3, 1))))
    return windows
