"""Where a run finds sounds that are none of its classes."""

import numpy as np

from foil_edge.audio.frontend import PANNS
from foil_edge.starter import STARTER_RUN
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.other_sounds import FIRST_SPEECH_OR_MUSIC, OtherSounds, synthesized
from foil_edge.training.run import Run
from foil_edge.training.run_io import load_other_sounds

SYNTHESIZED_A_ROW, MOST_SYNTHESIZED = 3.3, 6000


def stored_sounds(run: Run) -> MelCache:
    """The run's own, which it has from its base, or else the starter's."""
    stored = run.other_sounds or load_other_sounds(STARTER_RUN)
    is_usable = stored and stored.levels.shape[2] == run.front_end.bands
    return stored.cache(run.front_end) if stored and is_usable else MelCache(run.front_end)


def synthesized_sounds(run: Run, times: int = 1) -> OtherSounds:
    """As many as the run's preset can make use of."""
    count = round(times * SYNTHESIZED_A_ROW * run.settings.sizes.rows)
    return synthesized(run.front_end, min(count, MOST_SYNTHESIZED))


def other_sounds(run: Run) -> MelCache:
    """All that a run trains against. A pretrained network gains nothing from more than its own."""
    stored = stored_sounds(run)
    return stored if run.is_pretrained else synthesized_sounds(run).added_to(stored)


def for_networks(others: MelCache) -> MelCache:
    """Less the starter's classes, which may be the user's or a benchmark's."""
    first = FIRST_SPEECH_OR_MUSIC if others.front_end == PANNS else 0
    return others.subset(np.flatnonzero(others.labels >= first))
