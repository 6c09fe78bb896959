"""Replay of sounds that are no class of the user's: the negatives that need no work from them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from foil_edge.audio.frontend import FrontEnd
from foil_edge.training.data.mel_cache import MelCache

_STEP_DB = 0.6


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
