"""Sounds that are no class of the user's: the negatives that need no work from them."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from foil_edge.audio.frontend import FrontEnd
from foil_edge.training.data.augment import shift_pitch
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.mixing import CUTOFFS_HZ
from foil_edge.training.data.synthesis import household, music, speech, synthesize

# In the starter's, a lower label is one of its classes. From here on, each is a voice or music.
FIRST_SPEECH_OR_MUSIC = 12

SYNTHESIZED_SHARES = {speech: 0.3, music: 0.4, household: 0.3}

_SYNTHESIZED_FRAMES, _SYNTHESIZED_A_LABEL = 160, 10
_STEP_DB = 0.6
_PITCH_SHARES = -0.04, 0.08  # of all the bands


@dataclass(frozen=True)
class OtherSounds:
    """Log-mels that are replayed or synthesized, in the form that a run stores."""

    levels: NDArray[np.uint8]  # (examples, frames, bands), in steps over the front end's floor
    labels: NDArray[np.int64]  # (examples,): those of one kind of sound share one

    @classmethod
    def of(cls, replay: MelCache) -> "OtherSounds":
        log_mels = np.stack([replay.read(clip, np.arange(clip.length)) for clip in replay.clips])
        steps = np.rint((log_mels - replay.front_end.floor_db) / _STEP_DB)
        return cls(steps.clip(0, 255).astype(np.uint8), replay.labels)

    def cache(self, front_end: FrontEnd) -> MelCache:
        return self.added_to(MelCache(front_end))

    def added_to(self, cache: MelCache) -> MelCache:
        """Their labels follow those that `cache` has."""
        labels, floor_db = self.labels + cache.labels.max(initial=-1) + 1, cache.front_end.floor_db
        for levels, label in zip(self.levels, labels.tolist(), strict=True):
            cache.add([levels * np.float32(_STEP_DB) + floor_db], label, loops=True)
        return cache


@lru_cache(maxsize=2)
def synthesized(front_end: FrontEnd, count: int) -> OtherSounds:
    """Speech, music and household sounds. They are the same for every run, and never stored."""
    cache, rng = MelCache(front_end), np.random.default_rng(0)
    for kind, share in SYNTHESIZED_SHARES.items():
        for _ in range(math.ceil(share * count / _SYNTHESIZED_A_LABEL)):
            label = len(cache) // _SYNTHESIZED_A_LABEL
            for _ in range(_SYNTHESIZED_A_LABEL):
                cache.add(
                    [synthesize(kind, front_end, _SYNTHESIZED_FRAMES, rng)], label, loops=True
                )
    return OtherSounds.of(cache)


def varied(others: MelCache, count: int, frames: int, rng: Generator) -> MelCache:
    """Crops at other pitches and bandwidths, so that a network tells them by neither."""
    front_end, cache = others.front_end, MelCache(others.front_end)
    for index in np.resize(rng.permutation(len(others)), count).tolist():
        crop = shift_pitch(others.crop(index, frames, rng), rng.uniform(*_PITCH_SHARES))
        first_cut = front_end.band_centres_hz.searchsorted(rng.choice(CUTOFFS_HZ))
        crop[:, first_cut:] = front_end.floor_db
        cache.add([crop], others.clips[index].label, loops=True)
    return cache
