"""Replay of sounds that are no class of the user's: the negatives that need no work from them."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from foil_edge.audio.frontend import FrontEnd
from foil_edge.training.data.augment import shift_pitch
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.mixing import CUTOFFS_HZ

# In the starter's, a lower label is one of its classes. From here on, each is a voice or music.
FIRST_SPEECH_OR_MUSIC = 12

_STEP_DB = 0.6
_PITCH_SHARES = -0.04, 0.08  # of all the bands


@dataclass(frozen=True)
class OtherSounds:
    """Log-mels that a pretrained network has synthesized, in the form that a run stores."""

    levels: NDArray[np.uint8]  # (examples, frames, bands), in steps over the front end's floor
    labels: NDArray[np.int64]  # (examples,): those of one kind of sound share one

    @classmethod
    def of(cls, replay: MelCache) -> "OtherSounds":
        log_mels = np.stack([replay.read(clip, np.arange(clip.length)) for clip in replay.clips])
        steps = np.rint((log_mels - replay.front_end.floor_db) / _STEP_DB)
        return cls(steps.clip(0, 255).astype(np.uint8), replay.labels)

    def cache(self, front_end: FrontEnd) -> MelCache:
        cache = MelCache(front_end)
        for levels, label in zip(self.levels, self.labels.tolist(), strict=True):
            cache.add([levels * np.float32(_STEP_DB) + front_end.floor_db], label, loops=True)
        return cache


def varied(others: MelCache, count: int, frames: int, rng: Generator) -> MelCache:
    """Crops at other pitches and bandwidths, so that a network tells them by neither."""
    front_end, cache = others.front_end, MelCache(others.front_end)
    for index in np.resize(rng.permutation(len(others)), count).tolist():
        crop = shift_pitch(others.crop(index, frames, rng), rng.uniform(*_PITCH_SHARES))
        first_cut = front_end.band_edges_hz[1:-1].searchsorted(rng.choice(CUTOFFS_HZ))
        crop[:, first_cut:] = front_end.floor_db
        cache.add([crop], others.clips[index].label, loops=True)
    return cache
